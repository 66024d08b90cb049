"""A request, put in the shape that every provider accepts.

User and assistant take turns, the user first and last. No turn is empty. Each call has a valid name, an
object for its arguments, an id of its own, and a result with that id at the start of the next turn. The
same history always gives the same turns, and a longer one keeps their ids, so prompt caches hold.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence

from .._core.data.errors import LimitExceeded
from .._core.data.frozen import changed
from .._core.data.messages import Image, Message, Part, Reasoning, Text, ToolCall, ToolResult
from .._core.data.values import Json, JsonObject, as_text, plain
from .._define.model import Request, ToolSpec

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_IMAGE = re.compile(r"https?://|data:image/(png|jpeg|gif|webp);base64,")
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_NOT_AT_THE_ROOT = ("anyOf", "oneOf", "allOf", "not", "enum")
_NO_RESULT = ToolResult("The result of this call is not available.", is_error=True)


def prepared(request: Request, provider: str, valid_id: re.Pattern[str]) -> Request:
    """`request` as the module describes it. System messages and the output schema join the instructions."""
    system = [
        request.instructions,
        *(message.text for message in request.messages if message.role == "system"),
    ]
    if request.output_schema is not None:
        schema = as_text(request.output_schema)
        system.append(f"Give your final answer as JSON alone, with no code fence. Its JSON Schema: {schema}")
    turns = _Turns(provider, valid_id)
    for message in request.messages:
        turns.add(message)
    return changed(
        request,
        instructions="\n\n".join(text for text in system if text.strip()),
        messages=turns.finished(),
        tools=[_tool(tool) for tool in request.tools],
    )


def wire_name(name: str) -> str:
    """A tool's name as providers allow it. Different names stay different."""
    if _NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:6]
    return f"{re.sub('[^a-zA-Z0-9_-]', '_', name)[:57]}_{digest}"


def sendable(value: Json) -> Json:
    """`value` with U+FFFD for each NUL, which some servers refuse, and each surrogate, which UTF-8 does."""
    if isinstance(value, str):
        return value if value.isascii() and "\0" not in value else _UNSENDABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        clean = {sendable(key): sendable(item) for key, item in value.items()}
        if value.get("type") == "thinking" and isinstance(signed := value.get("thinking"), str):
            clean["thinking"] = "\0".join(sendable(signed.split("\0")))  # A change would break the signature.
        return clean
    if isinstance(value, list | tuple):
        return [sendable(item) for item in value]
    return value


class _Turns:
    def __init__(self, provider: str, valid_id: re.Pattern[str]) -> None:
        self._provider = provider
        self._valid_id = valid_id
        self._ids: set[str] = set()
        self._open: list[ToolCall] = []
        self._turns: list[tuple[str, list[Part]]] = []

    def add(self, message: Message) -> None:
        if message.role == "user":
            self._answer(message.tool_results)
            self._append("user", [_shown(part) for part in message.content if isinstance(part, Text | Image)])
        elif message.role == "assistant":
            self._answer([])
            parts = list(self._spoken(message.content))
            # Reasoning that led to nothing is refused.
            while parts and isinstance(parts[-1], Reasoning):
                parts.pop()
            self._append("assistant", parts)
            self._open = [part for part in parts if isinstance(part, ToolCall)]

    def finished(self) -> list[Message]:
        self._answer([])
        turns = [Message("user" if role == "user" else "assistant", parts) for role, parts in self._turns]
        if not turns or turns[0].role != "user":
            turns.insert(0, Message("user", "Begin."))
        if turns[-1].role != "user":
            turns.append(Message("user", "Continue."))
        return turns

    def _append(self, role: str, parts: list[Part]) -> None:
        parts = [part for part in parts if not _blank(part)]
        if self._turns and self._turns[-1][0] == role:
            self._turns[-1][1].extend(parts)
        elif parts:
            self._turns.append((role, parts))

    def _spoken(self, parts: Sequence[Part]) -> Iterator[Part]:
        for part in parts:
            if isinstance(part, ToolCall):
                yield ToolCall(wire_name(part.name), _arguments(part.arguments), self._id(part.id))
            elif isinstance(part, Reasoning):
                if part.provider == self._provider:
                    yield part
            elif isinstance(part, Text) and not _blank(part):
                yield part

    def _answer(self, results: list[ToolResult]) -> None:
        """Close the open calls. A history that was trimmed or imported may lack either half of a pair."""
        calls, self._open = self._open, []
        paired = zip(calls, itertools.chain(results, itertools.repeat(_NO_RESULT)), strict=False)
        self._append("user", [_result(call, result) for call, result in paired])
        for stray in results[len(calls) :]:
            text = Text(f"The result of an earlier call to {stray.name or 'a tool'}: {stray.text}")
            self._append("user", [text, *map(_shown, stray.images)])

    def _id(self, given: str) -> str:
        number = len(self._ids)
        while given in self._ids or not self._valid_id.fullmatch(given):
            number += 1
            given = f"call{number:05}"  # Nine letters and digits: the one form that Mistral takes.
        self._ids.add(given)
        return given


def _blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()


def _shown(part: Text | Image) -> Text | Image:
    if isinstance(part, Image) and not _IMAGE.match(part.url):
        return Text("[An image was left out: only PNG, JPEG, GIF and WebP can be shown.]")
    return part


def _result(call: ToolCall, result: ToolResult) -> ToolResult:
    shown = [_shown(image) for image in result.images]
    text = "\n".join([result.text, *(part.text for part in shown if isinstance(part, Text))])
    images = tuple(part for part in shown if isinstance(part, Image))
    return ToolResult(text, result.is_error, id=call.id, name=call.name, images=images)


def _arguments(arguments: Json) -> JsonObject:
    if isinstance(arguments, dict):
        return dict(sendable(arguments))
    text = as_text(arguments)
    try:
        parsed = json.loads(text.strip() or "{}")
        plain(parsed)
    except (ValueError, RecursionError, LimitExceeded):
        parsed = None
    return _arguments(parsed) if isinstance(parsed, dict) else {"invalid_arguments": text}


def _tool(tool: ToolSpec) -> ToolSpec:
    """Providers want a plain object at the root. Other rules go as words: the runtime enforces them."""
    schema = {"properties": {}, **tool.parameters, "type": "object"}
    rules = {key: schema.pop(key) for key in _NOT_AT_THE_ROOT if key in schema}
    note = f"\n\nThe arguments must also fit this JSON Schema: {as_text(rules)}" if rules else ""
    return ToolSpec(wire_name(tool.name), tool.description + note, schema)
