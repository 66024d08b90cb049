"""The official SDK's server on loopback, behind a front that can fail."""

import contextlib
import functools

import hypercorn.trio
import trio
from starlette.responses import Response

import actors
from tests.mcp_servers import sdk_server
from tests.mcp_servers.helping import agent_of

TOKEN = "hidden-token-1"


class Site:
    def __init__(self, kind):
        self.kind = kind
        self.started, self.stopped = trio.Event(), trio.Event()
        #: An ASGI app that answers the next POST in the server's place.
        self.fault = None
        self.scope = trio.CancelScope()
        #: The session of each POST that named one, and an ASGI app that answers for it in the server's place.
        self.sessions = {}
        self.server = server = sdk_server.build(self.started, self.stopped)
        self.app = server.sse_app() if kind == "sse" else server.streamable_http_app()

    async def front(self, scope, receive, send):
        app = self.app
        if scope.get("method") == "POST":
            if self.kind == "old" and dict(scope["headers"]).get(b"mcp-method") == b"server/discover":
                app = Response(status_code=400)
            elif self.fault:
                app, self.fault = self.fault, None
            elif session := dict(scope["headers"]).get(b"mcp-session-id"):
                app = self.sessions.setdefault(session.decode(), None) or app
        await app(scope, receive, send)

    async def serve(self, task_status):
        config = hypercorn.Config.from_mapping(bind="127.0.0.1:0", errorlog=None, graceful_timeout=0)
        with self.scope:
            await hypercorn.trio.serve(self.front, config, task_status=task_status)


@contextlib.asynccontextmanager
async def serving(kind):
    site = Site(kind)
    async with trio.open_nursery() as nursery:
        [url] = await nursery.start(site.serve)
        site.url = url
        site.toolset = functools.partial(
            actors.mcp.http,
            url + ("/sse" if kind == "sse" else "/mcp"),
            headers={"Authorization": f"Bearer {TOKEN}", "X-Tenant": "north"},
            sse=kind == "sse",
            approval=False,
            name="site",
        )
        site.agent = agent_of(site.toolset())
        site.gated = agent_of(site.toolset(approval=True))
        async with actors.open_runtime() as runtime:
            yield site, runtime
        nursery.cancel_scope.cancel()
