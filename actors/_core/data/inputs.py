"""Making what callers, models and tools hand us safe to store: plain JSON, within the limits."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from ..data.log_names import RESERVED
from .errors import InvalidArguments, LimitExceeded
from .limits import MAX_NAME, MAX_REMARK, Limits
from .messages import NO_USAGE, Image, Message, Part, Reasoning, Text, ToolCall, ToolResult, Usage
from .values import Json, JsonObject, as_text, bounded, encode, plain

_NO_RESULT = {"error": "No result of this call was recorded. It may have taken effect."}


def label(value: object, what: str) -> str:
    """A short text that is stored in an index, such as an owner."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or not value.isprintable():
        raise InvalidArguments(f"{what} must be 1 to {MAX_NAME} printable characters, not {value!r:.80}")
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


def argument(value: object, what: str, limits: Limits) -> Json:
    """An edit, an answer, a request or metadata."""
    return bounded(value, what, size=limits.argument_bytes, depth=limits.json_depth)


def arguments_of(raw: Json, limits: Limits) -> JsonObject:
    """A call's arguments as an object. The error tells a model what to correct."""
    if isinstance(raw, str):
        if len(raw) > limits.argument_bytes:
            raise LimitExceeded(f"{len(raw):,} bytes is over the limit of {limits.argument_bytes:,}")
        try:
            raw = json.loads(raw) if raw.strip() else {}
        except RecursionError:
            raise LimitExceeded("they are nested too deeply (Limits.json_depth)") from None
        except ValueError as error:
            raise InvalidArguments(f"they are not valid JSON ({error}): {raw:.200}") from None
    if not isinstance(raw, dict):
        raise InvalidArguments(f"they must be one JSON object, not {raw!r:.200}")
    parsed: JsonObject = argument(raw, "arguments", limits)
    return parsed


def tool_call(call: ToolCall, limits: Limits) -> ToolCall:
    """A call as it is stored: its arguments are an object, or text that the gate will reject."""
    raw = {} if call.arguments is None else call.arguments
    try:
        arguments: Json = arguments_of(raw, limits)
    except LimitExceeded as error:
        arguments = f"<dropped: {error}>"
    except InvalidArguments as error:
        try:
            arguments = as_text(argument(raw, "arguments", limits))
        except (InvalidArguments, LimitExceeded):
            arguments = f"<dropped: {error}>"
    return ToolCall(str(call.name or "")[:MAX_NAME], arguments, str(call.id or "")[:MAX_REMARK])


def parts(content: Iterable[object], what: str, limits: Limits) -> tuple[Part, ...]:
    """The parts of a message, checked and copied."""
    kept: list[Part] = []
    size = 0
    for part in content:
        match part:
            case ToolCall():
                kept.append(tool_call(part, limits))
            case Text() if isinstance(part.text, str):
                kept.append(Text(part.text))
                size += len(part.text)
            case Image(str(url)):
                kept.append(Image(url))
                size += len(url)
            case Reasoning(str(text), str() | None, str() | None, dict() | None):
                kept.append(
                    Reasoning(text, part.signature, part.provider, plain(part.data, limits.json_depth))
                )
                size += len(text)
            case ToolResult(said, bool(is_error), str(call_id), str(wire_id), str(tool)):
                images = tuple(one for one in parts(part.images, what, limits) if isinstance(one, Image))
                kept.append(ToolResult(result(said, limits), is_error, call_id, wire_id, tool, images))
            case _:
                raise InvalidArguments(f"{what} holds {part!r:.80}, which is not a part of a message")
    if size > limits.message_bytes:
        raise LimitExceeded(f"{what} is over the limit of {limits.message_bytes:,} (Limits.message_bytes)")
    return tuple(kept)


def reply(content: Sequence[object], limits: Limits) -> tuple[Part, ...]:
    """A model's reply. Calls past the limit each get an error result, unless they are beyond all reason."""
    if len(content) > (most := 2 * limits.calls_per_step + 64):
        raise LimitExceeded(f"the model's reply has more than {most} parts (Limits.calls_per_step)")
    return parts([part for part in content if not isinstance(part, ToolResult)], "the model's reply", limits)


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
    if type(value) is str and len(value) <= limits.message_bytes:
        return Message("user", value)
    items = value.content if isinstance(value, Message) and value.role == "user" else value
    items = items if isinstance(items, list | tuple) else [items]
    if not items or not all(isinstance(item, str | Text | Image) for item in items):
        raise InvalidArguments(
            f"a prompt is text, a list of text and images, or a user's Message, not {value!r:.80}"
        )
    return Message(
        "user", parts((Text(one) if isinstance(one, str) else one for one in items), "the prompt", limits)
    )


def history(messages: Sequence[object], limits: Limits) -> tuple[Message, ...]:
    """A conversation that any provider accepts: a call with no result gets one that says so."""
    kept: list[Message] = []
    open_calls: list[ToolCall] = []
    for index, message in enumerate(messages):
        if not isinstance(message, Message) or message.role not in ("system", "user", "assistant"):
            raise InvalidArguments(f"history[{index}] is not a Message: see actors.messages.from_openai")
        if (count := len(message.tool_results)) and count != len(open_calls):
            raise InvalidArguments(f"history[{index}] has {count} results for {len(open_calls)} calls")
        if open_calls and not count:
            kept.append(_unanswered(open_calls))
        kept.append(Message(message.role, parts(message.content, f"history[{index}]", limits)))
        open_calls = kept[-1].tool_calls
    if open_calls:
        kept.append(_unanswered(open_calls))
    bounded(kept, "the history", size=limits.message_bytes, depth=limits.json_depth + 8)
    return tuple(kept)


def _unanswered(calls: list[ToolCall]) -> Message:
    return Message("user", [ToolResult(dict(_NO_RESULT), True, id=call.id, name=call.name) for call in calls])


def result(value: object, limits: Limits) -> Json:
    """A result's plain form. One that is too large is cut, with a note that the model can see."""
    form = plain(value, limits.json_depth)
    if type(form) is str and len(form) * 6 < limits.result_bytes:
        return form
    if (size := len(encode(form))) <= limits.result_bytes:
        return form
    note = f"\n[The result was cut here: it had {size:,} bytes, and the limit is {limits.result_bytes:,}.]"
    text = as_text(form)[: limits.result_bytes]
    while text and (found := len(encode(text + note))) > limits.result_bytes:
        text = (
            text[: len(text) * limits.result_bytes // found - 1]
            if len(text) > found // limits.result_bytes
            else ""
        )
    return text + note
