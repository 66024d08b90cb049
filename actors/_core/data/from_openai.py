"""Reading a conversation that was kept in the form of OpenAI's chat completions."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InvalidArguments, LimitExceeded
from .messages import Image, Message, Part, Text, ToolCall, ToolResult
from .values import Json, plain

_NO_RESULT = "The conversation holds no result for this tool call. It may or may not have run."


def from_openai(messages: Iterable[Any]) -> list[Message]:
    """Chat-completions messages, as dicts or as the SDK's objects, in our form.

    The `tool` messages after an assistant message become one message of results, in the order of the
    calls. A call with no result gets an error result that says so, unless its message is the last:
    `from_openai([reply])[0].tool_calls` is ready for `runtime.call_tools`.

    Raises `InvalidArguments`, naming the message's index, for what has no counterpart here.
    """
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidArguments(f"from_openai takes a list of messages, not a {type(messages).__name__}")
    converted: list[Message] = []
    calls: list[ToolCall] = []
    results: dict[int, ToolResult] = {}
    for index, message in enumerate(messages):
        try:
            if _get(message, "role") == "tool":
                _add_result(message, calls, results)
                continue
            if calls:
                converted.append(_results_message(calls, results))
            converted.append(_message(message))
            calls, results = converted[-1].tool_calls, {}
        except (InvalidArguments, LimitExceeded) as error:
            raise InvalidArguments(f"messages[{index}]: {error}") from None
    if results:
        converted.append(_results_message(calls, results))
    return converted


def _get(item: object, key: str) -> Any:
    return item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)


def _string(item: object, key: str, default: str | None = None) -> str:
    value = _get(item, key)
    value = default if value is None else value
    if not isinstance(value, str):
        raise InvalidArguments(f"`{key}` must be a string")
    return value


def _list(item: object, key: str) -> list[Any]:
    value = _get(item, key)
    if not isinstance(value, list | tuple | None):
        raise InvalidArguments(f"`{key}` cannot be a {type(value).__name__}")
    return list(value or ())


def _message(message: object) -> Message:
    role = _string(message, "role")
    if role in ("system", "developer"):
        return Message("system", _content(message))
    if role == "user":
        return Message("user", _content(message))
    if role != "assistant":
        raise InvalidArguments(f"unknown role {role[:40]!r}")
    if _get(message, "function_call"):
        raise InvalidArguments("`function_call` is not supported: use `tool_calls`")
    parts = [*_content(message), Text(_string(message, "refusal", ""))]
    calls = [_call(call) for call in _list(message, "tool_calls")]
    return Message("assistant", [part for part in parts if part != Text("")] + calls)


def _content(message: object) -> list[Part]:
    if isinstance(content := _get(message, "content"), str):
        return [Text(content)]
    return [_part(part) for part in _list(message, "content")]


def _part(part: object) -> Part:
    kind = _string(part, "type")
    if kind in ("text", "refusal"):
        return Text(_string(part, kind))
    if kind == "image_url":
        image = _get(part, "image_url")
        return Image(image if isinstance(image, str) else _string(image, "url"))
    raise InvalidArguments(f"a content part of type {kind[:40]!r} is not supported")


def _call(call: object) -> ToolCall:
    function = _get(call, "function")
    if function is None:
        raise InvalidArguments("a tool call has no `function`")
    return ToolCall(
        _string(function, "name"), _arguments(_get(function, "arguments")), _string(call, "id", "")
    )


def _arguments(given: object) -> Json:
    """An object, or the model's raw text where that is not one: the gate tells the model so."""
    if not isinstance(given, str):
        return {} if given is None else plain(given)
    try:
        parsed = plain(json.loads(given.strip() or "{}"))
    except (ValueError, RecursionError, LimitExceeded):
        return given
    return parsed if isinstance(parsed, dict) else given


def _add_result(message: object, calls: list[ToolCall], results: dict[int, ToolResult]) -> None:
    call_id = _string(message, "tool_call_id", "")
    # Ids may be empty or repeated, so a result goes to the first such call that has none yet.
    position = next((n for n, call in enumerate(calls) if call.id == call_id and n not in results), None)
    if position is None:
        raise InvalidArguments(
            f"the result for {call_id[:80]!r} answers no open call of the message before it"
        )
    body = Message("user", _content(message))
    images = tuple(part for part in body.content if isinstance(part, Image))
    results[position] = ToolResult(body.text, id=call_id, name=calls[position].name, images=images)


def _results_message(calls: list[ToolCall], results: dict[int, ToolResult]) -> Message:
    parts: list[Part] = [
        results.get(position) or ToolResult(_NO_RESULT, is_error=True, id=call.id, name=call.name)
        for position, call in enumerate(calls)
    ]
    return Message("user", parts)
