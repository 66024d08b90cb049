"""Making what callers, models and tools hand us safe to store: plain JSON, within the limits.

Whatever enters a log stays there, and is folded again by every process that reads it. So each value is checked and
copied on its way in, and its giver cannot change it afterwards. A caller's bad value raises an error that names it.
A model's bad arguments do not: they are kept as text, for the gate to answer with an error result that the model
can act on.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable, Mapping, Sequence

from ..data.log_names import RESERVED
from .approvers import Approver
from .coercion import unquoted
from .errors import InvalidArguments, LimitExceeded
from .excerpts import quoted
from .limits import MAX_METADATA_KEYS, MAX_NAME, MAX_REMARK, Limits
from .messages import (
    NO_USAGE,
    BackgroundResult,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    lone_text,
)
from .results import whole_result
from .values import MOST_PER_COUNTED_BYTE, BoundedCopy, Json, JsonObject, as_text, bounded, json_size

_NO_RESULT = {"error": "No result of this call was recorded. It may have taken effect."}
# What stands around a text in a message's JSON. No part takes less.
_AROUND_TEXT = len('{"type":"text","text":""}')
_AROUND_PARTS = {role: len(f'{{"role":"{role}","content":[]}}') for role in ("system", "user", "assistant")}


def label(value: object, what: str) -> str:
    """A short text that is stored in an index, such as an owner."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or not value.isprintable():
        raise InvalidArguments(f"{what} must be 1 to {MAX_NAME} printable characters, not {quoted(value)}")
    return value


def name(value: object, what: str) -> str:
    """The name of a run, session or agent."""
    text = label(value, what)
    if RESERVED in text:
        raise InvalidArguments(f"{what} must not hold {RESERVED!r}, which marks a sub-agent's run")
    return text


def remark(value: object, what: str) -> str | None:
    """A reason, or somebody's name."""
    if value is not None and not isinstance(value, str):
        raise InvalidArguments(f"{what} must be text, not {type(value).__name__}")
    if value is not None and len(value) > MAX_REMARK:
        raise LimitExceeded(f"{what} is over the limit of {MAX_REMARK:,} characters")
    return value


def person(by: object) -> tuple[str | None, tuple[str, ...]]:
    """The name and the roles of whoever is given as `by=`."""
    return (by.name, by.roles) if isinstance(by, Approver) else (remark(by, "by="), ())


def argument_copy(value: object, what: str, limits: Limits) -> BoundedCopy:
    """The copying of an edit, an answer, a request or metadata, for a caller that can pause."""
    return BoundedCopy(value, what, size=limits.argument_bytes, depth=limits.json_depth)


def argument(value: object, what: str, limits: Limits) -> Json:
    """`argument_copy`, in one go."""
    return argument_copy(value, what, limits).finish()


def metadata_copy(value: object, limits: Limits, most_keys: int = MAX_METADATA_KEYS) -> BoundedCopy:
    """The copying of a run's metadata. Give what it makes to `metadata_of`."""
    if isinstance(value, Mapping) and len(value) > most_keys:
        raise LimitExceeded(f"metadata= has {len(value):,} keys, and the limit here is {most_keys}")
    return argument_copy(value, "metadata=", limits)


def metadata_of(form: Json) -> JsonObject | None:
    """None if it has no keys."""
    if not isinstance(form, dict | None):
        raise InvalidArguments(f"metadata= must be a dict, not {type(form).__name__}")
    return form or None


def metadata(value: object, limits: Limits) -> JsonObject | None:
    """`metadata_copy`, in one go."""
    return metadata_of(metadata_copy(value, limits).finish())


#: Arguments that cannot be stored are replaced by text that begins like this and then gives the cause.
_DROPPED = "<dropped: "


def arguments_of(raw: Json, limits: Limits) -> JsonObject:
    """A call's arguments as an object. The error tells a model what to correct."""
    if isinstance(raw, str):
        if len(raw) > limits.argument_bytes:
            raise LimitExceeded(f"{len(raw):,} bytes is over the limit of {limits.argument_bytes:,}")
        if raw.startswith(_DROPPED):
            raise InvalidArguments(f"{raw.removeprefix(_DROPPED).removesuffix('>'):.400}")
        try:
            raw = unquoted(json.loads(raw)) if raw.strip() not in ("", "null") else {}
        except RecursionError:
            raise LimitExceeded("they are nested too deeply (Limits.json_depth)") from None
        except ValueError as error:
            raise InvalidArguments(f"they are not valid JSON ({error}): {raw:.200}") from None
    if not isinstance(raw, dict):
        raise InvalidArguments(f"they must be one JSON object, not {quoted(raw)}")
    parsed: JsonObject = argument(raw, "arguments", limits)
    return parsed


def tool_call(call: ToolCall, limits: Limits) -> ToolCall:
    """A call as it is stored: its arguments are an object, or text that the gate will reject."""
    raw = {} if call.arguments is None else call.arguments
    try:
        arguments: Json = arguments_of(raw, limits)
    except LimitExceeded as error:
        arguments = f"{_DROPPED}{error}>"
    except InvalidArguments as error:
        try:
            arguments = as_text(argument(raw, "arguments", limits))
        except (InvalidArguments, LimitExceeded):
            arguments = f"{_DROPPED}{error}>"
    return ToolCall(str(call.name or "")[:MAX_NAME], arguments, str(call.id or "")[:MAX_REMARK])


class _MessageRoom:
    """What is left of `Limits.message_bytes`, as one message or a whole history is checked and copied."""

    def __init__(self, what: str, limits: Limits) -> None:
        self._what, self._limits = what, limits
        self._left = limits.message_bytes

    def take(self, size: int) -> None:
        self.expect(size)
        self._left -= size

    def take_text(self, text: str) -> None:
        self.take(_AROUND_TEXT - len('""') + json_size(text, self._left))

    def expect(self, size: int) -> None:
        if size > self._left:
            most = self._limits.message_bytes
            raise LimitExceeded(f"{self._what} is over the limit of {most:,} bytes (Limits.message_bytes)")

    def parts(self, content: Sequence[object], where: str = "") -> tuple[Part, ...]:
        self.expect(len(content) * _AROUND_TEXT)
        return tuple([self._part(part, where or self._what) for part in content])

    def _part(self, part: object, where: str) -> Part:
        match part:
            case Text(str(text)):
                self.take_text(text)
                return Text(text)
            case ToolCall():
                call = tool_call(part, self._limits)
                self._count(type="tool_call", name=call.name, arguments=call.arguments, id=call.id)
                return call
            case Image(str(url)):
                self._count(type="image", url=url)
                return Image(url)
            case Reasoning(str(text), str() | None as signature, str() | None as provider, dict() | None):
                data = self._data(part.data)
                self._count(type="reasoning", text=text, signature=signature, provider=provider, data=data)
                return Reasoning(text, signature, provider, data)
            case ToolResult(said, bool(is_error), str(call_id), str(wire_id), str(tool)):
                said, found = whole_result(said, self._limits)
                self._count(type="tool_result", content=said, call_id=call_id, id=wire_id, name=tool)
                images = [one for one in self.parts([*found, *part.images], where) if isinstance(one, Image)]
                return ToolResult(said, is_error, call_id, wire_id, tool, tuple(images))
            case BackgroundResult(str(run_id), str(tool), said, bool(is_error)):
                [result] = self.parts([ToolResult(said, is_error, run_id, "", tool, part.images)], where)
                assert isinstance(result, ToolResult)
                return BackgroundResult(run_id, tool, result.content, is_error, result.images)
        raise InvalidArguments(f"{where} holds {quoted(part)}, which is not a part of a message")

    def _data(self, data: JsonObject | None) -> Json:
        limits = self._limits
        return bounded(
            data, self._what, size=limits.message_bytes, depth=limits.json_depth, limit="message_bytes"
        )

    def _count(self, **fields: Json) -> None:
        """A field that is None is not stored. Each takes two quotes, a colon and a comma beside its name."""
        sizes = [len(key) + 4 + json_size(one, self._left) for key, one in fields.items() if one is not None]
        self.take(sum(sizes) + 2)


def batch(calls: Sequence[object], limits: Limits) -> Message:
    """A host's own calls, as the message that holds them."""
    if len(calls) > limits.calls_per_step:
        raise LimitExceeded(f"a batch may hold {limits.calls_per_step} calls at most (Limits.calls_per_step)")
    for call in calls:
        if not isinstance(call, ToolCall):
            raise InvalidArguments(f"a batch holds actors.messages.ToolCall objects, not {quoted(call)}")
    return Message("assistant", _MessageRoom("the batch", limits).parts(calls))


def reply(content: Sequence[object], limits: Limits) -> tuple[Part, ...]:
    """A model's reply. Calls past the limit each get an error result, unless they are beyond all reason."""
    if len(content) > (most := 2 * limits.calls_per_step + 64):
        raise LimitExceeded(f"the model's reply has more than {most} parts (Limits.calls_per_step)")
    said = [part for part in content if not isinstance(part, ToolResult | BackgroundResult)]
    return _MessageRoom("the model's reply", limits).parts(said)


def usage(value: object) -> Usage:
    """What a model says that it spent."""
    if value is NO_USAGE or value is None:
        return NO_USAGE
    if not isinstance(value, Usage) or not all(
        type(one) is int and 0 <= one < 2**53 for one in vars(value).values()
    ):
        raise InvalidArguments(f"a model's usage must be a Usage of whole numbers, not {value!r:.120}")
    return value


def prompt(value: object, limits: Limits) -> Message:
    """What a person wrote: text, a list of text and images, or a user's message."""
    if type(value) is str and (len(value) + _AROUND_TEXT) * MOST_PER_COUNTED_BYTE <= limits.message_bytes:
        return Message("user", value)
    room = _MessageRoom("the prompt", limits)
    items = value.content if isinstance(value, Message) and value.role == "user" else value
    items = items if isinstance(items, list | tuple) else [items]
    room.expect(len(items) * _AROUND_TEXT)
    for item in items or [value]:
        if not isinstance(item, str | Text | Image):
            raise InvalidArguments(
                f"a prompt is text, a list of text and images, or a user's Message, not {quoted(item)}"
            )
    return Message("user", room.parts([Text(one) if isinstance(one, str) else one for one in items]))


def history(messages: Iterable[object], limits: Limits) -> tuple[Message, ...]:
    """A conversation that any provider accepts: a call with no result gets one that says so."""
    room, kept, open_calls = _MessageRoom("the history", limits), list[Message](), list[ToolCall]()
    room.expect(operator.length_hint(messages) * _AROUND_TEXT)
    for index, message in enumerate(messages):
        if not isinstance(message, Message) or message.role not in ("system", "user", "assistant"):
            raise InvalidArguments(f"history[{index}] is not a Message: see actors.messages.from_openai")
        room.take(_AROUND_PARTS[message.role])
        if not open_calls and type(text := lone_text(message)) is str:
            room.take_text(text)
            kept.append(message if type(message) is Message else Message(message.role, message.content))
            continue
        copy = Message(message.role, room.parts(message.content, f"history[{index}]"))
        if (count := len(copy.tool_results)) and count != len(open_calls):
            raise InvalidArguments(f"history[{index}] has {count} results for {len(open_calls)} calls")
        if open_calls and not count:
            kept.append(_unanswered(open_calls, room))
        kept.append(copy)
        open_calls = copy.tool_calls
    if open_calls:
        kept.append(_unanswered(open_calls, room))
    return tuple(kept)


def _unanswered(calls: list[ToolCall], room: _MessageRoom) -> Message:
    return Message(
        "user", room.parts([ToolResult(_NO_RESULT, True, id=one.id, name=one.name) for one in calls])
    )
