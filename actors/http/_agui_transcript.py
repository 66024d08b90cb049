"""A run in AG-UI's terms: its messages so far, and the events that tell a client of each new item."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ag_ui import core as ui

from actors import events as ev
from actors.messages import Image, Message, ReasoningDelta, TextDelta, TextReset

#: The key of a run's metadata that holds the client's id for its prompt.
PROMPT_ID = "agui_message_id"

Events = Iterator[ui.BaseEvent]


def call_id(run_id: str, call: str) -> str:
    """A call's id on the wire. A sub-agent's calls go by the call that started it, which the client has seen."""
    root, *nested = run_id.split("~")
    return f"{root}:{nested[0] if nested else call}"


class Transcript:
    """A thread's messages, fed one run after another. Ids depend on the journal alone, so they never change."""

    def __init__(self) -> None:
        self.messages: list[ui.Message] = []
        self._run_id = ""
        self._replies = self._calls = 0
        self._held: list[tuple[str, Message]] = []
        self._open: type[TextDelta | ReasoningDelta] | None = None
        self._unsettled = False

    def recall(self, history: Sequence[ev.Event]) -> None:
        """Take in events that the client will get as a snapshot."""
        for event in history:
            list(self.take(event))

    def snapshot(self) -> ui.BaseEvent:
        return ui.MessagesSnapshotEvent(messages=list(self.messages))

    def take(self, item: object) -> Events:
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
                yield from self._result(item.call_id, item.content, item.is_error)
            case ev.ToolDenied():
                yield from self._result(item.call_id, {"error": f"tool call denied: {item.reason}"}, True)
            case ev.MessageSent():
                self._held.append((f"{item.run_id}:sent{item.seq}", item.message))
            case ev.MessagesDelivered():
                self.messages += [_user_message(*held) for held in self._held]
                self._held = []
                yield self.snapshot()
            case ev.RunCompleted(guardrail=str(), output=text) | ev.RunEnded(streamed=text):
                yield from self._reply(Message("assistant", text))

    def close(self) -> Events:
        """End whatever is open."""
        if self._open is TextDelta:
            yield ui.TextMessageEndEvent(message_id=self._reply_id)
        elif self._open is ReasoningDelta:
            yield ui.ReasoningMessageEndEvent(message_id=self._thought_id)
            yield ui.ReasoningEndEvent(message_id=self._thought_id)
        self._open = None

    def retract(self) -> Events:
        """Take back text that no stored reply holds. The protocol can do that only with a snapshot."""
        yield from self.close()
        if self._unsettled:
            self._unsettled = False
            yield self.snapshot()

    @property
    def _reply_id(self) -> str:
        return f"{self._run_id}:reply{self._replies}"

    @property
    def _thought_id(self) -> str:
        return f"{self._reply_id}:reasoning"

    def _begin(self, event: ev.RunStarted) -> Events:
        self._run_id, self._replies, self._calls, self._held = event.run_id, 0, 0, []
        if event.prompt.role == "assistant":
            yield from self._reply(event.prompt)
        else:
            name = (event.metadata or {}).get(PROMPT_ID) or f"{event.run_id}:prompt"
            self.messages.append(_user_message(str(name), event.prompt))

    def _write(self, kind: type[TextDelta | ReasoningDelta], text: str) -> Events:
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

    def _reply(self, message: Message) -> Events:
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
            self.messages.append(
                ui.AssistantMessage(id=name, content=message.text or None, tool_calls=calls or None)
            )
        self._replies += 1

    def _result(self, call: str, content: object, is_error: bool) -> Events:
        wire, text = call_id(self._run_id, call), _text(content)
        name = f"{wire}:result"
        self.messages.append(
            ui.ToolMessage(id=name, tool_call_id=wire, content=text, error=text if is_error else None)
        )
        yield ui.ToolCallResultEvent(message_id=name, tool_call_id=wire, content=text, role="tool")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _user_message(name: str, message: Message) -> ui.UserMessage:
    images = [ui.ImagePart(source=_source(part.url)) for part in message.content if isinstance(part, Image)]
    return ui.UserMessage(
        id=name, content=[ui.TextPart(text=message.text), *images] if images else message.text
    )


def _source(url: str) -> ui.DataSource | ui.UrlSource:
    head, marker, data = url.partition(";base64,")
    if marker and head.startswith("data:"):
        return ui.DataSource(mime_type=head.removeprefix("data:"), value=data)
    return ui.UrlSource(value=url)
