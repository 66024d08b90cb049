"""The tool actor: one attempt at one call.

Its start has been committed before it exists, so all that is left is to enter the body and say truthfully what
came of it. That is a result, a request to wait, or that nobody knows: a timeout or `OutcomeUnknown`. When its run
is cancelled it still reports, since a body that finished all the same has a true result, and one that was never
entered surely did nothing.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import math
import threading
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from ..._core.data import wording
from ..._core.data.errors import OutcomeUnknown, ToolError
from ..._core.data.excerpts import cut
from ..._core.data.frozen import changed
from ..._core.data.limits import MAX_REMARK
from ..._core.data.messages import Progress
from ..._core.data.results import ResultCopy, text_result
from ..._core.data.values import Json, copied
from ..._core.decide.calls import AskAbandoned, Asked, CutShort, Interrupted, NeverEntered, Returned
from ..._core.decide.change import Command
from ..._core.decide.ending import error_result, failure
from ..._core.decide.waits import why_unanswered
from ..._core.fold.call import Call, Wait
from ..._define.context import ToolContext, ToolState
from ..._define.verdicts import NeedsInput
from ..channels import ReplyChannel, tell
from .assignment import Assignment
from .reports import Ask, GiveUpAsking, Invocation, ToolEnded
from .returns import input_request, returned
from .slot import Slot
from .tool_thread import ToolThread
from .user_code import awaited, broke, contain, is_cancelled, leaves

logger = logging.getLogger("actors")

_STEPS_FOR_A_PARTIAL_RESULT = 20_000


class ToolActor:
    """The child that runs a tool's body.

    It owns a tool slot, the attempt's timeout and its updates of the state map. It sends `Ask` for each question
    of the body and receives the answer, and ends by sending `ToolEnded`. A thread cannot be cancelled, so if one
    is left running, that last report waits for it.
    """

    def __init__(self, assignment: Assignment, call: Call, invocation: Invocation, slot: Slot | None) -> None:
        self._assignment = assignment
        self._services = assignment.services
        self._call = call
        self._invocation = invocation
        self._slot = slot
        self._map: ToolState | None = None
        self._thread: ToolThread | None = None
        self._timeout = None if invocation.tool.timeout is None else trio.CancelScope()
        #: The seconds worked so far, and since when the body has been working. It does not while it asks.
        self._worked = 0.0
        self._since: float | None = None
        self._questions = self._open_questions = 0
        self._is_over = False
        #: What the body has left for a result that it may not get to give.
        self._so_far: object = None
        self._cancelled_at = math.inf

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        command: Command[object] | None = None
        try:
            command = await self._attempt()
        except BaseException as error:
            command = failure(str(broke("the run's own code", error)), "internal_error")
        finally:
            self._is_over, thread = True, self._thread
            if thread is not None:
                self._services.abandoned.add(self._assignment.agent.name, self._call.name, thread)
            if thread is not None and command is None:
                self._cancelled_at = trio.current_time()
                thread.when_done(lambda: self._thread_ended(thread))
            else:
                self._report(command)
            self._release_slot()

    def _report(self, command: Command[object] | None) -> None:
        if command is None and (so_far := self._what_it_had()) is not None:
            command = CutShort(self._call.call_id, self._call.attempt, so_far)
        tell(self._assignment.reports, ToolEnded(command, self._call.call_id))

    def _leave(self, value: object) -> None:
        self._so_far = value

    def _what_it_had(self) -> Json:
        """Cut to the limit of a result. A cancel does not wait for more than a moment's copying."""
        if self._so_far is None:
            return None
        try:
            copy = ResultCopy(self._so_far, self._services.limits)
            copy.advance(_STEPS_FOR_A_PARTIAL_RESULT)
            return copy.finish()[0]
        except Exception as error:
            logger.error("what %s had so far is unusable", self._call.name, exc_info=error)
            return None

    async def _attempt(self) -> Command[object] | None:
        call = self._call
        if is_cancelled():
            return NeverEntered(call.call_id, call.attempt)
        self._start_clock()
        try:
            with (
                self._timeout or contextlib.nullcontext(),
                self._services.working(self._assignment.state, call),
            ):
                return await self._returned(await self._body())
        except BaseException as error:
            contain(error)
            # If it broke while it was being stopped, the exception says nothing of its effect.
            if not is_cancelled() and not (self._timeout and self._timeout.cancel_called):
                return self._raised(error)
            self._raised(error)
        if is_cancelled():
            return None
        return self._cut_off(f"it timed out after {self._invocation.tool.timeout:g} s", repeatable=False)

    async def _body(self) -> object:
        tool, host = self._invocation.tool, self._services.host
        args = (self._make_context(),) if tool.takes_context else ()
        function = functools.partial(tool.function, *args, **self._invocation.keywords)
        if tool.is_async:
            return await (function() if self._invocation.is_served else host.call(function))
        self._thread = ToolThread(function)
        value = await self._thread.run()
        self._thread = None
        return await host.call(awaited, value) if inspect.isawaitable(value) else value

    def _thread_ended(self, thread: ToolThread) -> None:
        """A thread that finishes after its run was cancelled has a true result, unless it raised."""
        if not thread.has_returned:
            self._report(None)
        elif self._assignment.reports.statistics().open_receive_channels:
            self._services.spawn(self._report_late, thread.value, name=f"late result {self._call.call_id}")

    @trio.lowlevel.enable_ki_protection
    async def _report_late(self, value: object) -> None:
        self._report(await self._returned(value))

    def _is_urgent(self) -> bool:
        """Whether a result must be reported as it stands, since the run will not wait for it much longer."""
        now = trio.current_time()
        if is_cancelled():
            self._cancelled_at = min(self._cancelled_at, now)
        return now >= self._cancelled_at + self._services.limits.cancel_grace / 2

    def _start_clock(self) -> None:
        self._since = trio.current_time()
        if self._timeout is not None:
            self._timeout.deadline = self._since + (self._invocation.tool.timeout or 0) - self._worked

    def _stop_clock(self) -> int:
        """Gives the milliseconds worked so far."""
        if self._since is not None:
            self._worked, self._since = self._worked + trio.current_time() - self._since, None
        if self._timeout is not None:
            self._timeout.deadline = math.inf
        return int(self._worked * 1000)

    def _release_slot(self) -> None:
        if self._slot is not None:
            self._slot.release()
            self._slot = None

    def _returned(self, value: object) -> Awaitable[Command[object]]:
        updates, ms = () if self._map is None else tuple(self._map.updates), self._stop_clock()
        return returned(value, self._assignment, self._call, self._invocation, updates, ms, self._is_urgent)

    def _raised(self, error: BaseException) -> Command[object]:
        call, run_id, causes = self._call, self._assignment.state.run_id, leaves(error)
        if unknown := [cause for cause in causes if isinstance(cause, OutcomeUnknown)]:
            logger.warning("%s of run %s does not know its outcome: %s", call.name, run_id, unknown[0])
            return self._cut_off(
                "the tool could not tell what happened", repeatable=True, detail=str(unknown[0])
            )
        if isinstance(causes[0], ToolError):
            said = text_result(str(causes[0]), self._services.limits, is_error=True)
        elif self._thread is not None and not self._thread.was_entered:
            logger.error("%s of run %s got no thread", call.name, run_id, exc_info=error)
            said = wording.never_started(f"the system had no thread for {call.name}")
        else:
            logger.error("%s of run %s raised", call.name, run_id, exc_info=error)
            said = f"The tool raised {type(causes[0]).__name__}."
        return Returned(call.attempt, error_result(call.call_id, said, ms=self._stop_clock()))

    def _cut_off(self, why: str, *, repeatable: bool, detail: str = "") -> Command[object]:
        call, ms = self._call, self._stop_clock()
        if repeatable or call.effect == "write":
            return Interrupted(call.call_id, call.attempt, why, ms, cut(detail, MAX_REMARK))
        result = error_result(call.call_id, wording.interrupted(why), ms=ms)
        if (so_far := self._what_it_had()) is not None:
            result = changed(result, content={**result.content, "so_far": so_far})
        return Returned(call.attempt, result)

    def _make_context(self) -> ToolContext[Any]:
        call, state, services = self._call, self._assignment.state, self._services
        ask: Callable[..., Any] = self._ask
        if self._invocation.tool.is_async and not self._invocation.is_served:
            ask = functools.partial(services.host.call_back, ask)
        self._map = ToolState(state.map, call.updates, services.limits)
        return ToolContext(
            run_id=state.run_id,
            call_id=call.call_id,
            attempt=call.attempt,
            idempotency_key=call.key or "",
            metadata=copied(state.metadata),
            deps=services.deps,
            approved=call.approved and not call.must_ask_again,
            approved_for=call.approved_for,
            sandbox=copied(call.sandbox),
            resume=None if call.resume is None else changed(call.resume, result=copied(call.resume.result)),
            state=self._map,
            ask=ask,
            so_far=self._leave,
            progress=functools.partial(
                self._progress, threading.get_ident(), trio.lowlevel.current_trio_token()
            ),
        )

    def _progress(self, loop_thread: int, token: trio.lowlevel.TrioToken, progress: Progress) -> None:
        """Any thread may call this."""
        if threading.get_ident() == loop_thread:
            self._assignment.say(0, progress)
        else:
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(self._assignment.say, 0, progress)

    async def _ask(self, question: NeedsInput) -> Json:
        await trio.lowlevel.checkpoint()
        if self._is_over:
            raise ToolError("the call has ended, so it can ask nothing more")
        request = input_request(self._call.call_id, question, self._services.limits)
        request = changed(request, position=self._questions)
        self._questions, self._open_questions = self._questions + 1, self._open_questions + 1
        # A tool that waits for a person is not at work.
        self._stop_clock()
        self._release_slot()
        try:
            wait = await self._answer_to(Asked(self._call.attempt, request, question.expires_in))
            if self._open_questions == 1:
                self._slot = await Slot.once_free(self._services.tool_slots)
        finally:
            self._open_questions -= 1
            if self._is_over or self._open_questions:
                self._release_slot()
            else:
                self._start_clock()
                # One that gave up asking goes on at once, with a slot only if there is one.
                self._slot = self._slot or Slot.if_free(self._services.tool_slots)
        assert wait.closed is not None
        if wait.closed.outcome != "answered":
            raise ToolError(why_unanswered(wait, wait.closed))
        return copied(wait.closed.value)

    async def _answer_to(self, asked: Asked) -> Wait:
        reports, reply = self._assignment.reports, ReplyChannel[Wait | None]()
        try:
            wait = await reply.receive() if tell(reports, Ask(asked, reply)) else None
        except BaseException:
            abandoned = AskAbandoned(self._call.call_id, asked.attempt, asked.request.position or 0)
            tell(reports, GiveUpAsking(abandoned))
            raise
        if wait is None:
            await trio.lowlevel.checkpoint()
            # The run has stopped here. Only a thread gets this far, since no cancel scope reaches it.
            raise ToolError(wording.CANCELLED_DURING["input"])
        return wait
