"""The gate as LangChain middleware, and as a LangGraph tool node."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import attrs
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Interrupt, interrupt
from pydantic import BaseModel, ValidationError, model_validator

import actors

from ..events import ApprovalRequested, ToolStarted
from ..messages import ToolCall
from ._call import FrameworkCall, run_id_of
from ._gate import BaseGate, pause_value

_Returned: TypeAlias = ToolMessage | Command[Any] | list[ToolMessage | Command[Any]]
_Outcome: TypeAlias = _Returned | ParentCommand
_Handler: TypeAlias = Callable[[ToolCallRequest], Awaitable[Any]]

_SERIALIZER = JsonPlusSerializer()


class Gate(BaseGate[ToolCallRequest], AgentMiddleware[Any, Any]):
    """Middleware for `create_agent`. List it last, so that no other can change or repeat a call that it has passed.

    It takes the options of `BaseGate`. The conversation is the `thread_id`, and the context is a `ToolCallRequest`.
    """

    _default_name = "langchain"

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A gated `ToolNode` for a graph of your own. `options` are those of `ToolNode`."""
        return ToolNode(
            tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options
        )

    def wrap_tool_call(self, request: ToolCallRequest, handler: object) -> NoReturn:
        """Refuse the call: a runtime belongs to an event loop, and this entry point has none."""
        raise RuntimeError(
            f"{request.tool_call['name']} did not run: a gate cannot hold a call of invoke(), stream() or batch(). "
            "Use ainvoke(), astream() or abatch()"
        )

    async def awrap_tool_call(self, request: ToolCallRequest, handler: _Handler) -> Any:
        """Take one call through the gate. Cancelling this cancels the call, even while it waits."""
        call, execution = request.tool_call, request.runtime.execution_info
        thread = execution and execution.thread_id
        has_checkpoints = (
            request.runtime.config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER) is not None
        )
        if self._pause and (thread is None or not has_checkpoints):
            raise RuntimeError(f"{call['name']} did not run: pause=True needs a checkpointer and a thread_id")

        async def enter(reviewed: ToolCallRequest) -> Any:
            if self._pause and await self._is_first_entry_after_a_wait(run_id_of(asked)):
                _discard_resume_value()
            return await handler(reviewed)

        asked = _Call(
            context=request,
            conversation=None if thread is None else str(thread),
            turn=_place_of_reply(request) or (execution and execution.task_id),
            call=ToolCall(call["name"], call["args"], call["id"] or ""),
            schema=None if request.tool is None else convert_to_openai_function(request.tool)["parameters"],
            handler=enter,
        )
        try:
            outcome = await self._take(asked)
        except actors.StillWaiting as waiting:
            # `interrupt()` would take a resume value, and so shift those of the tool's own interrupts.
            name = hashlib.sha256(run_id_of(asked).encode()).hexdigest()[:32]
            raise GraphInterrupt([Interrupt(pause_value(waiting), name)]) from None
        if isinstance(outcome, ParentCommand):
            raise outcome
        return outcome

    async def _is_first_entry_after_a_wait(self, run_id: str) -> bool:
        events = [type(event) for event in await (await self._runtime.get(run_id)).history()]
        return ApprovalRequested in events and events.count(ToolStarted) == 1


class _Nothing(BaseModel):
    """No value fits this model."""

    @model_validator(mode="before")
    @classmethod
    def _refuse(cls, value: object) -> NoReturn:
        raise ValueError("no value fits")


def _discard_resume_value() -> None:
    """A value with which the host ended the gate's pause must not answer an `interrupt()` in the tool.

    LangGraph takes a value that does not fit the schema, and saves nothing of it.
    """
    with contextlib.suppress(GraphInterrupt, ValidationError):
        interrupt(None, response_schema=_Nothing)


def _place_of_reply(request: ToolCallRequest) -> tuple[int, list[str | None]] | None:
    """The position and id of the message that made the call. Unlike a task's id, they outlast `update_state`.

    A model's cache gives a reply again with its old id, so the id of the message before it counts too.
    """
    state = {"messages": request.state} if isinstance(request.state, list) else request.state
    messages = state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", ())
    for position in reversed(range(len(messages))):
        if isinstance(reply := messages[position], AIMessage):
            ids = [getattr(message, "id", None) for message in messages[max(position - 1, 0) : position + 1]]
            return (position, ids) if reply.id and request.tool_call in reply.tool_calls else None
    return None


@attrs.frozen(kw_only=True)
class _Call(FrameworkCall[ToolCallRequest, _Outcome]):
    handler: _Handler

    async def run(self, arguments: Any) -> _Outcome:
        reviewed = self.context.override(tool_call={**self.context.tool_call, "args": arguments})
        try:
            returned: _Returned = await self.handler(reviewed)
        except ParentCommand as handoff:
            return handoff
        return returned

    def is_pause(self, error: Exception) -> bool:
        return isinstance(error, GraphBubbleUp) or is_invalid_resume(error)

    def is_error(self, outcome: _Outcome) -> bool:
        return isinstance(outcome, ToolMessage) and outcome.status == "error"

    def store(self, outcome: _Outcome) -> dict[str, Any]:
        """A message with only content is stored readably, and anything else as LangGraph's checkpoints have it."""
        if isinstance(outcome, ToolMessage) and isinstance(outcome.content, str):
            plain = {"content": outcome.content, "is_error": self.is_error(outcome)}
            if self.restore(plain) == outcome:
                return plain
        is_raised = isinstance(outcome, ParentCommand)
        kind, data = _SERIALIZER.dumps_typed(
            outcome.args[0] if isinstance(outcome, ParentCommand) else outcome
        )
        return {"format": kind, "data": base64.b64encode(data).decode(), "is_raised": is_raised}

    def restore(self, stored: dict[str, Any]) -> _Outcome:
        if "content" in stored:
            return self.in_words(stored["content"], is_error=stored["is_error"])
        value = _SERIALIZER.loads_typed((stored["format"], base64.b64decode(stored["data"])))
        return ParentCommand(value) if stored["is_raised"] else value

    def in_words(self, text: str, *, is_error: bool) -> ToolMessage:
        status = "error" if is_error else "success"
        return ToolMessage(text, name=self.call.name, tool_call_id=self.call.id, status=status)

    def with_note(self, outcome: Any, note: str) -> Any:
        """The note goes to the message that answers the call, which may lie in a command's update."""
        match outcome:
            case ToolMessage(content=content) if outcome.tool_call_id == self.call.id:
                noted = f"{content}\n\n{note}" if isinstance(content, str) else [*content, _text_block(note)]
                return outcome.model_copy(update={"content": noted})
            case ParentCommand():
                return ParentCommand(self.with_note(outcome.args[0], note))
            case Command(update=dict(update)):
                return dataclasses.replace(
                    outcome, update={key: self.with_note(value, note) for key, value in update.items()}
                )
            case Command(update=list(update)):
                return dataclasses.replace(outcome, update=self.with_note(update, note))
            case list():
                return [self.with_note(item, note) for item in outcome]
        return outcome


def _text_block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
