"""The gate around the function tools of the OpenAI Agents SDK.

The SDK can pause only before it enters a tool, in `needs_approval`. So with `pause=True` that asks for the ruling,
and `on_invoke_tool` later comes to the same call and runs it. A call that must wait once it is entered is held.

`needs_approval` is not shown the model's reply, so a call that may pause is known by the run's input in its place.
Two replies to equal inputs can make equal calls, and these then meet in one run. So an outcome is stored with the id
of its reply, and a call that finds another reply's outcome gets a run of its own.
"""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Callable, Iterable
from typing import Any

import attrs
from agents import (
    FunctionTool,
    ItemHelpers,
    RunContextWrapper,
    RunState,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolOriginType,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolOutputText,
)
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.tool import get_function_tool_origin, invoke_function_tool
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic_core import to_json, to_jsonable_python

import actors

from ..messages import ToolCall
from ._call import FrameworkCall, in_any_turn
from ._gate import GATED_TWICE, BaseGate


class Gate(BaseGate[RunContextWrapper[Any]]):
    """Gates the tools that `wrap` is given. It takes the options of `BaseGate`; the context is a `RunContextWrapper`.

    Args:
        conversation: A function of the context that names the conversation, as the SDK has no name for one.
            `pause=True` needs it. Without it each call stands alone, and is not known again after a restart.
    """

    _default_name = "openai_agents"

    def __init__(
        self,
        runtime: actors.Runtime,
        *,
        conversation: Callable[[RunContextWrapper[Any]], str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(runtime, **options)
        if not callable(conversation) and (self._pause or conversation is not None):
            raise TypeError(
                "conversation= is a function of the run's context, such as lambda ctx: ctx.context['id'], "
                f"and pause=True needs it; it is {conversation!r:.80}"
            )
        self._conversation = conversation

    def wrap(self, tools: Iterable[Tool]) -> list[Tool]:
        """Gated copies of function tools, for `Agent(tools=)`. Raises `TypeError` for a tool that cannot be gated."""
        return [self._wrap(_checked(tool)) for tool in tools]

    def _wrap(self, tool: FunctionTool) -> FunctionTool:
        gated, hooks = copy.copy(tool), _Hooks(self, tool, _as_validated(tool.params_json_schema))
        gated.on_invoke_tool = hooks.invoke
        gated.needs_approval = hooks.must_wait if self._pause else False
        # The tool's timeout is for its body, and not for the wait before it.
        gated.timeout_seconds = None
        if tool.output_json_schema is not None:
            gated.tool_output_guardrails = [*(tool.tool_output_guardrails or ()), _WORDS_PASS]
        return gated

    async def release(self, state: RunState[Any, Any], conversation: str) -> None:
        """Let the calls of a paused run go on that have been decided, whichever way. Then pass `state` to the runner.

        Calls that still wait stay paused, and interruptions that are not this gate's are left to you.
        It changes only `state`. If it is cancelled, some calls may not have been released: call it again.
        """
        for item in state.get_interruptions():
            if any(self._has_wrapped(tool, item.qualified_name) for tool in item.agent.tools):
                call = ToolCall(item.qualified_name or "", _parsed(item.arguments or ""), item.call_id or "")
                if not await self._waiting(conversation, in_any_turn(conversation, call)):
                    state.approve(item)

    def _has_wrapped(self, tool: Tool, name: str | None) -> bool:
        if not isinstance(tool, FunctionTool) or tool.qualified_name != name:
            return False
        return (hooks := _hooks_of(tool)) is not None and hooks.gate._agent.name == self._agent.name


def _hooks_of(tool: FunctionTool) -> _Hooks | None:
    hooks = getattr(tool.on_invoke_tool, "__self__", None)
    return hooks if isinstance(hooks, _Hooks) else None


def _checked(tool: Tool) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise TypeError(f"only function tools can be gated, and not a {type(tool).__name__}: list it apart")
    if _hooks_of(tool) is not None:
        raise TypeError(f"{tool.name} cannot be wrapped: {GATED_TWICE}")
    if tool.needs_approval is not False:
        raise TypeError(
            f"{tool.name} has needs_approval, so a person would decide twice: put that in the policy"
        )
    origin = get_function_tool_origin(tool)
    if origin is not None and origin.type is ToolOriginType.AGENT_AS_TOOL:
        raise TypeError(
            f"{tool.name} is an agent, which may pause inside the call: wrap that agent's own tools"
        )
    return tool


def _as_validated(schema: Any) -> Any:
    """A strict schema requires every property, but the SDK lets a call leave out those that have a default."""
    if isinstance(schema, list):
        return [_as_validated(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    relaxed = {key: _as_validated(value) for key, value in schema.items()}
    match schema:
        case {"required": list(required), "properties": dict(properties)}:
            relaxed["required"] = [name for name in required if not _has_default(properties.get(name))]
    return relaxed


def _has_default(schema: Any) -> bool:
    """A default of None is left out of a strict schema."""
    return isinstance(schema, dict) and ("default" in schema or {"type": "null"} in schema.get("anyOf", ()))


def _as_saved(item: object) -> object:
    """An item of the run's input, as it comes back from a `RunState`, which fills out the assistant's messages."""
    if not isinstance(item, dict) or item.get("role") != "assistant":
        return item
    content = item.get("content")
    parts = [{"type": "output_text", "text": content}] if isinstance(content, str) else content
    return {"status": "completed", **item, "content": parts}


def _parsed(arguments: str) -> Any:
    """What is not JSON stays text, which the runtime answers with an error result."""
    try:
        return json.loads(arguments.strip() or "{}")
    except ValueError:
        return arguments


def _let_words_pass(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """The SDK fails the run if a denial does not fit the tool's output schema, unless a guardrail gives it."""
    if isinstance(data.output, str) and not isinstance(_parsed(data.output), dict):
        return ToolGuardrailFunctionOutput.reject_content(data.output)
    return ToolGuardrailFunctionOutput.allow()


_WORDS_PASS: ToolOutputGuardrail[Any] = ToolOutputGuardrail(_let_words_pass, name="actors")


class _OutcomeOfAnotherReply(Exception):
    """The stored outcome is that of an equal call, which another reply of the model made."""


@attrs.frozen
class _Hooks:
    """What the SDK calls in place of one tool's own functions."""

    gate: Gate
    tool: FunctionTool
    schema: dict[str, Any]

    async def must_wait(self, context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
        return await self.gate._must_wait(self._call(context, arguments, call_id))

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        asked = self._call(context, _parsed(arguments), context.tool_call_id)
        if self.gate._pause:
            with contextlib.suppress(_OutcomeOfAnotherReply):
                return await self.gate._take(asked, can_pause=False)
        return await self.gate._take(attrs.evolve(asked, turn=[asked.turn, asked.reply_id]), can_pause=False)

    def _call(self, context: RunContextWrapper[Any], arguments: Any, call_id: str) -> _Call:
        return _Call(
            context=context,
            conversation=self.gate._conversation and self.gate._conversation(context),
            # Within one run the SDK itself refuses an id that is used for a second call.
            turn=[_as_saved(item) for item in context.turn_input],
            call=ToolCall(self.tool.qualified_name, arguments, call_id),
            schema=self.schema,
            tool=self.tool,
        )


_ANY_CALL = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")


def _as_sent(output: Any) -> Any:
    """The output as the model is sent it: text, or a list of parts."""
    return ItemHelpers.tool_call_output_item(_ANY_CALL, output)["output"]


@attrs.frozen(kw_only=True)
class _Call(FrameworkCall[RunContextWrapper[Any], Any]):
    tool: FunctionTool

    @property
    def reply_id(self) -> str | None:
        """The id of the chat completion that made the call, or else that of its item in a response."""
        item = getattr(self.context, "tool_call", None)
        found = (getattr(item, "provider_data", None) or {}).get("response_id") or getattr(item, "id", None)
        return None if found == FAKE_RESPONSES_ID else found

    async def run(self, arguments: Any) -> Any:
        assert isinstance(self.context, ToolContext)
        if not self.is_as_asked(arguments):
            self.context.tool_arguments = json.dumps(arguments)
        return await invoke_function_tool(
            function_tool=self.tool, context=self.context, arguments=self.context.tool_arguments
        )

    def store(self, outcome: Any) -> dict[str, Any]:
        """Its JSON, unless the model would then be sent other words than it was the first time."""
        as_json, sent = to_jsonable_python(outcome, bytes_mode="base64", fallback=str), _as_sent(outcome)
        is_faithful = self.tool.output_json_schema is not None or _as_sent(as_json) == sent
        return {"output": as_json if is_faithful else sent, "reply_id": self.reply_id}

    def restore(self, stored: dict[str, Any]) -> Any:
        if self.reply_id and stored.get("reply_id") not in (None, self.reply_id):
            raise _OutcomeOfAnotherReply
        return stored["output"]

    def in_words(self, text: str, *, is_error: bool) -> str:
        return text

    def with_note(self, outcome: Any, note: str) -> Any:
        if self.tool.output_json_schema is not None and not isinstance(outcome, str):
            outcome = to_json(outcome).decode()
        if isinstance(sent := _as_sent(outcome), str):
            return f"{sent}\n\n{note}"
        return [*(outcome if isinstance(outcome, list | tuple) else [outcome]), ToolOutputText(text=note)]
