"""OpenAI's chat completions, with the habits of the many servers that imitate it.

Those servers differ in where they put reasoning, and in how they number and cut up a call. Replies are therefore
read leniently. Whatever a server will want back is kept in a `Reasoning` part, and is sent only to that server.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator

import attrs

from .._core.data.messages import Image, Message, Part, Reasoning, Text, ToolCall, lone_text
from .._core.data.values import Json, JsonObject, as_text
from .._define.model import Emit, ModelError, Request
from ._adjustments import Quirk
from ._schemas import openai_format
from ._wire import Finish, Wire, joined, openai_function, openai_usage

_FINISH: dict[str, Finish] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_FAILED = frozenset({"error", "abort", "insufficient_system_resource"})
_SHORT_ID = re.compile(r"[a-zA-Z0-9]{9}")
#: What Gemini takes in place of its signature, on a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@attrs.define
class _Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = attrs.Factory(list)
    extra: Json = None

    def has_whole_arguments(self) -> bool:
        try:
            return isinstance(json.loads("".join(self.arguments)), dict)
        except ValueError:
            return False


class Chat(Wire):
    label = "openai-chat"
    path = "/chat/completions"
    valid_id = re.compile(r"[!-~]{1,40}")

    def __init__(self, provider: str, emit: Emit, rules: Collection[str]) -> None:
        super().__init__(provider, emit, rules)
        if Quirk.SHORT_IDS in rules:
            self.valid_id = _SHORT_ID
        self._last_role = ""
        self._text: list[str] = []
        self._refused = False
        self._reasoning: list[str] = []
        self._reasoning_field = ""
        self._signature: str | None = None
        self._details: list[JsonObject] = []
        self._calls: list[_Call] = []

    def opening(self, heading: Request) -> Iterator[JsonObject]:
        if heading.instructions:
            yield {"role": "system", "content": heading.instructions}

    def turn(self, message: Message) -> Iterable[JsonObject]:
        return self._by_the_rules(_sent(message)) if self.rules else _sent(message)

    def _by_the_rules(self, messages: Iterable[JsonObject]) -> Iterator[JsonObject]:
        for sent in messages:
            if Quirk.REPLY_AFTER_RESULTS in self.rules and (self._last_role, sent["role"]) == (
                "tool",
                "user",
            ):
                yield self._completed({"role": "assistant", "content": "Noted."})
            self._last_role = sent["role"]
            yield self._completed(sent) if sent["role"] == "assistant" else sent

    def _completed(self, reply: JsonObject) -> JsonObject:
        """An assistant's message, with stand-ins for what this server wants and another model did not give."""
        if Quirk.ALWAYS_REASONING in self.rules:
            reply["reasoning_content"] = reply.get("reasoning_content") or " "
        if Quirk.SIGNED_CALLS in self.rules and "tool_calls" in reply:
            reply["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        return reply

    def fields(self, heading: Request) -> JsonObject:
        output = openai_format(heading.output_schema)
        tools = [{"type": "function", "function": openai_function(one)} for one in heading.tools]
        return {
            "tools": tools or None,
            "response_format": output and {"type": "json_schema", "json_schema": output},
            "stream_options": None if Quirk.NO_STREAM_OPTIONS in self.rules else {"include_usage": True},
        }

    def read(self, event: JsonObject) -> None:
        if usage := event.get("usage"):
            self.report(openai_usage(usage, "prompt_tokens", "completion_tokens"))
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            self._read_delta(choice.get("delta") or {})
            if (reason := choice.get("finish_reason")) in _FAILED:
                raise ModelError(f"the server gave up on the reply ({reason})", retryable=True)
            if reason:
                self.finish = "refusal" if self._refused else _FINISH.get(reason, "stop")

    def parts(self) -> Iterator[Part]:
        extras = {str(at): call.extra for at, call in enumerate(self._calls) if call.extra}
        data = {"field": self._reasoning_field, "details": self._details, "extra_content": extras}
        if kept := {key: value for key, value in data.items() if value}:
            yield Reasoning(joined(self._reasoning), self._signature, self.provider, kept)
        yield Text(joined(self._text))
        for call in self._calls:
            yield ToolCall(call.name, joined(call.arguments), call.id)

    def _read_delta(self, delta: JsonObject) -> None:
        if len(delta) == 1 and type(text := delta.get("content")) is str:  # Nearly every chunk is only this.
            self.say(self._text, text)
            return
        if field := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
            self._reasoning_field = field
            self.say(self._reasoning, as_text(delta[field]), reasoning=True)
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        content = delta.get("content")
        for chunk in content if isinstance(content, list) else [{"text": content}]:
            self._read_chunk(chunk)
        self.say(self._text, delta.get("refusal"))
        self._refused |= bool(delta.get("refusal"))
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)

    def _read_chunk(self, chunk: JsonObject) -> None:
        """Mistral puts its thinking among the content, and wants it back there."""
        if thinking := chunk.get("thinking"):
            self._reasoning_field = "content"
            for piece in thinking if isinstance(thinking, list) else [{"text": thinking}]:
                self.say(self._reasoning, piece.get("text"), reasoning=True)
        self._signature = chunk.get("signature") or self._signature
        self.say(self._text, chunk.get("text"))

    def _read_detail(self, detail: JsonObject) -> None:
        """OpenRouter streams a signed block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            text = (last.get(key) or "") + (detail.get(key) or "")
            last.update({name: value for name, value in detail.items() if value}, **{key: text})
        else:
            self._details.append(detail)

    def _read_call(self, fragment: JsonObject) -> None:
        self.began = True
        function = fragment.get("function") or {}
        index, id, name = fragment.get("index"), str(fragment.get("id") or ""), function.get("name") or ""
        arguments = "" if function.get("arguments") is None else as_text(function["arguments"])
        call = self._continued(index, id, name, arguments)
        if call is None:
            self._calls.append(call := _Call(index))
        call.id = call.id or id
        # Some servers repeat the name in every chunk, and some send it in pieces.
        call.name = name if name.startswith(call.name) else call.name + name
        call.arguments.append(arguments)
        call.extra = fragment.get("extra_content") or call.extra

    def _continued(self, index: int | None, id: str, name: str, arguments: str) -> _Call | None:
        """The call that a fragment belongs to, or None if it begins one. Neither index nor id is reliable."""
        calls = [call for call in reversed(self._calls) if index is None or call.index == index]
        call = next((call for call in calls if id and call.id == id), calls[0] if calls else None)
        if call is None:
            return None
        if id and call.id and id != call.id:
            # A fresh id on a nameless piece of unfinished arguments is only noise.
            return call if arguments and not name and not call.has_whole_arguments() else None
        if name and call.name and call.has_whole_arguments():
            repeated = name == call.name and not arguments.strip() and index is not None
            return call if repeated else None
        return call


def _sent(message: Message) -> Iterable[JsonObject]:
    if text := lone_text(message):
        return [{"role": message.role, "content": text}]
    return _user(message) if message.role == "user" else [_assistant(message)]


def _user(message: Message) -> Iterator[JsonObject]:
    parts: list[Part] = []
    for result in message.tool_results:
        yield {"role": "tool", "tool_call_id": result.id, "content": result.text}
        if result.images:  # A tool message holds text alone.
            parts += [Text(f"Images from the {result.name} call {result.id}:"), *result.images]
    parts += [part for part in message.content if isinstance(part, Text | Image)]
    if any(isinstance(part, Image) for part in parts):
        yield {
            "role": "user",
            "content": [_content(part) for part in parts if isinstance(part, Text | Image)],
        }
    elif parts:
        yield {"role": "user", "content": _paragraphs(message)}


def _content(part: Text | Image) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": part.url}}


def _paragraphs(message: Message) -> str:
    return "\n\n".join(part.text for part in message.content if isinstance(part, Text))


def _assistant(message: Message) -> JsonObject:
    calls: list[JsonObject] = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": as_text(call.arguments)},
        }
        for call in message.tool_calls
    ]
    wire: JsonObject = {"role": "assistant", "content": _paragraphs(message) or None}
    thoughts = []
    for part in message.content:
        if isinstance(part, Reasoning) and part.data:
            if part.data.get("field") == "content":
                thoughts.append(_thinking(part))
            elif "field" in part.data:
                wire[part.data["field"]] = part.text
            if "details" in part.data:
                wire["reasoning_details"] = part.data["details"]
            for at, call in enumerate(calls):  # Gemini signs the call itself.
                if extra := part.data.get("extra_content", {}).get(str(at)):
                    call["extra_content"] = extra
    if thoughts:
        wire["content"] = [*thoughts, *([_content(Text(wire["content"]))] if wire["content"] else [])]
    return wire | {"tool_calls": calls} if calls else wire


def _thinking(part: Reasoning) -> JsonObject:
    chunk = {"type": "thinking", "thinking": [_content(Text(part.text))]}
    return chunk | {"signature": part.signature} if part.signature else chunk
