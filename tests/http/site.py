"""A real server on loopback, with its runtime, on a loop in another thread."""

import contextlib
import json
import queue
import socket
import ssl
import threading

import anyio
import anyio.from_thread
import httpx
from starlette.applications import Starlette
from starlette.routing import Mount

import actors
import actors.http
from actors.http._serve import serve_app
from tests.http import agents

PATIENCE = 60
TOKEN = "a-token-for-tests"
# Never used on loopback. By default each client would spend a while loading certificates.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def by_owner(request, action, run):
    """The bearer token or the cookie `user` is the name. `auditor` reads everything, and does nothing."""
    user = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get("user")
    if user == "auditor":
        return user if action == "read" else None
    return user if run is None or run.metadata.get("started_by") == user else None


class Site:
    """With `authorize`, the app is mounted in a host under a prefix. Without, it is `serve` with `TOKEN`."""

    def __init__(self, loop="trio", journal=None, **options):
        self.effects = []
        self.port = 0
        self._loop, self._journal, self._options = loop, journal, options
        self._clients = []

    def start(self, token=TOKEN):
        self._stack = contextlib.ExitStack()
        self._portal = self._stack.enter_context(anyio.from_thread.start_blocking_portal(self._loop))
        ready, self._stopped = queue.Queue(), threading.Event()
        self._serving = self._portal.start_task_soon(self._serve, ready.put, token)
        self._serving.add_done_callback(ready.put)
        self.link = ready.get(timeout=PATIENCE)
        if self.link is self._serving:
            self._serving.result()
        self.url, self.port = self.link.partition("?")[0], httpx.URL(self.link).port
        return self

    def stop(self):
        self._serving.cancel()
        assert self._stopped.wait(PATIENCE), "the server did not stop"
        self._stack.close()

    async def _serve(self, ready, token):
        opening = actors.open_runtime if self._loop == "trio" else actors.aio.open_runtime
        limits = actors.Limits(shutdown_grace=0)
        try:
            async with opening(
                self._journal, agents=agents.make(), deps=self.effects, limits=limits
            ) as runtime:
                self.runtime = runtime
                if "authorize" not in self._options:
                    await actors.http.serve(
                        runtime, port=self.port, token=token, on_ready=ready, **self._options
                    )
                host = Starlette(routes=[Mount("/team/agents", actors.http.app(runtime, **self._options))])
                with socket.create_server(("127.0.0.1", self.port)) as listener:
                    ready(f"http://127.0.0.1:{listener.getsockname()[1]}/team/agents/")
                    await serve_app(host, listener)
        finally:
            self._stopped.set()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.stop()

    def client(self, token=TOKEN):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(
            base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=_TLS
        )
        self._clients.append(client)
        return client

    def do(self, function, *args, **options):
        """Await something on the server's loop."""

        async def patiently():
            with anyio.fail_after(PATIENCE):
                return await function(*args, **options)

        return self._portal.call(patiently)

    def settle(self, run_id):
        return self.do(self.do(self.runtime.get, run_id).settle)

    def park(self, prompt=agents.REFUND, *, agent="clerk", owner=None, **options):
        """Start a run, and give the first record that it waits on."""
        run = self.do(self.runtime.start, agent, prompt, metadata={"started_by": owner}, **options)
        self.do(run.settle)
        for event in self.do(run.history):
            if isinstance(event, actors.events.ToolDetached):
                self.settle(event.child_id)
        return self.do(self.runtime.pending, run_id=run.id)[0]

    def reread(self, record):
        return self.do(self.runtime.record, record.id)


def frames(response):
    """A stream's frames as dicts, with `data` parsed. A comment is under the key ""."""
    frame = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            frame[name] = json.loads(value) if name == "data" else value
        else:
            yield frame
            frame = {}


def items(response):
    return (frame["data"] for frame in frames(response) if "data" in frame)


def until(stream, kind):
    """The items of a stream, through the first of that kind."""
    seen = []
    for item in stream:
        seen.append(item)
        if kind in (item.get("kind"), item.get("type")):
            return seen
    raise AssertionError(f"the stream ended before {kind}: {seen}")


def problem(response):
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]
