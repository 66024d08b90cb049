"""Reading a conversation that was kept in one of OpenAI's forms: chat completions' messages, or Responses' items."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InvalidArguments, LimitExceeded
from .excerpts import quoted
from .messages import Image, Message, Part, Reasoning, Text, ToolCall, ToolResult
from .values import Json, plain

_NO_RESULT = "The conversation holds no result for this tool call. It may or may not have run."
# The provider's own searches and sums change nothing outside it, and the reply after them says what came of them.
_PROVIDERS_WORK = frozenset(
    {"web_search_call", "file_search_call", "code_interpreter_call", "mcp_list_tools"}
)


def from_openai(messages: Iterable[Any]) -> list[Message]:
    """Chat-completions messages or Responses items, as dicts or as the SDK's objects, in our form.

    The items of one reply become one message, and the results after it another, in the order of the
    calls. A call with no result gets an error result that says so, unless its message is the last:
    `from_openai([reply])[0].tool_calls` is ready for `runtime.call_tools`. A result whose call was trimmed
    away becomes a note. Thinking is kept as text, which is never sent to a model. The items of the
    provider's own searches and code interpreter are left out.

    Raises `InvalidArguments`, naming the message's index, for what has no counterpart here.
    """
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidArguments(f"from_openai takes a list of messages, not a {type(messages).__name__}")
    conversation = _Conversation()
    for index, message in enumerate(messages):
        try:
            conversation.add(message)
        except (InvalidArguments, LimitExceeded) as error:
            raise InvalidArguments(f"messages[{index}]: {error}") from None
    return conversation.finished()


class _Conversation:
    def __init__(self) -> None:
        self._messages: list[Message] = []
        #: The reply that is being read, and for each of its calls the result, once that has come.
        self._reply: list[Part] | None = None
        self._calls: list[ToolCall] = []
        self._results: dict[int, ToolResult] = {}
        self._ids: set[str] = set()

    def add(self, item: object) -> None:
        kind = _string(item, "role" if _get(item, "role") or not _get(item, "type") else "type")
        match kind:
            case "system" | "developer" | "user":
                self._say(Message("user" if kind == "user" else "system", _content(item)))
            case "assistant":
                # A message of chat completions is a whole reply. An item of Responses is a piece of one.
                if _get(item, "type") != "message":
                    self._end_reply()
                self._extend_reply(_assistants_parts(item))
            case "reasoning":
                self._extend_reply([_thinking(item)])
            case "function_call":
                self._extend_reply([_call(item, _string(item, "call_id", ""))])
            case "tool" | "function":
                self._answer(_answered_id(item), _string(item, "name", ""), _content(item))
            case "function_call_output":
                self._answer(
                    _string(item, "call_id", ""), _string(item, "name", ""), _content(item, "output")
                )
            case _ if kind not in _PROVIDERS_WORK:
                raise InvalidArguments(f"the role or type {quoted(kind)} is not supported")

    def finished(self) -> list[Message]:
        if not self._results:
            self._calls = []
        self._end_reply()
        return self._messages

    def _say(self, message: Message) -> None:
        self._end_reply()
        self._messages.append(message)

    def _extend_reply(self, parts: list[Part]) -> None:
        if self._results:
            self._end_reply()
        if self._reply is None:
            self._reply = []
        self._reply += [part for part in parts if part not in (Text(""), Reasoning(""))]
        calls = [part for part in parts if isinstance(part, ToolCall)]
        self._calls += calls
        self._ids.update(call.id for call in calls)

    def _end_reply(self) -> None:
        if self._reply is not None:
            self._messages.append(Message("assistant", self._reply))
        results: list[Part] = [
            self._results.get(position) or ToolResult(_NO_RESULT, is_error=True, id=call.id, name=call.name)
            for position, call in enumerate(self._calls)
        ]
        if results:
            self._messages.append(Message("user", results))
        self._reply, self._calls, self._results = None, [], {}

    def _answer(self, call_id: str, name: str, content: list[Part]) -> None:
        text, images = Message("user", content).text, [part for part in content if isinstance(part, Image)]
        open_calls = [(n, call) for n, call in enumerate(self._calls) if n not in self._results]
        # Ids may be empty or repeated, so a result goes to the first such call that has none yet.
        matches = [(n, call) for n, call in open_calls if call.id == call_id]
        if not call_id and not matches:
            named = [(n, call) for n, call in open_calls if name in ("", call.name)]
            matches = named if len(named) == 1 else []
        if matches:
            position, call = matches[0]
            self._results[position] = ToolResult(text, id=call.id, name=call.name, images=tuple(images))
        elif open_calls or (call_id and call_id in self._ids):
            raise InvalidArguments(
                f"the result for {quoted(call_id)} answers no open call of the message before it"
            )
        else:
            note = Text(f"The result of an earlier call to {name or 'a tool'}: {text}")
            self._say(Message("user", [note, *images]))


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


def _answered_id(message: object) -> str:
    ids = _list(message, "tool_call_ids")
    if len(ids) > 1:
        raise InvalidArguments("one result cannot answer several calls")
    return _string(message, "tool_call_id", ids[0] if ids else "")


def _assistants_parts(message: object) -> list[Part]:
    calls = [_call(_get(call, "function"), _string(call, "id", "")) for call in _list(message, "tool_calls")]
    if not calls and (legacy := _get(message, "function_call")):
        calls = [_call(legacy, "")]
    thinking = _text_of(_get(message, "reasoning_content") or _get(message, "reasoning"))
    return [Reasoning(thinking), *_content(message), Text(_string(message, "refusal", "")), *calls]


def _content(message: object, key: str = "content") -> list[Part]:
    if isinstance(content := _get(message, key), str):
        return [Text(content)]
    return [_part(part) for part in _list(message, key)]


def _part(part: object) -> Part:
    if isinstance(part, str):
        return Text(part)
    match kind := _string(part, "type"):
        case "text" | "input_text" | "output_text":
            return Text(_string(part, "text"))
        case "refusal":
            return Text(_string(part, "refusal"))
        case "image_url" | "input_image" if image := _get(part, "image_url"):
            return Image(image if isinstance(image, str) else _string(image, "url"))
        case "image_url" | "input_image":
            raise InvalidArguments("an image needs its `image_url`: a `file_id` means nothing elsewhere")
        case "thinking" | "reasoning" | "redacted_thinking":
            return _thinking(part)
    raise InvalidArguments(f"a content part of type {quoted(kind)} is not supported")


def _thinking(part: object) -> Reasoning:
    """A signature holds only in the conversation that it was made for, so just the text is kept."""
    texts = (_text_of(_get(part, key)) for key in ("thinking", "reasoning", "text", "content", "summary"))
    return Reasoning(next(filter(None, texts), ""))


def _text_of(thinking: object) -> str:
    if isinstance(thinking, list | tuple):
        return "\n".join(filter(None, (_string(piece, "text", "") for piece in thinking)))
    return thinking if isinstance(thinking, str) else ""


def _call(function: object, call_id: str) -> ToolCall:
    if function is None:
        raise InvalidArguments("a tool call has no `function`")
    return ToolCall(_string(function, "name"), _arguments(_get(function, "arguments")), call_id)


def _arguments(given: object) -> Json:
    """An object, or the model's raw text where that is not one: the gate tells the model so."""
    if not isinstance(given, str):
        return {} if given is None else plain(given)
    try:
        parsed = plain(json.loads(given.strip() or "{}"))
    except (ValueError, RecursionError, LimitExceeded):
        return given
    return parsed if isinstance(parsed, dict) else given
