"""Staying with a run: telling what it does, and asking about each of its waits in turn."""

from __future__ import annotations

from typing import Any

import anyio
import anyio.abc

import actors
from actors import events
from actors.records import ApprovalRecord, Record

from . import _replies
from ._display import record_lines
from ._exits import UsageError
from ._keyboard import Keyboard
from ._narrator import Narrator
from ._terminal import note, note_lines

# After a prompt is withdrawn, a reply that was already on its way must not land on the next one.
_REACTION_TIME = 1.0


class Attendant:
    """Without a `keyboard` nothing is asked."""

    def __init__(self, runtime: actors.Runtime, narrator: Narrator, keyboard: Keyboard | None) -> None:
        self._runtime = runtime
        self._narrator = narrator
        self._keyboard = keyboard
        #: The ids of the waiting records, in the order in which to ask, each with the scope of its prompt.
        self._waiting: dict[str, anyio.CancelScope] = {}
        self._told = 0
        self._ended = False
        self._moved = anyio.Event()
        self._next_prompt_at = 0.0

    async def attend(self, run: actors.Run[Any], since: int) -> None:
        """Return once the run has ended, or only waits and nobody is here to ask. Events before `since` are old."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow, tasks, run, since, 0)
            while not self._ended:
                if not self._waiting or self._told < since:
                    await self._moved.wait()
                elif self._keyboard is None or not await self._ask(self._keyboard, next(iter(self._waiting))):
                    state = await run.settle()
                    while self._told < state.next_seq:
                        await self._moved.wait()
                    break
            tasks.cancel_scope.cancel()

    async def _follow(self, tasks: anyio.abc.TaskGroup, run: actors.Run[Any], since: int, depth: int) -> None:
        tools: list[str] = []
        seen = 0
        async for item in run.stream():
            if isinstance(item, events.ModelCalled | events.RunStarted):
                parts = item.content if isinstance(item, events.ModelCalled) else item.prompt.content
                tools += [part.name for part in parts if isinstance(part, actors.messages.ToolCall)]
            if seen >= since:
                self._narrator.tell(item, _tool_of(item, tools), depth)
            if isinstance(item, events.ToolStarted) and item.child_id is not None:
                child = await self._runtime.get(item.child_id)
                old = (await child.state()).next_seq if seen < since else 0
                tasks.start_soon(self._follow, tasks, child, old, depth + 1)
            if isinstance(item, events.Event):
                seen = item.seq + 1
                self._note(item, is_root=not depth)

    def _note(self, event: events.Event, *, is_root: bool) -> None:
        if isinstance(event, events.WaitOpened) and event.face != "timer":
            self._waiting[event.record_id] = anyio.CancelScope()
        elif isinstance(event, events.WaitClosed | events.RecordAmended) and event.record_id in self._waiting:
            self._waiting[event.record_id].cancel()
            if isinstance(event, events.WaitClosed):
                del self._waiting[event.record_id]
        if is_root:
            self._told, self._ended = event.seq + 1, isinstance(event, events.RunEnded)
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
            note_lines(["", *record_lines(record)])
            while True:
                reply = await _read(keyboard, record, prompt)
                if prompt.cancel_called:
                    self._withdraw(await self._runtime.record(record_id))
                    return True
                if reply is None or not reply.strip():
                    self._waiting[record_id] = self._waiting.pop(record_id)
                    return reply is not None and keyboard.is_terminal
                # A script's later lines were not written for this prompt, so it gets no second try.
                if (decided := await self._decide(record, reply)) or not keyboard.is_terminal:
                    return decided
                if prompt.cancel_called or record_id not in self._waiting:
                    return True
                prompt = self._waiting[record_id] = anyio.CancelScope()

    async def _decide(self, record: Record, reply: str) -> bool:
        try:
            await _replies.decide(self._runtime, record, reply)
        except (actors.AlreadyDecided, actors.StaleRevision) as late:
            self._withdraw(late.record)
        except (UsageError, actors.InvalidArguments, actors.LimitExceeded) as error:
            note(f"Not accepted: {error}")
            return False
        return True

    def _withdraw(self, record: Record) -> None:
        self._next_prompt_at = anyio.current_time() + _REACTION_TIME
        by = record.metadata.get("decided_by")
        if isinstance(record, ApprovalRecord) and record.decision is not None:
            by = record.decision.decided_by
        outcome = "amended" if record.is_pending else record.metadata.get("outcome", record.status)
        note(f"Meanwhile it was {outcome}{f' by {by}' if by else ''}.")


async def _read(keyboard: Keyboard, record: Record, prompt: anyio.CancelScope) -> str | None:
    keyboard.forget()
    note(_replies.prompt_for(record), end="")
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
