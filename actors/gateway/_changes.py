"""Telling clients of what the servers announce: a list that has changed, or a resource that was updated.

A client with a session hears of every list, and of the resources that it has subscribed to. From protocol
2026-07-28 a client names what it wants in one long request, which the SDK's `ListenHandler` serves.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import attrs
import mcp_types as types
import trio
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification

import actors

from ._catalog import Catalog
from ._request import JsonObject, Request

#: Resources that one session, or one request to listen, may follow.
MOST_SUBSCRIPTIONS = 1000


class Announcements:
    """The SDK's `SubscriptionBus`, with a way to publish that does not wait."""

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[ServerEvent], None]] = {}

    def announce(self, event: ServerEvent) -> None:
        for listener in list(self._listeners.values()):
            listener(event)

    async def publish(self, event: ServerEvent) -> None:
        self.announce(event)

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        self._listeners[key := object()] = listener

        def unsubscribe() -> None:
            self._listeners.pop(key, None)

        return unsubscribe


@attrs.define
class _Session:
    #: It ends with the session, and holds a task for each subscription.
    nursery: trio.Nursery
    subscriptions: dict[str, trio.CancelScope] = attrs.field(factory=dict)


class Changes:
    """The tasks that serve sessions are in `nursery`."""

    def __init__(self, announcements: Announcements, catalog: Catalog, nursery: trio.Nursery) -> None:
        self._announcements = announcements
        self._catalog = catalog
        self._nursery = nursery
        self._listen = ListenHandler(announcements)

    async def open_session(self, request: Request) -> None:
        session: _Session = await self._nursery.start(self._serve_session, request)
        request.connection.state["changes"] = session
        request.connection.exit_stack.callback(session.nursery.cancel_scope.cancel)

    async def _serve_session(self, request: Request, task_status: trio.TaskStatus[_Session]) -> None:
        # An event that repeats one which has yet to be sent adds nothing, so a slow client's backlog is bounded.
        waiting: dict[ServerEvent, None] = {}
        arrived = trio.Event()

        def take(event: ServerEvent) -> None:
            if not isinstance(event, ResourceUpdated) or event.uri in session.subscriptions:
                waiting[event] = None
                arrived.set()

        async with contextlib.AsyncExitStack() as stack:
            session = _Session(await stack.enter_async_context(trio.open_nursery()))
            stack.callback(self._announcements.subscribe(take))
            task_status.started(session)
            await request.connection.initialized.wait()
            while True:
                await arrived.wait()
                arrived, events = trio.Event(), list(waiting)
                waiting.clear()
                for event in events:
                    await request.context.session.send_notification(event_to_notification(event, {}))

    async def subscribe(self, request: Request) -> JsonObject:
        session: _Session = request.connection.state["changes"]
        if (uri := request.params["uri"]) not in session.subscriptions:
            _check_count(len(session.subscriptions) + 1)
            session.subscriptions[uri] = scope = trio.CancelScope()
            try:
                await session.nursery.start(self._follow, request, uri, scope)
            except BaseException:
                session.subscriptions.pop(uri, None)
                raise
        return {}

    async def unsubscribe(self, request: Request) -> JsonObject:
        session: _Session = request.connection.state["changes"]
        if (scope := session.subscriptions.pop(request.params["uri"], None)) is not None:
            scope.cancel()
        return {}

    async def _follow(self, request: Request, uri: str, scope: trio.CancelScope, task_status: Any) -> None:
        if (upstream := await self._catalog.resource(request.legacy, uri)) is None:
            raise MCPError(types.INVALID_PARAMS, f"Unknown resource: {uri:.200}")
        with scope:
            await upstream.follow(request.legacy, uri, task_status)

    async def listen(self, request: Request) -> JsonObject:
        params = types.SubscriptionsListenRequestParams.model_validate(request.params, by_name=False)
        uris = set(params.notifications.resource_subscriptions or ())
        _check_count(len(uris))
        result: Any = None
        async with trio.open_nursery() as nursery:
            for uri in uris:
                # The protocol lets a client subscribe to a resource that does not exist.
                with contextlib.suppress(MCPError, actors.ToolError):
                    await nursery.start(self._follow, request, uri, trio.CancelScope())
            try:
                result = await self._listen(request.context, params)
            except MCPError as error:
                result = error
            nursery.cancel_scope.cancel()
        if isinstance(result, MCPError):
            raise result
        return dict(result.model_dump(mode="json", by_alias=True, exclude_none=True))


def _check_count(count: int) -> None:
    if count > MOST_SUBSCRIPTIONS:
        raise MCPError(types.INVALID_PARAMS, f"A client may follow {MOST_SUBSCRIPTIONS:,} resources at most.")
