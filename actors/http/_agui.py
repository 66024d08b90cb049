"""The AG-UI endpoint. A thread is a session, and the journal is its only history.

Of the messages that a client sends, the last is read if it is the user's and new. The rest are not read at all.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import anyio
from ag_ui import core as ui

import actors
from actors.events import Event
from actors.messages import Image, Text
from actors.records import Record

from .. import _views
from .._pages import every
from ._access import Caller
from ._agui_interrupts import interrupt_of, resume
from ._agui_transcript import PROMPT_ID, Transcript
from ._operations import operation
from ._problems import Problem, problem_of
from ._sse import EventStream, Writer

_PAUSE_SECONDS = 0.1


@operation("POST /agui/{agent}", "read", "AguiEvent", streams=True)
async def run_agent(caller: Caller, agent: str, body: ui.RunAgentInput) -> EventStream:
    """Run an agent by the AG-UI protocol. Waits go out as interrupts, and come back as `resume` entries."""
    exchange = _Exchange(caller, body)
    await exchange.recall(await caller.session(body.thread_id))
    try:
        await exchange.act(agent)
    except actors.ActorsError as error:
        exchange.refusal = problem_of(error)
    return EventStream(exchange.produce, exchange.recheck, exchange.farewell)


class _Exchange:
    """One request. It acts before its stream opens, so a client that drops leaves nothing half done."""

    def __init__(self, caller: Caller, asked: ui.RunAgentInput) -> None:
        self._caller = caller
        self._asked = asked
        self._transcript = Transcript()
        #: The runs to follow, in their order, each with the `seq` of the last event that is in the transcript.
        self._ahead: dict[str, int] = {}
        self._last: str | None = None
        self._overtaken: Sequence[Record] = ()
        self.refusal: Problem | None = None

    async def recall(self, runs: Sequence[actors.RunSummary]) -> None:
        """Read the thread as far as its first run that has not ended. Those behind that one are queued."""
        for run in (run for run in runs if run.parent_id is None):
            if self._ahead:
                self._ahead[run.run_id] = -1
                continue
            history = await (await self._caller.run(run.run_id)).history()
            self._transcript.recall(history)
            self._last = run.run_id
            if not isinstance(history[-1], actors.events.RunEnded):
                self._ahead[run.run_id] = history[-1].seq

    async def act(self, agent: str) -> None:
        asked, waiting = self._asked, await self._waiting()
        message = self._new_message()
        prompt = None if message is None else _prompt_of(message)
        if asked.resume:
            self._overtaken = await resume(self._caller, asked.thread_id, asked.resume, waiting)
        elif message is not None and waiting:
            raise actors.SessionBusy(waiting[0].run_id, "waits: answer its interrupts in `resume`")
        if message is not None:
            run = await self._caller.start(
                agent,
                prompt,
                run_id=_run_id(asked.thread_id, message.id),
                session=asked.thread_id,
                metadata={PROMPT_ID: message.id},
                if_busy="queue" if asked.resume else "reject",
            )
            self._ahead.setdefault(run.id, -1)
        elif self._last is None:
            raise actors.InvalidArguments("a new thread needs a last message with the role `user`")

    def _new_message(self) -> ui.UserMessage | None:
        last = self._asked.messages[-1] if self._asked.messages else None
        if not isinstance(last, ui.UserMessage) or _run_id(self._asked.thread_id, last.id) in self._ahead:
            return None
        return None if any(known.id == last.id for known in self._transcript.messages) else last

    async def _waiting(self) -> list[Record]:
        records = await every(self._caller.runtime.pending, session=self._asked.thread_id)
        return [record for record in records if await self._caller.reads_item(record)]

    async def recheck(self) -> None:
        await self._caller.identify("read")
        await self._caller.session(self._asked.thread_id)

    def farewell(self, problem: Problem) -> bytes:
        return _frames(
            [*self._transcript.close(), ui.RunErrorEvent(message=problem.detail, code=problem.code)]
        )

    async def produce(self, writer: Writer) -> None:
        ids: dict[str, Any] = {"thread_id": self._asked.thread_id, "run_id": self._asked.run_id}
        await _write(writer, [ui.RunStartedEvent(**ids, protocol_version=ui.PROTOCOL_VERSION)])
        if self.refusal is not None:
            raise self.refusal
        await _write(
            writer,
            (ui.CustomEvent(name="actors.overtaken", value=_views.record(one)) for one in self._overtaken),
        )
        state, waiting = await self._follow(writer)
        await _write(writer, [*self._transcript.close(), _ending(ids, state, waiting)])

    async def _follow(self, writer: Writer) -> tuple[actors.RunState[Any], list[Record]]:
        """Relay each run in turn, until the last has ended or one has nothing left to do but wait."""
        if not self._ahead:
            await _write(writer, [self._transcript.snapshot()])
            return await (await self._caller.run(self._last or "")).state(), []
        for run_id, seen in self._ahead.items():
            run = await self._caller.run(run_id)
            if seen < 0:
                self._transcript.recall((await run.history())[:1])
            await _write(writer, [self._transcript.snapshot()])
            while not (state := await self._relay(writer, run, max(seen, 0))).status.is_terminal:
                await _write(writer, self._transcript.retract())
                if waiting := await self._waiting():
                    return state, waiting
                seen = self._ahead[run_id]
                await anyio.sleep(_PAUSE_SECONDS)  # it was decided elsewhere just now, or is about to expire
        return state, []

    async def _relay(self, writer: Writer, run: actors.Run[Any], after: int) -> actors.RunState[Any]:
        """Send a run's items until it has settled, and all the events of that state have gone out."""
        items, settled = run.stream(after), list[actors.RunState[Any]]()
        self._ahead[run.id] = after

        def caught_up() -> bool:
            return bool(settled) and self._ahead[run.id] >= settled[0].next_seq - 1

        async def settle() -> None:
            settled.append(await run.settle())
            if caught_up():
                await items.aclose()

        async with anyio.create_task_group() as group:
            group.start_soon(settle)
            async for item in items:
                if isinstance(item, Event):
                    self._ahead[run.id] = item.seq
                await _write(writer, self._transcript.take(item))
                if caught_up():
                    break
        return settled[0]


def _ending(ids: dict[str, Any], state: actors.RunState[Any], waiting: Sequence[Record]) -> ui.BaseEvent:
    if waiting:
        interrupts = [interrupt_of(record) for record in waiting]
        return ui.RunFinishedEvent(**ids, outcome=ui.RunFinishedInterruptOutcome(interrupts=interrupts))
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


def _prompt_of(message: ui.UserMessage) -> str | list[Text | Image]:
    return message.content if isinstance(message.content, str) else [_part(part) for part in message.content]


def _part(part: Any) -> Text | Image:
    match part:
        case ui.TextPart():
            return Text(part.text)
        case ui.ImagePart(source=ui.DataSource() as source):
            return Image(f"data:{source.mime_type};base64,{source.value}")
        case ui.ImagePart(source=ui.UrlSource(value=url)) if url.startswith(("https:", "data:")):
            return Image(url)
    raise actors.InvalidArguments(
        f"a message holds text, and images as data or https URLs: not this {part.type}"
    )


def _frames(events: Iterable[ui.BaseEvent]) -> bytes:
    # The protocol's own encoder refuses a lone surrogate, which a model can write.
    return b"".join(b"data: %s\n\n" % _views.encode(event.model_dump(by_alias=True)) for event in events)


async def _write(writer: Writer, events: Iterable[ui.BaseEvent]) -> None:
    if frames := _frames(events):
        await writer.raw(frames)
