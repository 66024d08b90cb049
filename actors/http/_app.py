"""Putting the routes together. Every one of them goes through `_Endpoint`, and so through `authorize`."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any, get_args

import attrs
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

import actors

from .. import _views
from . import _agui, _audit, _decisions, _inbox, _metrics, _openapi, _queue, _runs, _sessions, _streams
from ._access import Action, Authorize, Caller, ScopeOf
from ._draining import Draining
from ._guard import LOOPBACK, Guard
from ._json_out import JsonReply
from ._operations import Operation, operation
from ._problems import Problem, problem_of
from ._reading import BodyReader, query_of
from ._sse import EventStream
from ._token import Token
from ._users import Users


@operation("GET /me", "read", "Me")
async def who_am_i(caller: Caller) -> _views.JsonObject:
    """Get the caller's name and roles, and the actions that they may take on some run."""
    return {
        "name": caller.name,
        "roles": caller.by.roles if isinstance(caller.by, actors.Approver) else (),
        "actions": [action for action in get_args(Action) if await caller.may(action)],
        "sign_in": caller.sign_in,
    }


OPERATIONS = (
    who_am_i,
    *_runs.OPERATIONS,
    *_sessions.OPERATIONS,
    *_queue.OPERATIONS,
    *_decisions.OPERATIONS,
    *_audit.OPERATIONS,
    _metrics.get_metrics,
    *_streams.OPERATIONS,
    _agui.run_agent,
)


def app(
    runtime: actors.Runtime,
    *,
    authorize: Authorize,
    scope: ScopeOf | None = None,
    hosts: Collection[str] = LOOPBACK,
    origins: Collection[str] = (),
    body_bytes: int = 8 * 1024 * 1024,
    streams: int = 1_000,
) -> Starlette:
    """An ASGI app for a runtime, on Trio or asyncio, to serve or to mount under any prefix.

    Args:
        runtime: From `actors.open_runtime` or `actors.aio.open_runtime`, whichever matches the server's loop.
        authorize: `(request, action, run)` gives the caller's name or an `Approver`, or None to refuse. It is
            asked first with no run, and then for each run that the request would touch or show.
        scope: `(request)` gives metadata that all of the caller's runs have, such as their tenant. Lists and
            counts then pass over other runs by an index. `authorize` still judges those that are left.
        hosts: The names by which the app is reached, without a port. `"*"` is any.
        origins: Other sites whose pages may call it, such as `"https://app.example.com"`.
        body_bytes: The largest request body.
        streams: How many event streams may be open at once.
    """
    if not callable(authorize):
        raise TypeError("authorize= must be a function (request, action, run), an actors.http.Token or Users")
    if scope is not None and not callable(scope):
        raise TypeError("scope= must be a function of the request, which gives metadata or None")
    if isinstance(hosts, str) or isinstance(origins, str) or "*" in origins:
        raise TypeError("hosts= and origins= are lists, and origins= names each site")
    if not all(type(limit) is int and limit > 0 for limit in (body_bytes, streams)):
        raise ValueError("body_bytes= and streams= must be whole numbers of at least 1")
    site = _Site(runtime, authorize, scope, BodyReader(body_bytes), streams)
    # An id may hold a slash, so of two paths the one that goes on after the id is tried first.
    ordered = sorted((*OPERATIONS, _document, _page, _asset), key=lambda one: one.path.endswith("}"))
    routes = [
        Route(one.path.replace("}", ":path}"), _Endpoint(site, one), methods=[one.method]) for one in ordered
    ]
    middleware = [Middleware(Draining), Middleware(Guard, hosts=hosts, origins=tuple(origins))]
    if origins:
        cors: dict[str, Any] = {
            "allow_methods": ["GET", "POST"],
            "allow_headers": ["*"],
            "allow_credentials": True,
        }
        middleware.append(Middleware(CORSMiddleware, allow_origins=list(origins), **cors))
    return Starlette(routes=routes, middleware=middleware, exception_handlers={HTTPException: _no_route})


@attrs.define
class _Site:
    runtime: actors.Runtime
    authorize: Authorize
    scope: ScopeOf | None
    bodies: BodyReader
    free_streams: int

    @contextlib.contextmanager
    def stream_place(self) -> Iterator[None]:
        if not self.free_streams:
            raise Problem(503, "too_many_streams", "the server has all the streams that it may (streams=)")
        self.free_streams -= 1
        try:
            yield
        finally:
            self.free_streams += 1


@attrs.frozen
class _Endpoint:
    site: _Site
    operation: Operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with contextlib.ExitStack() as held:
            try:
                response = await self._respond(Request(scope, receive), held)
            except Exception as error:
                response = _inbox.refusal(problem_of(error), scope)
            await response(scope, receive, send)

    async def _respond(self, request: Request, held: contextlib.ExitStack) -> ASGIApp:
        site, operation = self.site, self.operation
        takes_tokens = isinstance(site.authorize, Token | Users)
        caller = Caller(site.runtime, site.authorize, request, scope=site.scope, takes_tokens=takes_tokens)
        # A browser cannot add a token to its request for a page, and the inbox's files hold no data.
        if not (operation in (_page, _asset) and takes_tokens):
            await caller.identify(operation.action)
        if operation.streams:
            held.enter_context(site.stream_place())
        given = {
            name: value for name, value in request.path_params.items() if f"{{{name}}}" in operation.path
        }
        if operation.query is not None:
            given["query"] = query_of(request, operation.query)
        if operation.body is not None:
            # The handler asks again, since the body may be a minute in coming.
            await caller.require_named(given, operation.action)
            given["body"] = await site.bodies.read(request, operation.body)
        result: _views.JsonObject | ASGIApp = await operation.handler(caller, **given)
        if isinstance(result, EventStream) and isinstance(site.authorize, Users):
            return attrs.evolve(result, check_sign_in=caller.check_sign_in)
        return JsonReply(result, operation.status) if isinstance(result, dict) else result


async def _no_route(request: Request, error: Exception) -> Any:
    return _inbox.refusal(problem_of(error), request.scope, getattr(error, "headers", None))


@operation("GET /", "read", "")
async def _page(caller: Caller) -> Response:
    return _inbox.file("index.html")


@operation("GET /inbox/{name}", "read", "")
async def _asset(caller: Caller, name: str) -> Response:
    return _inbox.file(name)


@operation("GET /openapi.json", "read", "")
async def _document(caller: Caller) -> _views.JsonObject:
    return _openapi.document(OPERATIONS, caller.request.scope.get("root_path", ""))
