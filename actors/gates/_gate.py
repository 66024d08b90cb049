"""What the adapters share: taking one call of another framework through `runtime.guard`.

The framework keeps its loop, so there is no run of ours for the conversation. Each call is a run of its own, and the
conversation is that run's session. An adapter describes the call as a `FrameworkCall` (`_call.py`), and the gate has
it ruled on, waits or pauses for any decision, and runs the framework's tool as its body (`_body.py`).
"""

from __future__ import annotations

import asyncio
import contextlib
import fnmatch
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, TypeAlias, get_args

import anyio
import attrs

import actors

from .._pages import every
from ..events import ApprovalDecided, ResultDecided
from ..messages import ToolCall
from ..records import DeferredToolRecord, Record, RecordChange
from ._body import ENCLOSING, Body, StoredResult, ToolPause
from ._call import Context, FrameworkCall, Outcome, run_id_of, under_any_id

Effect: TypeAlias = Literal["read", "idempotent", "write"]
_Policy: TypeAlias = Callable[[ToolCall, actors.RunState[Any]], Any]

# How often, in seconds, to look whether a call that another caller runs has come into doubt.
_LOOK_AGAIN = 1.0
GATED_TWICE = "it is behind two gates, or behind one twice. Use one gate, whose policy= may be a list"
_TWIN_IN_DOUBT = (
    "An identical call was interrupted and may have taken effect. "
    "A person must find out first, so this call did not run."
)


@attrs.frozen
class Resumable:
    """A conversation in which a call has been decided, so that it can go on.

    Attributes:
        conversation: The framework's name for it.
        metadata: What the gate's `metadata=` gave for that call.
        record: The record that has ended.
    """

    conversation: str
    metadata: dict[str, Any]
    record: Record


class Halted(actors.ActorsError):
    """The policy said `Halt`, or misspells the tool's name. The call did not run, and the agent is not to go on."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        #: The code that the `Halt` gave.
        self.code = code


class BaseGate(Generic[Context]):
    """The options and methods that every framework's `Gate` has.

    Args:
        runtime: One from `actors.aio.open_runtime`, opened on the loop that runs the agent.
        policy: A `Policy`, a function `(call, state)` that gives a verdict, or a list of those, which all hold.
        effects: `"read"` or `"idempotent"` for the tools that are safe to repeat, by name or pattern. The first
            match counts, and any other tool is a write.
        pause: Let a call that waits use the framework's durable pause. By default it is held in place.
        name: The agent's name in the journal and the inbox. Gates with different policies need different names.
        metadata: A function of the framework's context that gives JSON to store with the call, such as who asked.
            It must give the same when a paused call is resumed.
        owner: A function of the framework's context that names the conversation's owner, such as a tenant.
        approval_expires_in: The deadline, in seconds, of an approval that names none.
        take_within: For how many seconds an approved call waits for its conversation to be resumed.
    """

    _default_name: ClassVar[str]

    def __init__(
        self,
        runtime: actors.Runtime,
        *,
        policy: _Policy | list[_Policy] | tuple[_Policy, ...],
        effects: Mapping[str, Effect] | None = None,
        pause: bool = False,
        name: str | None = None,
        metadata: Callable[[Context], dict[str, Any]] | None = None,
        owner: Callable[[Context], str] | None = None,
        approval_expires_in: float | None = None,
        take_within: float = 86400,
    ) -> None:
        if not isinstance(runtime, actors.Runtime):
            raise TypeError(f"a Gate takes what `async with open_runtime()` gives, not {runtime!r:.80}")
        for option, function in ("metadata", metadata), ("owner", owner):
            if function is not None and not callable(function):
                raise TypeError(f"{option}= is a function of the framework's context, not {function!r:.80}")
        self._runtime = runtime
        self._loop = _running_loop()
        self._agent: actors.Agent[Any] = actors.Agent(
            name or self._default_name, policy=policy, approval_expires_in=approval_expires_in
        )
        self._effects = _checked(effects or {})
        self._pause = pause
        self._metadata = metadata
        self._owner = owner
        self._take_within = take_within
        #: Whether the journal is known to keep a place for `resumable`.
        self._has_place = False

    async def resumable(self) -> AsyncGenerator[Resumable, None]:
        """Each conversation of this gate as one of its calls is decided, expires or is cancelled, without end.

        The journal keeps the place, so none is missed over a restart, and of several processes one gets each.
        Asking for the next marks the last as handled. After a crash or a cancel, that one comes again.
        """
        decisions = self._runtime.events(
            await self._runtime.latest(), (ApprovalDecided.kind, ResultDecided.kind)
        )
        while True:
            async with contextlib.aclosing(await self._record_changes()) as changes:
                async for change in changes:
                    if change.kind == "settled" and (resumable := await self._resumable_after(change.record)):
                        yield resumable
            if await anext(decisions, None) is None:
                return

    async def _record_changes(self) -> actors.Cursor[RecordChange]:
        changes = await self._runtime.record_changes(f"gate {self._agent.name}")
        self._has_place = True
        return changes

    async def _resumable_after(self, record: Record) -> Resumable | None:
        try:
            run = await (await self._runtime.get(record.run_id)).summary()
        except actors.NotFound:
            return None
        return Resumable(run.session_id, run.metadata, record) if run.agent == self._agent.name else None

    async def cancel(
        self, conversation: str, reason: str | None = None, *, by: str | actors.Approver | None = None
    ) -> None:
        """Cancel this gate's calls in a conversation, from any process, whether they wait or run.

        Each gets an error result, and can no longer be approved. If this is itself cancelled, some may be left.
        """
        unfinished = [status for status in actors.Status if not status.is_terminal]
        for run in await self._runs(conversation, unfinished):
            await (await self._runtime.get(run.run_id)).cancel(reason, by=by)

    async def _runs(self, conversation: str, statuses: list[actors.Status]) -> list[actors.RunSummary]:
        return await every(self._runtime.runs, agent=self._agent.name, session=conversation, status=statuses)

    async def _waiting(self, conversation: str, start: str) -> list[Record]:
        """The waiting records of the conversation's calls whose run ids begin with `start`.

        One whose body is at work is waited for, since its caller may be dead and the call about to be in doubt.
        """
        statuses = [actors.Status.RUNNING, actors.Status.AWAITING_APPROVAL, actors.Status.AWAITING_RESULT]
        records: list[Record] = []
        for run in await self._runs(conversation, statuses):
            if run.run_id.startswith(start) and run.run_id not in ENCLOSING.get():
                records += await self._waiting_in(run)
        return records

    async def _waiting_in(self, summary: actors.RunSummary) -> Sequence[Record]:
        run = await self._runtime.get(summary.run_id)
        while (state := await run.state()).status is actors.Status.RUNNING:
            # Asking about the call is what finds out that its caller is dead. With no body, that runs nothing.
            with contextlib.suppress(actors.StillWaiting):
                [call], where = state.messages[0].tool_calls, summary.session_id
                await self._runtime.guard(
                    self._agent, call, None, run_id=run.id, session=where, owner=summary.owner, wait=0
                )
            with anyio.move_on_after(_LOOK_AGAIN):
                await run.settle()
        return state.pending

    async def _take(self, asked: FrameworkCall[Context, Outcome], *, can_pause: bool = True) -> Outcome:
        """The call's outcome. Raises `StillWaiting` if the framework must pause, `Halted`, or what the tool raised."""
        self._check_loop(asked)
        first_id, is_write = run_id_of(asked), self._effect(asked.call.name) == "write"
        if first_id in ENCLOSING.get():
            raise RuntimeError(f"{asked.call.name} did not run: {GATED_TWICE}")
        if await self._has_twin_in_doubt(asked, first_id):
            return asked.in_words(_TWIN_IN_DOUBT, is_error=True)
        for repeat in itertools.count():
            run_id = f"{first_id}-{repeat}" if repeat else first_id
            body = Body(asked, run_id)
            try:
                result = await self._guard(asked, run_id, body, pauses=self._pause and can_pause)
            except ToolPause as paused:
                error = paused.error
                break
            if body.error is not None:
                error = body.error
                break
            if result.is_error:
                await self._check_not_halted(run_id)
            # A framework's own retry of a tool that raised comes here again. Only a write must not be repeated.
            if is_write or not StoredResult.of(result).has_raised:
                return body.outcome_for(result)
        raise error

    async def _check_not_halted(self, run_id: str) -> None:
        state = await (await self._runtime.get(run_id)).state()
        if state.status is actors.Status.FAILED:
            raise Halted(state.error or "", state.error_code)

    async def _must_wait(self, asked: FrameworkCall[Context, Any]) -> bool:
        """Have the call ruled on, and run nothing."""
        self._check_loop(asked)
        run_id = run_id_of(asked)
        try:
            if not await self._has_twin_in_doubt(asked, run_id):
                await self._guard(asked, run_id, None, pauses=True)
        except actors.StillWaiting:
            return True
        return False

    def _check_loop(self, asked: FrameworkCall[Context, Any]) -> None:
        if self._loop not in (None, _running_loop()):
            raise RuntimeError(
                f"{asked.call.name} did not run: its agent is on another event loop than the gate's runtime, "
                "as under run_sync(). Await run() on the loop that opened the runtime"
            )

    async def _has_twin_in_doubt(self, asked: FrameworkCall[Context, Any], run_id: str) -> bool:
        """After a crash many hosts send the prompt again, and the model then makes the call again under a new id."""
        if asked.conversation is None or self._effect(asked.call.name) != "write":
            return False
        records = await self._waiting(asked.conversation, under_any_id(asked.conversation, asked.call))
        if not any(isinstance(record, DeferredToolRecord) for record in records):
            return False
        with contextlib.suppress(actors.NotFound):
            await self._runtime.get(run_id)
            return False  # it is no new call, and its own run says what becomes of it
        return True

    async def _guard(
        self,
        asked: FrameworkCall[Context, Any],
        run_id: str,
        body: Callable[[Any], Awaitable[Any]] | None,
        *,
        pauses: bool,
    ) -> Any:
        if pauses and not self._has_place:
            # A place begins when it is first asked for, which must be before the first decision.
            await (await self._record_changes()).aclose()
        wait = 0.0 if pauses else None
        while True:
            try:
                return await self._runtime.guard(
                    self._agent,
                    asked.call,
                    body,
                    run_id=run_id,
                    session=asked.conversation,
                    owner=self._owner and self._owner(asked.context),
                    metadata=self._metadata and self._metadata(asked.context),
                    effect=self._effect(asked.call.name),
                    wait=wait,
                    schema=asked.schema,
                    take_within=self._take_within,
                    pauses=(ToolPause,),
                )
            except actors.StillWaiting as waiting:
                if waiting.records:
                    raise
                # Another caller runs the body. No decision will follow, so nothing would end a pause.
                wait = _LOOK_AGAIN

    def _effect(self, tool: str) -> Effect:
        matches = (effect for pattern, effect in self._effects.items() if fnmatch.fnmatchcase(tool, pattern))
        return next(matches, "write")


def pause_value(waiting: actors.StillWaiting) -> dict[str, Any]:
    """What the framework's pause carries, by which a host tells it from a tool's own."""
    return {"actors": [record.id for record in waiting.records]}


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _checked(effects: Mapping[str, Effect]) -> dict[str, Effect]:
    if not isinstance(effects, Mapping):
        raise TypeError(f"effects= is a dict such as {{'lookup': 'read'}}, not {effects!r:.80}")
    for tool, effect in effects.items():
        if effect not in get_args(Effect):
            raise ValueError(f"the effect of {tool} is 'read', 'idempotent' or 'write', not {effect!r:.80}")
    return dict(effects)
