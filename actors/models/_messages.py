"""Anthropic's Messages API.

A reply is a list of numbered blocks, each of which is begun by one event and extended by others. Thinking is
signed, and must go back unchanged and in its place, so each block becomes one part of the reply.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import attrs

from .._core.data.messages import (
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
from .._core.data.values import JsonObject
from .._define.model import Emit, ModelError, Request
from ._schemas import anthropic_format
from ._wire import Finish, Wire, count, joined, simplest

#: The API has no default of its own. A thinking budget is added to this.
MAX_TOKENS = 8_192
#: What every Claude since the fourth generation can write. The newer ones think by default, out of the same tokens.
CLAUDE_MAX_TOKENS = 32_000

_FINISH: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


@attrs.define
class _Block:
    start: JsonObject
    text: list[str] = attrs.Factory(list)
    signature: str = ""


class Messages(Wire):
    label = "anthropic"
    path = "/v1/messages"
    valid_id = re.compile(r"[a-zA-Z0-9_-]{1,64}")

    def __init__(self, provider: str, emit: Emit, rules: Collection[str]) -> None:
        super().__init__(provider, emit, rules)
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}
        self._counts: JsonObject = {}
        #: Whether the round of calls that is under way began with thinking, or None if there is none.
        self._round_thinks: bool | None = None

    def turn(self, message: Message) -> list[JsonObject]:
        if text := lone_text(message):
            self._round_thinks = None if message.role == "user" else bool(self._round_thinks)
            return [{"role": message.role, "content": text}]
        blocks = [block for part in message.content if (block := _block(part))]
        if message.role == "user" and not message.tool_results:
            self._round_thinks = None
        elif message.role == "assistant" and self._round_thinks is None:
            self._round_thinks = any(block["type"] in ("thinking", "redacted_thinking") for block in blocks)
        return [{"role": message.role, "content": simplest(blocks)}]

    def allowed(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Budgeted thinking cannot be switched on in a round of calls that began without it."""
        if (settings.get("thinking") or {}).get("type") == "enabled" and self._round_thinks is False:
            return {**settings, "thinking": None}
        return settings

    def fields(self, heading: Request) -> JsonObject:
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in heading.tools
        ]
        output = anthropic_format(heading.output_schema)
        return {
            "system": heading.instructions or None,
            "tools": tools or None,
            "output_config": output and {"format": output},
        }

    def read(self, event: JsonObject) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self.began = True
                start = event["content_block"]
                block = self._by_index[event["index"]] = _Block(start, signature=start.get("signature") or "")
                self._blocks.append(block)
                self._extend(block, start)
            case "content_block_delta":
                self._extend(self._by_index[event["index"]], event["delta"])
            case "message_delta":
                self._count(event.get("usage"))
                if (reason := event["delta"].get("stop_reason")) == "schema_enforcement_failed":
                    raise ModelError("the reply did not fit its schema, and was withdrawn", retryable=True)
                if reason:
                    self.finish = _FINISH.get(reason, "stop")

    def parts(self) -> Iterator[Part]:
        for block in self._blocks:
            start, text = block.start, joined(block.text)
            match start["type"]:
                case "text":
                    yield Text(text)
                case "thinking":
                    yield Reasoning(text, block.signature or None, self.provider)
                case "redacted_thinking":
                    yield Reasoning(provider=self.provider, data=start)
                case "tool_use":
                    yield ToolCall(
                        start.get("name") or "", text or start.get("input") or "", start.get("id") or ""
                    )

    def _extend(self, block: _Block, delta: JsonObject) -> None:
        self.say(block.text, delta.get("text"))
        self.say(block.text, delta.get("thinking"), reasoning=True)
        if delta["type"] == "input_json_delta":
            block.text.append(delta["partial_json"])
        elif delta["type"] == "signature_delta":
            block.signature += delta["signature"]

    def _count(self, usage: JsonObject | None) -> None:
        """Each report holds running totals, and its `input_tokens` leaves out the cached ones."""
        counts = self._counts
        counts.update({name: value for name, value in (usage or {}).items() if value})
        read, written = count(counts, "cache_read_input_tokens"), count(counts, "cache_creation_input_tokens")
        sent = count(counts, "input_tokens") + read + written
        self.report(Usage(sent, count(counts, "output_tokens"), read, written))


def default_settings(name: str, settings: Mapping[str, Any], *, is_vendor: bool) -> JsonObject:
    """What is sent to the model `name` unless `settings` say otherwise."""
    least = CLAUDE_MAX_TOKENS if re.search("claude-(?![0-3])", name) else 0
    return {
        "max_tokens": max(least, MAX_TOKENS + count(settings.get("thinking"), "budget_tokens")),
        "cache_control": {"type": "ephemeral"} if is_vendor else None,  # Other servers may refuse the field.
    }


def _block(part: Part) -> JsonObject | None:
    match part:
        case Text(text):
            return {"type": "text", "text": text}
        case Image(url) if url.startswith("data:"):
            media_type, _, data = url.removeprefix("data:").partition(";base64,")
            return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
        case Image(url):
            return {"type": "image", "source": {"type": "url", "url": url}}
        case ToolCall(name, arguments, id):
            return {"type": "tool_use", "id": id, "name": name, "input": arguments}
        case ToolResult():
            text = part.text if part.text.strip() else "(no text)"
            content = [_block(Text(text)), *map(_block, part.images)] if part.images else text
            return {
                "type": "tool_result",
                "tool_use_id": part.id,
                "content": content,
                "is_error": part.is_error,
            }
        case Reasoning(text, str(signature)):
            return {"type": "thinking", "thinking": text, "signature": signature}
        case _:
            assert isinstance(part, Reasoning)
            return part.data
