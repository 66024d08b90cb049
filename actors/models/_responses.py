"""OpenAI's Responses API, used without stored state: the journal is the only history.

A reply is a list of items, each of which comes whole once it is done, so the deltas serve only those who watch.
Since the server keeps nothing, reasoning comes encrypted, and goes back with each later request.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .._core.data.messages import Image, Message, Part, Reasoning, Text, ToolCall
from .._core.data.values import Json, JsonObject, as_text
from .._define.model import Emit, Request
from ._failures import ReportedError
from ._schemas import openai_format
from ._wire import Wire, joined, openai_function, openai_usage, simplest

#: The settings of chat completions that this API has nothing like.
CHAT_ONLY = frozenset(
    {"audio", "frequency_penalty", "logit_bias", "logprobs", "modalities", "n", "prediction"}
    | {"presence_penalty", "seed", "stop", "web_search_options"}
)


def from_chat_settings(given: Mapping[str, Any]) -> JsonObject:
    """Settings under this API's names, of which some may have had those of chat completions."""
    settings = {key: value for key, value in given.items() if key != "stream_options"}
    for key in ("max_tokens", "max_completion_tokens"):
        if key in settings:
            settings["max_output_tokens"] = settings.pop(key)
    if effort := settings.pop("reasoning_effort", None):
        settings["reasoning"] = {"effort": effort, **(settings.get("reasoning") or {})}
    if "response_format" in settings:
        output = _flat(settings.pop("response_format"), "json_schema") or {"type": "text"}
        settings["text"] = {"format": output, **(settings.get("text") or {})}
    if verbosity := settings.pop("verbosity", None):
        settings["text"] = {"verbosity": verbosity, **(settings.get("text") or {})}
    if "tool_choice" in settings:
        settings["tool_choice"] = _flat(settings["tool_choice"], "function")
    return settings


def _flat(value: Json, inner: str) -> Json:
    """Chat completions nests an object's details under the name of its type, and this API does not."""
    return {"type": inner, **value[inner]} if isinstance(value, dict) and inner in value else value


class Responses(Wire):
    label = "openai-responses"
    path = "/responses"
    history_field = "input"

    def __init__(self, provider: str, emit: Emit, rules: Collection[str]) -> None:
        super().__init__(provider, emit, rules)
        self._items: list[JsonObject] = []
        self._streamed: list[str] = []

    def turn(self, message: Message) -> Iterator[JsonObject]:
        return _user(message) if message.role == "user" else _assistant(message)

    def fields(self, heading: Request) -> JsonObject:
        # Left to itself this API makes a tool strict, and with that every optional parameter required.
        tools = [{"type": "function", "strict": False, **openai_function(tool)} for tool in heading.tools]
        output = openai_format(heading.output_schema)
        return {
            "instructions": heading.instructions or None,
            "tools": tools or None,
            "text": output and {"format": {"type": "json_schema", **output}},
            "store": False,
        }

    def read(self, event: JsonObject) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(self._streamed, event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.say([], event["delta"], reasoning=True)
            case "response.output_item.added":
                self.began = True
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["type"], event["response"])
            case "error":
                raise ReportedError(event)

    def parts(self) -> Iterator[Part]:
        for item in self._items:
            if item["type"] == "function_call":
                yield ToolCall(item.get("name") or "", item.get("arguments") or "", item.get("call_id") or "")
            elif item["type"] == "reasoning":
                yield self._reasoning(item)
            elif item["type"] == "message":
                if item.get("phase"):  # The API wants it back, and text has no place for it.
                    yield Reasoning(provider=self.provider, data={"phase": item["phase"]})
                yield Text("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]))
        if not any(item["type"] == "message" for item in self._items):
            yield Text(joined(self._streamed))  # A message that was cut short may never become an item.

    def _reasoning(self, item: JsonObject) -> Reasoning:
        text = "\n\n".join(part["text"] for part in item.get("content") or item.get("summary") or ())
        data = {"summary": [], **{key: item[key] for key in ("id", "summary", "content") if item.get(key)}}
        return Reasoning(text, item.get("encrypted_content") or None, self.provider, data)

    def _end(self, kind: str, response: JsonObject) -> None:
        self.report(openai_usage(response.get("usage"), "input_tokens", "output_tokens"))
        if kind == "response.failed":
            raise ReportedError(response.get("error"))
        self._items = max(self._items, response.get("output") or [], key=len)
        reason = (response.get("incomplete_details") or {}).get("reason")
        content = [part for item in self._items for part in item.get("content") or ()]
        if reason == "content_filter" or any(part.get("type") == "refusal" for part in content):
            self.finish = "refusal"
        else:
            self.finish = "length" if reason or kind == "response.incomplete" else "stop"


def _content(part: Text | Image) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}


def _user(message: Message) -> Iterator[JsonObject]:
    for result in message.tool_results:
        shown = [_content(Text(result.text)), *map(_content, result.images)] if result.images else result.text
        yield {"type": "function_call_output", "call_id": result.id, "output": shown}
    if content := [_content(part) for part in message.content if isinstance(part, Text | Image)]:
        yield {"type": "message", "role": "user", "content": simplest(content)}


def _assistant(message: Message) -> Iterator[JsonObject]:
    phase: JsonObject = {}
    for part in message.content:
        match part:
            case Text(text):
                yield {"type": "message", "role": "assistant", "content": text, **phase}
                phase = {}
            case ToolCall(name, arguments, id):
                yield {"type": "function_call", "call_id": id, "name": name, "arguments": as_text(arguments)}
            case Reasoning(data={"phase": label}):
                phase = {"phase": label}
            case Reasoning(signature=str(signature), data=data):
                yield {"type": "reasoning", **(data or {}), "encrypted_content": signature}
            case Reasoning(data=dict(data)) if "content" in data:  # An open model's reasoning is plain text.
                yield {"type": "reasoning", **data}
