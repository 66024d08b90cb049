"""Staying with the runs of a command: telling what they do, and asking about each of their waits in turn.

There is one terminal, but many runs may wait at once, and anyone may decide a record from elsewhere while its prompt is
on the screen. So one task for each run reads its stream, and keeps the list of what waits. A single loop asks about the
head of that list. Each prompt has a cancel scope, by which the stream withdraws it if the record changes or ends.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

import anyio
import anyio.abc

import actors
from actors import events
from actors.records import ApprovalRecord, Record

from .. import _views
from . import _replies
from ._display import record_lines
from ._exits import UsageError
from ._followed_runs import FollowedRun, FollowedRuns
from ._keyboard import Keyboard
from ._narrator import Narrator
from ._terminal import note, note_lines

# After a prompt is withdrawn, a reply that was already on its way must not land on the next one.
_REACTION_TIME = 1.0
# A timer that is due within so many seconds is waited for. A later one is left to a worker or a resume.
_SOON = 60


class Attendant:
    """Without a `keyboard` nothing is asked. `by` is the person who is at it."""

    def __init__(
        self,
        runtime: actors.Runtime,
        runs: FollowedRuns,
        narrator: Narrator,
        keyboard: Keyboard | None,
        by: actors.Approver | None,
    ) -> None:
        self._runtime = runtime
        self._runs = runs
        self._narrator = narrator
        self._keyboard = keyboard
        self._by = by
        #: The runs that have not yet been told of to their end, sub-agents included, and how far each has been.
        self._followed: dict[str, FollowedRun] = {}
        self._told: dict[str, int] = {}
        self._queued: set[str] = set()
        #: The ids of the waiting records, in the order in which to ask, each with the scope of its prompt.
        self._waiting: dict[str, anyio.CancelScope] = {}
        self._in_foreground: set[str] = set()
        #: When each timer is due, in Unix milliseconds.
        self._timers: dict[str, int] = {}
        self._looking = anyio.Lock()
        self._until_a_wait = anyio.CancelScope()
        self._moved = anyio.Event()
        self._next_prompt_at = 0.0

    async def attend(self) -> None:
        """Return once every run has ended, or only waits for a late timer or for someone who is not here."""
        async with anyio.create_task_group() as tasks:
            await self._look(tasks)
            for followed in list(self._followed.values()):
                await self._until_told(followed.run.id, followed.since)
            while await self._has_a_question():
                assert self._keyboard is not None
                if not await self._ask(self._keyboard, next(iter(self._waiting))):
                    self._keyboard = None
            tasks.cancel_scope.cancel()

    async def _has_a_question(self) -> bool:
        """Wait until there is something to ask, or nothing more to stay for."""
        while self._keyboard is None or self._in_foreground.isdisjoint(self._waiting):
            moved = self._moved
            with anyio.CancelScope() as self._until_a_wait:
                # The agent has its say before a background call's wait is put to the person.
                await self._settle(in_background=False)
                if self._keyboard is not None and self._waiting:
                    return True
                await self._settle(in_background=True)
                if not moved.is_set() and not self._will_move():
                    return False
                await moved.wait()
        return True

    def _will_move(self) -> bool:
        """Whether a timer is due soon, or the run queues behind one that is another process's business."""
        turns = {name for name in self._followed if "~" not in name}
        is_due = any(due / 1000 < time.time() + _SOON for due in self._timers.values())
        return is_due or bool(turns and turns <= self._queued)

    async def _settle(self, *, in_background: bool) -> None:
        for followed in list(self._followed.values()):
            if followed.in_background == in_background:
                await self._until_told(followed.run.id, (await followed.run.settle()).next_seq)

    async def _until_told(self, run_id: str, count: float) -> None:
        while run_id in self._followed and self._told[run_id] < count:
            await self._moved.wait()

    async def _look(self, tasks: anyio.abc.TaskGroup) -> None:
        async with self._looking:
            for followed in await self._runs.newcomers(self._runtime):
                self._join(tasks, followed)

    def _join(self, tasks: anyio.abc.TaskGroup, followed: FollowedRun) -> None:
        earlier = [name for name in self._followed if "~" not in name and "~" not in followed.run.id]
        self._followed[followed.run.id], self._told[followed.run.id] = followed, 0
        tasks.start_soon(self._follow, tasks, followed, earlier)

    async def _follow(self, tasks: anyio.abc.TaskGroup, followed: FollowedRun, earlier: list[str]) -> None:
        run, since, in_background = followed
        tools: list[str] = []
        async for item in run.stream():
            if isinstance(item, events.ModelCalled | events.RunStarted):
                parts = item.content if isinstance(item, events.ModelCalled) else item.prompt.content
                tools += [part.name for part in parts if isinstance(part, actors.messages.ToolCall)]
            # A run that speaks has its turn, so the earlier ones have ended. Their text comes first.
            while earlier and isinstance(item, actors.messages.TextDelta):
                await self._until_told(earlier.pop(), math.inf)
            if is_new := self._told[run.id] >= since:
                self._narrator.tell(item, _tool_of(item, tools), run.id.count("~"))
            if isinstance(item, events.ToolStarted) and item.child_id is not None:
                child = await self._runtime.get(item.child_id)
                self._join(
                    tasks, FollowedRun(child, 0 if is_new else (await child.state()).next_seq, in_background)
                )
            elif isinstance(item, events.ToolDetached | events.RunEnded):
                await self._look(tasks)
            if isinstance(item, events.Event):
                self._note(item, in_background=in_background)

    def _note(self, event: events.Event, *, in_background: bool) -> None:
        match event:
            case events.TimerSet(expires_at=int(due)):
                self._timers[event.record_id] = due
            case events.WaitOpened():
                self._waiting[event.record_id] = anyio.CancelScope()
                if not in_background:
                    self._in_foreground.add(event.record_id)
                self._until_a_wait.cancel()
            case events.RecordAmended(expires_at=int(due)) if event.record_id in self._timers:
                self._timers[event.record_id] = due
            case events.RecordAmended() | events.RecordEscalated() if event.record_id in self._waiting:
                self._waiting[event.record_id].cancel()
            case events.WaitClosed():
                self._timers.pop(event.record_id, None)
                if (prompt := self._waiting.pop(event.record_id, None)) is not None:
                    prompt.cancel()
            case events.RunStarted(queued=True):
                self._queued.add(event.run_id)
            case events.RunAdmitted():
                self._queued.discard(event.run_id)
            case events.RunEnded():
                self._followed.pop(event.run_id, None)
        self._told[event.run_id] = event.seq + 1
        self._moved.set()
        self._moved = anyio.Event()

    async def _ask(self, keyboard: Keyboard, record_id: str) -> bool:
        """Put one record to the person. False means that no more replies can be had."""
        prompt = self._waiting[record_id] = anyio.CancelScope()
        if keyboard.is_terminal:
            await anyio.sleep_until(self._next_prompt_at)
        record = await self._runtime.record(record_id)
        if not record.is_pending:
            self._waiting.pop(record_id, None)
            return True
        with self._narrator.holding():
            note_lines(["", *_lines_for(record, self._by)])
            if not keyboard.is_terminal and _replies.is_for_others(record, self._by):
                return False
            while True:
                reply = await _read(keyboard, _replies.prompt_for(record, self._by), prompt)
                if prompt.cancel_called:
                    self._withdraw(record, await self._runtime.record(record_id))
                    return True
                if reply is None or not reply.strip():
                    self._put_off(record_id)
                    return reply is not None and keyboard.is_terminal
                # A script's later lines were not written for this prompt, so it gets no second try.
                if (decided := await self._decide(record, reply)) or not keyboard.is_terminal:
                    return decided
                if prompt.cancel_called or record_id not in self._waiting:
                    return True
                prompt = self._waiting[record_id] = anyio.CancelScope()

    def _put_off(self, record_id: str) -> None:
        if record_id in self._waiting:
            self._waiting[record_id] = self._waiting.pop(record_id)

    async def _decide(self, record: Record, reply: str) -> bool:
        try:
            if (await _replies.decide(self._runtime, record, reply, self._by)).is_pending:
                note("Your vote is counted, and more are needed.")
                self._put_off(record.id)
        except (actors.AlreadyDecided, actors.StaleRevision) as late:
            self._withdraw(record, late.record)
        except (UsageError, actors.InvalidArguments, actors.LimitExceeded, actors.NotAllowed) as error:
            note(f"Not accepted: {error}")
            return False
        return True

    def _withdraw(self, shown: Record, record: Record) -> None:
        self._next_prompt_at = anyio.current_time() + _REACTION_TIME
        by = record.metadata.get("decided_by")
        if isinstance(record, ApprovalRecord) and record.decision is not None:
            by = record.decision.decided_by
        change = "escalated" if record.revision == shown.revision else "amended"
        outcome = change if record.is_pending else record.metadata.get("outcome", record.status)
        note(f"Meanwhile it was {outcome}{f' by {by}' if by else ''}.")


def _lines_for(record: Record, by: actors.Approver | None) -> Iterator[str]:
    if _views.has_voted(record, by):
        # An edit clears the votes, so this person has seen the record as it stands.
        yield f"{record.id} waits for others: {_views.tally(record)}."
        return
    yield from record_lines(record)
    if (why := _views.why_not(record, by)) is not None:
        yield f"You may not decide it: {why} (--by and --role say who you are)."


async def _read(keyboard: Keyboard, question: str, prompt: anyio.CancelScope) -> str | None:
    keyboard.forget()
    note(question, end="")
    reply = None
    try:
        with prompt:
            reply = await keyboard.line()
    finally:
        if reply is None or not keyboard.is_terminal:  # then the terminal has echoed no end of line
            note(reply or "")
    return reply


def _tool_of(item: object, tools: list[str]) -> str:
    """Calls are numbered c1, c2 and so on, in the order in which they were made."""
    call_id: str = getattr(item, "call_id", "")
    number = int(call_id[1:]) if call_id[1:].isdecimal() else 0
    return tools[number - 1] if 0 < number <= len(tools) else call_id
