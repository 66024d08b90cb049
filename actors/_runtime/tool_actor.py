"""The tool actor: one attempt at one call, in a cancel scope of its own."""

from __future__ import annotations

import functools
import inspect
import logging
import math
from collections.abc import Callable
from typing import Any

import trio

from .._core import intake, wording
from .._core.calls import AskAbandoned, Asked, Interrupted, NeverEntered, Returned
from .._core.change import Command
from .._core.ending import error_result
from .._core.state import Call, State, Wait
from .._core.values import Json, changed, copied
from .._core.waits import refusal
from .._define.context import ToolContext, ToolState
from .._define.verdicts import (
    NeedsInput,
    OutcomeUnknown,
    ToolError,
)
from .child import Child, Letter, Post
from .gate import Cleared
from .host_calls import awaited, contain, leaves
from .returns import input_request, returned
from .tool_thread import ToolThread

logger = logging.getLogger("actors")


class ToolActor(Child):
    """It is given a tool slot, and gives it back."""

    def __init__(self, post: Post, state: State, call: Call, case: Cleared) -> None:
        super().__init__(post, state)
        self.call = call
        self.case = case
        self._map: ToolState | None = None
        self._thread: ToolThread | None = None
        self._has_slot = True
        self._worked = 0.0
        self._since: float | None = None
        self._asked = 0
        self.asks: dict[int, tuple[trio.Event, trio.Event]] = {}
        self._over = False

    async def work(self) -> Command[object] | None:
        call, tool = self.call, self.case.tool
        self._start_clock()
        try:
            if self.cancelled:
                return NeverEntered(call.call_id, call.attempt)
            with self.scope, self.post.env.working(self.state, call):
                return self._conclude(await self._body())
            if self.cancelled:
                late = None if self._thread is None else await self._thread.linger()
                return None if late is None else self._conclude(late())
            return self._cut_off(f"it timed out after {tool.timeout:g} s", repeatable=False)
        except BaseException as error:
            contain(error)
            return self._failed(error)
        finally:
            self._over = True
            if self._thread is None:
                self._give_slot()
            else:
                # A thread that runs on keeps its slot, or a service that hangs would breed threads without end.
                self._thread.when_done(self._give_slot)

    async def _body(self) -> object:
        tool, host = self.case.tool, self.post.env.host
        args = (self._make_context(),) if tool.takes_context else ()
        function = functools.partial(tool.function, *args, **self.case.keywords)
        if tool.is_async:
            return await (function() if self.case.served else host.call(function))
        self._thread = ToolThread(function)
        value = await self._thread.run()
        return await host.call(awaited, value) if inspect.isawaitable(value) else value

    def abandon(self) -> None:
        self.cancel()
        if self._thread is not None:
            self._thread.abandon()

    def cancel(self) -> None:
        super().cancel()
        for _, answered in self.asks.values():
            answered.set()

    def _start_clock(self) -> None:
        self._since = self.post.env.clock()
        if self.case.tool.timeout is not None:
            self.scope.deadline = self._since + self.case.tool.timeout - self._worked

    def _stop_clock(self) -> int:
        if self._since is not None:
            self._worked += self.post.env.clock() - self._since
            self._since = None
        return int(self._worked * 1000)

    def _give_slot(self) -> None:
        if self._has_slot:
            self._has_slot = False
            self.post.env.tool_slots.give()

    def _conclude(self, value: object) -> Command[object]:
        agent, limits = self.post.agent, self.post.env.limits
        assert agent is not None
        updates = () if self._map is None else tuple(self._map.updates)
        return returned(value, agent, self.call, self.case, limits, updates=updates, ms=self._stop_clock())

    def _failed(self, error: BaseException) -> Command[object] | None:
        call, name = self.call, self.case.tool.name
        causes = leaves(error)
        if any(isinstance(cause, OutcomeUnknown) for cause in causes):
            said = next(str(cause) for cause in causes if isinstance(cause, OutcomeUnknown))
            logger.warning("%s of run %s does not know its outcome: %s", name, self.state.run_id, said)
            return self._cut_off("the tool could not tell what happened", repeatable=True)
        if not isinstance(causes[0], ToolError):
            logger.error("%s of run %s raised", name, self.state.run_id, exc_info=error)
        if self.scope.cancel_called:
            # It broke while it was being stopped, so the exception says nothing of its effect.
            timed_out = f"it timed out after {self.case.tool.timeout or 0:g} s"
            return None if self.cancelled else self._cut_off(timed_out, repeatable=False)
        text = (
            str(causes[0])
            if isinstance(causes[0], ToolError)
            else f"The tool raised {type(causes[0]).__name__}."
        )
        said = intake.result(text, self.post.env.limits)
        return Returned(call.attempt, error_result(call.call_id, said, ms=self._stop_clock()))

    def _cut_off(self, why: str, *, repeatable: bool) -> Command[object]:
        call, ms = self.call, self._stop_clock()
        if repeatable or call.effect == "write":
            return Interrupted(call.call_id, call.attempt, why, ms)
        return Returned(call.attempt, error_result(call.call_id, wording.interrupted(why), ms=ms))

    def _make_context(self) -> ToolContext[Any]:
        call, state, env = self.call, self.state, self.post.env
        ask: Callable[..., Any] = self._ask
        if self.case.tool.is_async and not self.case.served:
            ask = functools.partial(env.host.call_back, ask)
        self._map = ToolState(state.map, call.updates, env.limits)
        return ToolContext(
            run_id=state.run_id,
            call_id=call.call_id,
            attempt=call.attempt,
            idempotency_key=call.key or "",
            metadata=copied(state.metadata),
            deps=env.deps,
            approved=call.approved,
            approved_for=call.approved_for,
            sandbox=copied(call.sandbox),
            resume=None if call.resume is None else changed(call.resume, result=copied(call.resume.result)),
            state=self._map,
            ask=ask,
            progress=self.post.report,
        )

    async def _ask(self, question: NeedsInput) -> Json:
        await trio.lowlevel.checkpoint()
        if self._over:
            raise ToolError("the call has ended, so it can ask nothing more")
        request = input_request(self.call.call_id, question, self.post.env.limits)
        position, call = self._asked, self.call
        self._asked += 1
        recorded, answered = self.asks[position] = trio.Event(), trio.Event()
        self._stop_clock()
        self.scope.deadline = math.inf
        self._give_slot()
        try:
            if not self.cancelled:
                asked = Asked(call.attempt, changed(request, position=position), question.expires_in)
                await self.post.send(Letter(asked, receipt=recorded))
                await answered.wait()
            if self.cancelled:
                await trio.lowlevel.checkpoint()
                # Only a thread gets here: no cancel scope reaches it.
                raise ToolError(wording.CANCELLED_DURING["input"])
            wait = self._record(self.post.head.state, position)
            if wait is None or wait.closed is None:
                # Another worker has taken the run over, so this attempt is given up.
                await trio.sleep_forever()
            if len(self.asks) == 1 and not self._has_slot:
                await self._take_slot()
        except BaseException:
            if not self.cancelled:
                await self.post.send(Letter(AskAbandoned(call.call_id, call.attempt, position)))
            raise
        finally:
            self._asked_no_more(position)
        assert wait is not None and wait.closed is not None
        if wait.closed.outcome != "answered":
            raise ToolError(refusal(wait, wait.closed))
        return copied(wait.closed.value)

    async def _take_slot(self) -> None:
        slots = self.post.env.tool_slots
        if not slots.take():
            await slots.wait()
        self._has_slot = True

    def _asked_no_more(self, position: int) -> None:
        del self.asks[position]
        if not self.asks and not self.cancelled and not self._over:
            self._start_clock()
            if not self._has_slot:
                self._has_slot = True
                self.post.env.tool_slots.overdraw()

    def _record(self, state: State, position: int) -> Wait | None:
        call = state.calls.get(self.call.call_id)
        return None if call is None else state.wait(call.asks.get(str(position), ""))

    def answers(self, state: State) -> list[trio.Event]:
        """For each question that `state` has closed, the event that lets its `ask` return."""
        found = []
        for position, (recorded, answered) in self.asks.items():
            # Until it is recorded, the position may still name an earlier attempt's question.
            wait = self._record(state, position) if recorded.is_set() else None
            if wait is not None and wait.closed is not None:
                found.append(answered)
        return found
