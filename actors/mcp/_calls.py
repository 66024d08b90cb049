"""The calls in flight on one connection, and which of them a server's question is for.

From protocol 2026-07-28 a question is part of a call's answer, and over HTTP it usually comes on the call's
own stream: `CURRENT` then names the call. Otherwise nothing in it does. Its call is then found by
elimination, since a call that waits for an answer outlasts the others, and is never guessed between callers.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import attrs
import mcp_types as types
import trio

from .._core.data.errors import LimitExceeded, ToolError

#: Seconds for which a tool's first call may keep its others back, to show whether the tool asks questions.
_HEAD_START = 2.0
#: Seconds that a question waits for the other calls to end.
_PATIENCE = 30.0


class Caller(Protocol):
    """Whoever a call is made for: a run, or a client of the gateway."""

    @property
    def name(self) -> str:
        """A question for one caller is never put to a caller of another name."""

    def progress(self, message: str, done: float, total: float | None) -> None: ...

    async def answer(self, params: Any) -> Any:
        """The protocol's answer to a server's question. `ToolError` means that there will be none."""


@attrs.define(eq=False)
class Call:
    tool: str
    caller: Caller
    #: Its questions are asked here, so that none outlives it. Cancelled if the connection is lost.
    nursery: trio.Nursery
    #: Requests begun for it. A question can lead to more than one.
    requests: int = 0
    #: The HTTP status of its latest request.
    status: int | None = None
    #: Whether the server is known to have finished with it.
    settled: bool = False
    #: Whether the server refused its request unread, since it no longer knows the session.
    turned_away: bool = False
    #: Whether the server has shown that it is at work on it, by a question or by progress.
    began: bool = False
    questions: int = 0
    ended: bool = False

    async def ask(self, params: object) -> Any:
        answer: object = types.ElicitResult(action="cancel")
        done, scope = trio.Event(), trio.CancelScope()

        async def put() -> None:
            nonlocal answer
            try:
                with scope, contextlib.suppress(ToolError):  # dismissed, or expired
                    answer = await self.caller.answer(params)
            except (ValueError, LimitExceeded) as error:  # a bad schema, or an answer with no form in MCP
                answer = types.ErrorData(code=types.INVALID_PARAMS, message=str(error))
            finally:
                done.set()

        if not self.ended:
            self.began = True
            self.questions += 1
            self.nursery.start_soon(put)
            try:
                await done.wait()
            finally:
                self.questions -= 1
                scope.cancel()
        return answer


CURRENT: contextvars.ContextVar[Call | None] = contextvars.ContextVar("mcp_call", default=None)


class Calls:
    """`replace` is called when questions can no longer be placed on this connection."""

    def __init__(self, replace: Callable[[], None]) -> None:
        self.in_flight: list[Call] = []
        self._replace = replace
        self._changed = trio.Event()
        self._tried: set[str] = set()
        #: The tools that may have sent a question that named no call.
        self._asking: set[str] = set()
        #: Callers whose cancelled calls the server may still be working on. Two say as much as any number.
        self._abandoned: set[str] = set()
        self._unplaced = 0

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    def _change(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def idle(self) -> None:
        await self._until(lambda: not self.in_flight)

    async def turn(self, tool: str) -> None:
        """Wait until a call of `tool` can start without making questions ambiguous."""
        with trio.move_on_after(_HEAD_START):
            await self._until(
                lambda: tool in self._tried or all(call.tool != tool for call in self.in_flight)
            )
        await self._until(
            lambda: tool not in self._asking or all(call.tool not in self._asking for call in self.in_flight)
        )

    @contextlib.contextmanager
    def holding(self, call: Call) -> Iterator[None]:
        self.in_flight.append(call)
        token = CURRENT.set(call)
        try:
            yield
        finally:
            CURRENT.reset(token)
            call.ended = True
            self.in_flight.remove(call)
            self._tried.add(call.tool)
            if call.requests and not call.settled:
                self._abandoned = {call.caller.name, *sorted(self._abandoned - {call.caller.name})[:1]}
                if call.tool in self._asking:
                    self._replace()
            self._change()

    async def asker(self) -> Call | None:
        """The call that the question now being handled is for, or None if it might be another caller's."""
        if (call := CURRENT.get()) is not None:
            self._tried.add(call.tool)
            self._change()
            return call
        suspects, abandoned = list(self.in_flight), self._abandoned

        def left() -> list[Call]:
            return [call for call in suspects if not call.settled]

        def stuck() -> bool:
            """Whether every one that is left may be waiting for an answer."""
            return sum(not call.ended for call in left()) <= self._unplaced

        self._unplaced += 1
        self._change()
        try:
            with trio.move_on_after(_PATIENCE):
                await self._until(stuck)
        finally:
            self._unplaced -= 1
        self._asking.update(call.tool for call in left())
        self._tried |= self._asking
        self._change()
        live = [call for call in left() if not call.ended]
        if live and len({call.caller.name for call in left()} | abandoned) == 1:
            return min(live, key=lambda call: call.questions)
        if live and self._abandoned:
            self._replace()
        return None
