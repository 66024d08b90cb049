"""What the spans say, in the words of the GenAI semantic conventions."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from .. import RunState, Status, events
from ..abc import Model, RemoteLoop
from ..messages import BackgroundResult, Image, Message, Reasoning, Text, ToolCall, ToolResult, Usage

Attributes: TypeAlias = dict[str, str | float]
Part: TypeAlias = Text | Image | Reasoning | ToolCall | ToolResult | BackgroundResult

_PROVIDERS = {"OpenAI": "openai", "OpenAIAgents": "openai", "Anthropic": "anthropic"}


def of_run(state: RunState[Any]) -> Attributes:
    return {
        "gen_ai.agent.name": state.agent,
        "gen_ai.conversation.id": state.session_id,
        "actors.run.id": state.run_id,
        **({"actors.run.background": True} if state.in_background else {}),
    }


def of_work(work: ToolCall | Model | RemoteLoop) -> Attributes:
    if isinstance(work, ToolCall):
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": work.name,
            "gen_ai.tool.call.id": work.id,
            "gen_ai.tool.type": "function",
        }
    known = (_PROVIDERS[kind.__name__] for kind in type(work).__mro__ if kind.__name__ in _PROVIDERS)
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": next(known, type(work).__name__),
        "gen_ai.request.model": work.name,
    }


def of_spending(usage: Usage, cost_usd: float | None) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        **({} if cost_usd is None else {"actors.cost_usd": cost_usd}),
    }


def content_of_work(state: RunState[Any], work: ToolCall | Model | RemoteLoop) -> Attributes:
    if isinstance(work, ToolCall):
        return {"gen_ai.tool.call.arguments": _json(work.arguments)}
    return _input(state.messages)


def content_of_outcome(event: events.Event) -> Attributes:
    """Content is read from what was committed and from nowhere else, so withheld text cannot be among it."""
    if isinstance(event, events.ToolCompleted) and not event.is_error:
        return {"gen_ai.tool.call.result": ToolResult(event.content).text + " [image]" * len(event.images)}
    if isinstance(event, events.ModelCalled) and event.content:
        return _output(event.content)
    if isinstance(event, events.HistoryCompacted) and event.summary:
        return _output([Text(event.summary)])
    return {}


def error_of(event: events.ToolCompleted) -> str:
    return ToolResult(event.content).text


def content_of_run(state: RunState[Any]) -> Attributes:
    answer = _output([Text(state.output)]) if state.status is Status.COMPLETED and state.output else {}
    return _input(state.messages[:1]) | answer


def _input(messages: Iterable[Message]) -> Attributes:
    said = [
        {"role": "tool" if _is_a_tools(one) else one.role, "parts": list(map(_part, _with_images(one)))}
        for one in messages
    ]
    return {"gen_ai.input.messages": _json(said)}


def _is_a_tools(message: Message) -> bool:
    return any(isinstance(part, ToolResult | BackgroundResult) for part in message.content)


def _with_images(message: Message) -> Iterator[Part]:
    for part in message.content:
        yield part
        if isinstance(part, ToolResult | BackgroundResult):
            yield from part.images


def _output(content: Iterable[Part]) -> Attributes:
    parts = [_part(part) for part in content]
    reason = "tool_call" if any(part["type"] == "tool_call" for part in parts) else "stop"
    return {"gen_ai.output.messages": _json([{"role": "assistant", "parts": parts, "finish_reason": reason}])}


def _part(part: Part) -> dict[str, object]:
    match part:
        case Text():
            return {"type": "text", "content": part.text}
        case Reasoning():
            return {"type": "reasoning", "content": part.text}
        case ToolCall():
            return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.id, "response": part.content}
        case BackgroundResult():
            return {"type": "tool_call_response", "id": part.run_id, "response": part.content}
        case Image():  # an image may be megabytes, and its URL may be signed
            return {"type": "image"}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
