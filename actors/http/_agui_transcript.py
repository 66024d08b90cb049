"""A run in AG-UI's terms: the messages that its events make, and what tells a client of each new item.

A client builds its thread from a stream's events, and replaces it with each snapshot. The two must agree, so one
`Transcript` makes both: for each item it gives the protocol's events and any finished message, and a stream keeps the
former and a snapshot the latter.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs
import pydantic
from ag_ui import core as ui

import actors
from actors import events as ev
from actors.messages import BackgroundResult, Image, Message, ReasoningDelta, TextDelta, TextReset

from .._views import JsonObject

#: The key of a run's metadata that holds the client's id for its prompt.
PROMPT_ID = "agui_message_id"


@attrs.frozen
class Snapshot:
    """Asks for a snapshot of the thread, through the event of the current run that has this `seq`."""

    through: int


_Said: TypeAlias = ui.UserMessage | ui.AssistantMessage | ui.ToolMessage | ui.ActivityMessage
#: A stream sends the events and snapshots. A snapshot is made of the messages.
Update: TypeAlias = ui.BaseEvent | Snapshot | _Said
Updates: TypeAlias = Iterator[Update]


def dump(value: pydantic.BaseModel) -> JsonObject:
    # The protocol's own encoder refuses a lone surrogate, which a model can write.
    return value.model_dump(by_alias=True)


def call_id(run_id: str, call: str) -> str:
    """A call's id on the wire. A sub-agent's calls go by the call that started it, which the client has seen."""
    root, *nested = run_id.split("~")
    return f"{root}:{nested[0] if nested else call}"


class Transcript:
    """A place in a thread, fed one run after another. Ids depend on the journal alone, so they never change."""

    def __init__(self) -> None:
        #: The `seq` of the last event that was taken in.
        self.seq = -1
        self._run_id = ""
        self._replies = self._calls = 0
        self._open: type[TextDelta | ReasoningDelta] | None = None
        self._unsettled = self._holds_messages = False

    async def replay(
        self, runs: Iterable[tuple[actors.Run[Any], int | None]]
    ) -> AsyncGenerator[JsonObject, None]:
        """The messages of each run in turn, through the `seq` that goes with it. None is the run's end."""
        for run, through in runs:
            # A sent message or an outcome joins the thread when it is delivered, or when its run ends.
            # Until then only its place is kept.
            sent: list[int] = []
            async for event in run.events():
                for update in self.take(event):
                    if isinstance(update, _Said):
                        yield dump(update)
                if isinstance(event, ev.MessageSent | ev.OutcomeArrived):
                    sent.append(event.seq)
                while sent and isinstance(event, ev.MessagesDelivered | ev.RunEnded):
                    if isinstance(held := await anext(run.events(sent.pop(0) - 1)), ev.MessageSent):
                        yield dump(_user_message(f"{run.id}:sent{held.seq}", held.message))
                    elif isinstance(held, ev.OutcomeArrived):
                        yield dump(_outcome(held.result))
                if event.seq == through or isinstance(event, ev.RunEnded):
                    break
            else:
                raise actors.JournalError("the runtime was closed")

    def take(self, item: object) -> Updates:
        match item:
            case TextDelta(text) | ReasoningDelta(text) if text:
                yield from self._write(type(item), text)
            case TextReset():
                yield from self.retract()
            case ev.RunStarted():
                yield from self._begin(item)
            case ev.ModelCalled(content=content):
                yield from self._reply(Message("assistant", content))
            case ev.ToolCompleted():
                yield from self._result(item.call_id, item.content, item.is_error, item.images)
            case ev.ToolDenied():
                yield from self._result(item.call_id, {"error": f"tool call denied: {item.reason}"}, True)
            case ev.MessageSent() | ev.OutcomeArrived():
                self._holds_messages = True
            case ev.MessagesDelivered():
                self._holds_messages = False
                yield Snapshot(item.seq)
            case ev.RunCompleted(guardrail=str(), output=text) | ev.RunEnded(streamed=text):
                yield from self._reply(Message("assistant", text))
                if self._holds_messages:
                    self._holds_messages = False
                    yield Snapshot(item.seq)
        if isinstance(item, ev.Event):
            self.seq = item.seq

    def close(self) -> Iterator[ui.BaseEvent]:
        """End whatever is open."""
        if self._open is TextDelta:
            yield ui.TextMessageEndEvent(message_id=self._reply_id)
        elif self._open is ReasoningDelta:
            yield ui.ReasoningMessageEndEvent(message_id=self._thought_id)
            yield ui.ReasoningEndEvent(message_id=self._thought_id)
        self._open = None

    def retract(self) -> Updates:
        """Take back text that no stored reply holds. The protocol can do that only with a snapshot."""
        yield from self.close()
        if self._unsettled:
            self._unsettled = False
            yield Snapshot(self.seq)

    @property
    def _reply_id(self) -> str:
        return f"{self._run_id}:reply{self._replies}"

    @property
    def _thought_id(self) -> str:
        return f"{self._reply_id}:reasoning"

    def _begin(self, event: ev.RunStarted) -> Updates:
        self._run_id, self._replies, self._calls = event.run_id, 0, 0
        if event.prompt.role == "assistant":
            yield from self._reply(event.prompt)
        elif outcomes := [part for part in event.prompt.content if isinstance(part, BackgroundResult)]:
            yield from map(_outcome, outcomes)
        else:
            name = (event.metadata or {}).get(PROMPT_ID) or f"{event.run_id}:prompt"
            yield _user_message(str(name), event.prompt)

    def _write(self, kind: type[TextDelta | ReasoningDelta], text: str) -> Updates:
        if self._open is not kind:
            yield from self.close()
            self._open = kind
            if kind is TextDelta:
                yield ui.TextMessageStartEvent(message_id=self._reply_id, role="assistant")
            else:
                yield ui.ReasoningStartEvent(message_id=self._thought_id)
                yield ui.ReasoningMessageStartEvent(message_id=self._thought_id)
        if kind is TextDelta:
            self._unsettled = True
            yield ui.TextMessageContentEvent(message_id=self._reply_id, delta=text)
        else:
            yield ui.ReasoningMessageContentEvent(message_id=self._thought_id, delta=text)

    def _reply(self, message: Message) -> Updates:
        yield from self.close() if message.text else self.retract()
        self._unsettled, name, calls = False, self._reply_id, []
        for call in message.tool_calls:
            self._calls += 1
            wire, arguments = call_id(self._run_id, f"c{self._calls}"), _text(call.arguments)
            calls.append(ui.ToolCall(id=wire, function=ui.FunctionCall(name=call.name, arguments=arguments)))
            yield ui.ToolCallStartEvent(tool_call_id=wire, tool_call_name=call.name, parent_message_id=name)
            yield ui.ToolCallArgsEvent(tool_call_id=wire, delta=arguments)
            yield ui.ToolCallEndEvent(tool_call_id=wire)
        if message.text or calls:
            yield ui.AssistantMessage(id=name, content=message.text or None, tool_calls=calls or None)
        self._replies += 1

    def _result(self, call: str, content: object, is_error: bool, images: Sequence[Image] = ()) -> Updates:
        wire, text = call_id(self._run_id, call), _text(content)
        name, shown = f"{wire}:result", _content(text, images)
        yield ui.ToolMessage(id=name, tool_call_id=wire, content=shown, error=text if is_error else None)
        yield ui.ToolCallResultEvent(message_id=name, tool_call_id=wire, content=shown, role="tool")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _user_message(name: str, message: Message) -> ui.UserMessage:
    images = [part for part in message.content if isinstance(part, Image)]
    return ui.UserMessage(id=name, content=_content(message.text, images))


def _outcome(result: BackgroundResult) -> ui.ActivityMessage:
    """It is not the user's message, and not the call's result either, since that was the receipt."""
    content = {
        "toolCallId": call_id(result.run_id, ""),
        "name": result.name,
        "content": result.content,
        "isError": result.is_error,
        "images": [image.url for image in result.images],
    }
    return ui.ActivityMessage(id=f"{result.run_id}:outcome", activity_type="actors.outcome", content=content)


def _content(text: str, images: Sequence[Image]) -> str | list[ui.ContentPart]:
    if not images:
        return text
    return [ui.TextPart(text=text), *(ui.ImagePart(source=_source(image.url)) for image in images)]


def _source(url: str) -> ui.DataSource | ui.UrlSource:
    head, marker, data = url.partition(";base64,")
    if marker and head.startswith("data:"):
        return ui.DataSource(mime_type=head.removeprefix("data:"), value=data)
    return ui.UrlSource(value=url)
