"""The AG-UI endpoint. A thread is a session, and the journal is its only history.

Of the messages that a client sends, the last is read if it is the user's and new. The rest are not read at all.
A stream keeps no messages either: each snapshot is read from the journal as fast as the client takes it.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from typing import Any

import anyio
from ag_ui import core as ui

import actors
from actors.events import Event
from actors.records import Record

from .. import _views
from .._views import JsonObject
from ._access import Caller
from ._agui_background import ThreadWaits
from ._agui_input import RunAgentInput, UserMessage
from ._agui_interrupts import interrupt_of, resume
from ._agui_transcript import PROMPT_ID, Snapshot, Transcript, Update, dump
from ._operations import operation
from ._problems import Problem, problem_of
from ._records import record_view
from ._sse import EventStream, Writer

#: The kinds of event by which a thread that is at rest comes to have something to tell.
_MOVES = (
    *(f"{face}_{edge}" for face in ("approval", "input", "result") for edge in ("requested", "decided")),
    *("timer_ended", "record_amended", "record_escalated", "vote_cast", "run_started", "run_admitted"),
    *("run_completed", "run_failed", "run_cancelled", "budget_exceeded"),
)


@operation("POST /agui/{agent}", "read", "AguiEvent", streams=True)
async def run_agent(caller: Caller, agent: str, body: RunAgentInput) -> EventStream:
    """Run an agent by the AG-UI protocol. Waits go out as interrupts, and come back as `resume` entries."""
    exchange = _Exchange(caller, body.thread_id, body.run_id, stays=body.follow)
    runs = await exchange.locate()
    try:
        await exchange.act(agent, body, _new_message(body, runs))
    except actors.NotAllowed:
        raise  # Refused access is an HTTP error, whether `authorize` or a record's approvers refuse it.
    except actors.ActorsError as error:
        exchange.refusal = problem_of(error).without_members()
    return EventStream(exchange.produce, exchange.recheck, exchange.error_event)


class _Exchange:
    """One request. It acts before its stream opens, so a client that drops leaves nothing half done."""

    def __init__(self, caller: Caller, thread: str, client_run_id: str, *, stays: bool) -> None:
        self._caller = caller
        self._thread = thread
        self._ids: dict[str, Any] = {"thread_id": thread, "run_id": client_run_id}
        self._transcript = Transcript()
        self._waits = ThreadWaits(caller, thread)
        #: Whether the stream stays open for as long as the thread has background calls.
        self._stays = stays
        #: The background calls that this request has decided on, and whose outcomes it waits for.
        self._resumed: list[actors.Run[Any]] = []
        #: The runs that the client has been told of to their end, or that had ended when it came.
        self._behind: list[actors.Run[Any]] = []
        #: The runs to follow, in their order, each with the `seq` that its first snapshot goes through.
        self._ahead: dict[str, int] = {}
        self._undecided: Sequence[tuple[str, str]] = ()
        self._ends_in_snapshot = False
        self.refusal: Problem | None = None

    async def locate(self) -> list[actors.RunSummary]:
        """Give the thread's runs. Find the first that has not ended, and how far it is. Later ones are queued."""
        runs = await self._waits.turns(await self._caller.session(self._thread))
        for summary in runs:
            if self._ahead:
                self._ahead[summary.run_id] = 0
                continue
            run = await self._caller.run(summary.run_id)
            if summary.status.is_terminal or (state := await run.state()).status.is_terminal:
                self._behind.append(run)
            else:
                self._ahead[run.id] = state.next_seq - 1
        return runs

    async def act(self, agent: str, asked: RunAgentInput, message: UserMessage | None) -> None:
        prompt = None if message is None else message.prompt()
        waiting = {record.id: record.run_id async for record in self._waits.records()}
        if asked.resume:
            records, self._undecided = await resume(self._caller, self._thread, asked.resume, waiting)
            if message is None:
                self._resumed = [call for one in records if (call := await self._waits.call_of(one.run_id))]
        elif message is not None and waiting:
            raise actors.SessionBusy(next(iter(waiting.values())), "waits: answer its interrupts in `resume`")
        if message is not None:
            await self._caller.start(
                agent,
                prompt,
                run_id=_run_id(self._thread, message.id),
                session=self._thread,
                metadata={PROMPT_ID: message.id},
                if_busy="queue" if asked.resume else "reject",
            )
            await self._look()
        elif not self._ahead and not self._behind:
            raise actors.InvalidArguments("a new thread needs a last message with the role `user`")

    async def _look(self) -> list[actors.Run[Any]]:
        """Take note of the runs that have joined the thread. Gives its background calls that have not ended."""
        runs, told = await self._caller.session(self._thread), {run.id for run in self._behind}
        for run in await self._waits.turns(runs):
            if run.run_id not in told:
                self._ahead.setdefault(run.run_id, 0)
        return await self._waits.live_calls(runs)

    async def recheck(self) -> None:
        await self._caller.identify("read")
        await self._caller.session(self._thread)

    def error_event(self, problem: Problem) -> bytes:
        events = [*self._transcript.close(), ui.RunErrorEvent(message=problem.detail, code=problem.code)]
        return b"".join(b"data: %s\n\n" % _views.encode(dump(event)) for event in events)

    async def produce(self, writer: Writer) -> None:
        await writer.data(dump(ui.RunStartedEvent(**self._ids, protocol_version=ui.PROTOCOL_VERSION)))
        if self.refusal is not None:
            raise self.refusal
        for record_id, event in self._undecided:
            record = await record_view(self._caller, await self._caller.record(record_id))
            await writer.data(dump(ui.CustomEvent(name=event, value=record)))
        if not self._ahead:
            await self._snapshot(writer, self._behind[-1], None, self._behind[:-1])
            for call in self._resumed:
                await call.settle()
        while self._ahead or await self._gets_another_run(writer):
            if not await self._follow(writer, *next(iter(self._ahead.items()))):
                return
            # A run that failed or was cancelled ends the stream, so that no later one hides how it ended.
            if not self._ahead and (await self._behind[-1].summary()).status is not actors.Status.COMPLETED:
                await self._announce(writer)
                break
        await writer.data(dump(_ending(self._ids, await self._behind[-1].state())))

    async def _follow(self, writer: Writer, run_id: str, seen: int) -> bool:
        """Tell of a run to its end. False if the stream has ended before that, with interrupts."""
        run = await self._caller.run(run_id)
        self._transcript = await self._snapshot(writer, run, seen, self._behind)
        moves = await self._moves()
        while not await self._relay(writer, run):
            await self._tell(writer, run, self._transcript.retract())
            await self._announce(writer)
            if await self._interrupt(writer, run):
                return False
            # Nothing waits for a person. So a timer holds the run, or its wait was decided elsewhere just now.
            await _next_of(moves)
            moves = await self._moves()
        await self._tell(writer, run, self._transcript.close())
        self._behind.append(run)
        del self._ahead[run_id]
        return True

    async def _gets_another_run(self, writer: Writer) -> bool:
        """Whether a run has joined the thread, as one does that an outcome starts. It may wait for one."""
        while True:
            moves = await self._moves()
            has_calls = await self._announce(writer)
            if self._ahead or not (has_calls and self._stays):
                return bool(self._ahead)
            await _next_of(moves)

    async def _moves(self) -> AsyncIterator[Event]:
        runtime = self._caller.runtime
        return runtime.events(await runtime.latest(), _MOVES, session=self._thread)

    async def _announce(self, writer: Writer) -> bool:
        """Tell of the thread's background calls, if they have changed. Gives whether it has any."""
        calls = await self._look()
        if (news := await self._waits.news(calls)) is not None:
            self._ends_in_snapshot = False
            await writer.data(news)
        return bool(calls)

    async def _snapshot(
        self, writer: Writer, run: actors.Run[Any], through: int | None, earlier: Sequence[actors.Run[Any]]
    ) -> Transcript:
        """Send the thread's messages as far as an event of `run`. Gives a transcript that goes on from there."""
        transcript = Transcript()
        messages = transcript.replay([*((one, None) for one in earlier), (run, through)])
        await writer.data(dump(ui.MessagesSnapshotEvent(messages=[])) | {"messages": messages})
        self._ends_in_snapshot = True
        return transcript

    async def _tell(self, writer: Writer, run: actors.Run[Any], updates: Iterable[Update]) -> None:
        for update in updates:
            if isinstance(update, Snapshot):
                await self._snapshot(writer, run, update.through, self._behind)
            elif isinstance(update, ui.BaseEvent):
                self._ends_in_snapshot = False
                await writer.data(dump(update))

    async def _relay(self, writer: Writer, run: actors.Run[Any]) -> bool:
        """Send a run's items until it has settled, and all the events of that state have gone out.

        Gives whether it has ended.
        """
        items, last, has_ended = run.stream(self._transcript.seq), None, False

        def caught_up() -> bool:
            return last is not None and self._transcript.seq >= last

        async def settle() -> None:
            nonlocal last, has_ended
            state = await run.settle()
            last, has_ended = state.next_seq - 1, state.status.is_terminal
            if caught_up():
                await items.aclose()

        async with anyio.create_task_group() as group:
            group.start_soon(settle)
            async for item in items:
                await self._tell(writer, run, self._transcript.take(item))
                if isinstance(item, Event) and caught_up():
                    break
        return has_ended

    async def _interrupt(self, writer: Writer, run: actors.Run[Any]) -> bool:
        """End the stream with an interrupt for each waiting record. False if there is none."""

        async def interrupts(first: Record) -> AsyncGenerator[JsonObject, None]:
            yield await interrupt_of(self._caller, first)
            async for record in waiting:
                yield await interrupt_of(self._caller, record)

        async with contextlib.aclosing(self._waits.records()) as waiting:
            if (first := await anext(waiting, None)) is None:
                return False
            # The protocol asks for all that a resume needs, as a snapshot, before the interrupt.
            if not self._ends_in_snapshot:
                await self._snapshot(writer, run, self._transcript.seq, self._behind)
            outcome = {"type": "interrupt", "interrupts": interrupts(first)}
            await writer.data(dump(ui.RunFinishedEvent(**self._ids)) | {"outcome": outcome})
        return True


async def _next_of(moves: AsyncIterator[Event]) -> None:
    if await anext(moves, None) is None:
        raise actors.JournalError("the runtime was closed")


def _new_message(asked: RunAgentInput, runs: Sequence[actors.RunSummary]) -> UserMessage | None:
    """The request's message, unless the thread has it: as a run's prompt, or under an id that a snapshot gave."""
    for message in asked.messages:
        ours = re.fullmatch(r"(.+):(?:prompt|sent[0-9]+)", message.id)
        run_id = ours[1] if ours else _run_id(asked.thread_id, message.id)
        if not any(run.run_id == run_id or run.metadata.get(PROMPT_ID) == message.id for run in runs):
            return message
    return None


def _ending(ids: dict[str, Any], state: actors.RunState[Any]) -> ui.BaseEvent:
    if state.status is actors.Status.COMPLETED:
        return ui.RunFinishedEvent(**ids, outcome=ui.RunFinishedSuccessOutcome(), result=state.output)
    if state.status is actors.Status.CANCELLED:
        return ui.RunFinishedEvent(**ids, outcome=ui.RunFinishedCancelledOutcome())
    return ui.RunErrorEvent(
        message=state.error or str(state.status), code=state.error_code or str(state.status)
    )


def _run_id(thread: str, message: str) -> str:
    """One message starts one run, however often it is posted."""
    return "agui-" + hashlib.sha256(_views.encode([thread, message])).hexdigest()[:24]
