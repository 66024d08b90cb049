"""A request, put in the shape that every provider accepts.

User and assistant take turns, the user first and last. No turn is empty. Each call has a valid name, an
object for its arguments, an id of its own, and a result with that id at the start of the next turn. The
same history always gives the same turns, and a longer one keeps their ids, so prompt caches hold.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from .._core.data.append_only import Mapped
from .._core.data.errors import LimitExceeded
from .._core.data.frozen import changed
from .._core.data.messages import Image, Message, Part, Reasoning, Text, ToolCall, ToolResult, lone_text
from .._core.data.values import Json, JsonObject, as_text, decode, encode, plain
from .._core.fold.history import as_sent
from .._define.model import MessageCopies, Request, ToolSpec
from .._pacing import Pace
from ._adjustments import tool_digest
from ._encoding import sendable, sized
from ._tool_schemas import portable, worded
from ._walks import Survey, walked

Take = Callable[[Message], object]

CACHED_TOOLS = 1_024

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_IMAGE = re.compile(r"https?://|data:image/(png|jpeg|gif|webp);base64,")
_PART_BYTES = 500
_NO_RESULT = ToolResult("The result of this call is not available.", is_error=True)


def originals(request: Request) -> Sequence[Message]:
    """The request's messages, which the caller must not change."""
    messages = request.messages
    if isinstance(messages, MessageCopies) and messages.are_unread:
        messages = messages.originals
    return Mapped(messages, as_sent)


async def heading(request: Request, tools_sent_as_text: Collection[str] = ()) -> Request:
    """All of `request` but its messages. The system messages and the output schema join the instructions."""
    survey = await walked(request.messages, Survey())
    texts, tools, pace = [request.instructions, *survey.system_texts], [], Pace()
    if request.output_schema is not None:
        schema = as_text(request.output_schema)
        texts.append(f"Give your final answer as JSON alone, with no code fence. Its JSON Schema: {schema}")
    for tool in request.tools:
        await pace.step()
        sent = worded(tool) if tools_sent_as_text and tool_digest(tool) in tools_sent_as_text else tool
        tools.append(_sendable_tool(sent.name, sent.description, encode(sent.parameters)))
    instructions = "\n\n".join(text for text in texts if text.strip())
    return changed(request, instructions=instructions, messages=(), tools=tools)


@functools.lru_cache(CACHED_TOOLS)
def _sendable_tool(name: str, description: str, parameters: bytes) -> ToolSpec:
    """Each request has its own copies of the tools, so one is known by its JSON. The result must not be changed."""
    return portable(ToolSpec(wire_name(name), description, decode(parameters)))


class Turns:
    """Makes messages into the turns that the module describes. None is kept, so a long history leaves no garbage."""

    def __init__(self, provider: str, valid_id: re.Pattern[str]) -> None:
        self._mender = _Mender(provider, valid_id)
        #: The pieces of the turn that has not ended yet. They all have one role, and none is empty.
        self._open: list[Message] = []

    async def add(self, messages: Iterable[Message], take: Take) -> None:
        """Pass `take` each turn that these messages bring to an end."""
        self._open = await _joined(self._open, self._mender.pieces(messages), take)

    async def end(self, take: Take) -> None:
        """Pass `take` the turns that are left if no message follows. This changes nothing, so more still can."""
        last = _turn(await _joined(self._open.copy(), _answers(self._mender.open_calls, []), take))
        await sized(_size(last.content), take, last)
        if last.role == "assistant":
            take(Message("user", "Continue."))


async def _joined(begun: list[Message], pieces: Iterable[Message], take: Take) -> list[Message]:
    """Pass `take` each turn that ends, and give the pieces of the one that is then open."""
    pace = Pace()
    for piece in pieces:
        await pace.step()
        if not piece.content:
            continue
        if piece.role != (begun[0].role if begun else "user"):
            turn, begun = _turn(begun), []
            await sized(_size(turn.content), take, turn)
        begun.append(piece)
    return begun


def _turn(pieces: list[Message]) -> Message:
    if len(pieces) == 1:
        return pieces[0]
    if not pieces:  # Only the first turn can be empty.
        return Message("user", "Begin.")
    return Message(pieces[0].role, [part for piece in pieces for part in piece.content])


def wire_name(name: str) -> str:
    """A tool's name as providers allow it. Different names stay different."""
    if _NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:6]
    return f"{re.sub('[^a-zA-Z0-9_-]', '_', name)[:57]}_{digest}"


class _Mender:
    """Gives each call a valid form and a result, and leaves out the parts that a provider would refuse."""

    def __init__(self, provider: str, valid_id: re.Pattern[str]) -> None:
        self._provider = provider
        self._valid_id = valid_id
        self._ids: set[str] = set()
        #: The calls of the latest message, whose results should be in the next.
        self.open_calls: list[ToolCall] = []

    def pieces(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Who says what, in order. A piece is one result or the rest of one message, and may be empty."""
        for message in messages:
            role, calls = message.role, self.open_calls
            if role not in ("user", "assistant"):
                yield Message("user", ())
            elif not calls and (text := lone_text(message)) and not text.isspace():
                yield message  # Most messages are like this, and need no mending.
            elif role == "user":
                yield from _answers(calls, message.tool_results)
                said = [_shown(part) for part in as_sent(message).content if isinstance(part, (Text, Image))]
                yield Message(role, [part for part in said if not _blank(part)])
                self.open_calls = []
            else:
                yield from _answers(calls, [])
                parts = list(self._spoken(as_sent(message).content))
                # Reasoning that led to nothing is refused.
                while parts and isinstance(parts[-1], Reasoning):
                    parts.pop()
                yield Message(role, parts)
                self.open_calls = [part for part in parts if isinstance(part, ToolCall)]

    def _spoken(self, parts: Sequence[Part]) -> Iterator[Part]:
        for part in parts:
            if isinstance(part, ToolCall):
                yield ToolCall(wire_name(part.name), _arguments(part.arguments), self._id(part.id))
            elif isinstance(part, Reasoning):
                if part.provider == self._provider:
                    yield part
            elif isinstance(part, Text) and not _blank(part):
                yield part

    def _id(self, given: str) -> str:
        number = len(self._ids)
        while given in self._ids or not self._valid_id.fullmatch(given):
            number += 1
            given = f"call{number:05}"  # Nine letters and digits: the one form that Mistral takes.
        self._ids.add(given)
        return given


def _answers(calls: list[ToolCall], results: list[ToolResult]) -> Iterator[Message]:
    """Close the open calls. A history that was trimmed or imported may lack either half of a pair."""
    for call, result in itertools.zip_longest(calls, results):
        if call is not None:
            yield Message("user", [_result(call, result or _NO_RESULT)])
        else:
            text = Text(f"The result of an earlier call to {result.name or 'a tool'}: {result.text}")
            yield Message("user", [text, *map(_shown, result.images)])


def _size(parts: Iterable[Part]) -> int:
    """Roughly how much work some parts are to encode, in bytes of text."""
    size = 0
    for part in parts:
        size += _PART_BYTES
        if isinstance(part, Text):
            size += len(part.text)
        elif isinstance(part, ToolResult):
            size += len(part.text) + _size(part.images)
        elif isinstance(part, Image):
            size += len(part.url)
    return size


def _blank(part: Part) -> bool:
    return isinstance(part, Text) and (not part.text or part.text.isspace())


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
