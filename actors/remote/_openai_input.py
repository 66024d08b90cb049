"""Our requests and results, in the form that the OpenAI Agents API takes."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence

import attrs

from .._core.data.messages import Image, Message, Part, Text, ToolCall, ToolResult
from .._core.data.values import JsonObject
from .._define.model import Request
from .._define.remote import RemoteAction
from ..models._encoding import Items
from ..models._history import Turns, heading, wire_name
from ..models._schemas import openai_format

_RECAP = (
    "Below is the conversation so far, one JSON object for each part of a message. "
    "Its tool calls have been made already. Carry on from its end."
)


async def session_setup(
    model: str, request: Request, settings: JsonObject, tools_sent_as_text: Collection[str]
) -> JsonObject:
    """All that a session is created with, but for its input."""
    request = await heading(request, tools_sent_as_text)
    agent = {**settings.get("agent", {}), "model": model}
    if instructions := "\n\n".join(filter(None, [agent.get("instructions"), request.instructions])):
        agent["instructions"] = instructions
    functions = [{"type": "function", **attrs.asdict(tool, recurse=False)} for tool in request.tools]
    if tools := [*functions, *(agent.get("tools") or ())]:
        agent["tools"] = tools
    # This API has no lenient mode. Any other schema is told in the instructions alone.
    if (output := openai_format(request.output_schema)) and output["strict"]:
        enforced = {"type": "json_schema", "schema": output["schema"]}
        agent["text"] = {**(agent.get("text") or {}), "format": enforced}
    has_default = "agent_id" in settings or "default_environment" in agent
    return {**({} if has_default else {"environment": {"type": "none"}}), **settings, "agent": agent}


def renamed_tools(request: Request) -> dict[str, str]:
    """The tools whose names the API would refuse, by the names that it is given."""
    return {wire_name(tool.name): tool.name for tool in request.tools if wire_name(tool.name) != tool.name}


async def turn_input(messages: Iterable[Message]) -> Items:
    """The API takes only a user's messages, so all before the last prompt goes as a transcript."""
    recap, last = Items(_content([Text(_RECAP)])), Message("user", ())

    def take(turn: Message) -> None:
        nonlocal last
        recap.extend(_transcript(last))
        last = turn

    turns = Turns("openai-agents", re.compile(".+"))
    await turns.add(messages, take)
    await turns.end(take)
    recap.extend(_transcript(Message("user", tuple(last.tool_results))))
    said = Items()
    if len(recap) > 1:
        said.extend([await recap.inside({"role": "user"}, "content")])
    if prompt := _content(last.content):
        said.extend([{"role": "user", "content": prompt}])
    return said


def result_event(turn_id: str, action: RemoteAction, result: ToolResult) -> JsonObject:
    """The input event that answers `action`."""
    if action.approval is not None:
        return {
            "type": "agent.session.input.mcp_approval_request_result",
            "request_id": action.call.id,
            "response": {"type": "mcp_tool_call", "decision": "deny" if result.is_error else "approve"},
        }
    event = {"type": "agent.session.input.tool_result", "turn_id": turn_id, "call_id": action.call.id}
    if result.is_error:
        return {**event, "success": False, "error": result.text}
    output = _content([Text(result.text), *result.images]) if result.images else result.text
    return {**event, "success": True, "output": output}


def _content(parts: Sequence[Part]) -> list[JsonObject]:
    return [
        {"type": "input_text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "input_image", "image_url": part.url}
        for part in parts
        if isinstance(part, Text | Image)
    ]


def _transcript(message: Message) -> list[JsonObject]:
    parts: list[Part] = []
    for part in message.content:
        if (line := _line(part)) is not None:
            # As JSON, a tool's output cannot pass for another speaker's line.
            parts.append(Text(json.dumps({"role": message.role, **line}, ensure_ascii=False)))
        if isinstance(part, Image):
            parts.append(part)
        elif isinstance(part, ToolResult):
            parts.extend(part.images)
    return _content(parts)


def _line(part: Part) -> JsonObject | None:
    match part:
        case Text():
            return {"text": part.text}
        case ToolCall():
            return {"call": part.name, "arguments": part.arguments}
        case ToolResult():
            return {"role": "tool", "name": part.name, "error" if part.is_error else "result": part.content}
        case _:
            return None
