"""The gate as a Pydantic AI capability."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import SkipToolExecution, ToolFailedError, ToolRetryError
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import ToolDefinition

import actors

from ..messages import ToolCall
from ._call import FrameworkCall
from ._gate import BaseGate, pause_value

_Handler = Callable[[dict[str, Any]], Awaitable[Any]]

_CONTROL_FLOW = (ToolRetryError, ModelRetry, ToolFailedError, ToolFailed, CallDeferred, SkipToolExecution)
_RETURNS: TypeAdapter[list[ToolReturn[Any]]] = TypeAdapter(
    list[ToolReturn], config=ConfigDict(defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")
)


class Gate(BaseGate[RunContext[Any]], AbstractCapability[Any]):
    """A capability for an agent or for one run, which gates the tools of all its toolsets.

    It takes the options of `BaseGate`. The conversation is the `conversation_id`, and the context is a `RunContext`.
    """

    _default_name = "pydantic_ai"
    # The base is a dataclass, by whose fields any two gates would be equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, so that no other capability can repeat a call that the gate has passed."""
        return CapabilityOrdering(position="innermost")

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: _Handler,
    ) -> Any:
        """Take one call through the gate. Cancelling this cancels the call, even while it waits."""
        replies = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
        asked = _Call(
            context=ctx,
            conversation=ctx.conversation_id,
            turn=next((reply.timestamp.timestamp() for reply in replies), ctx.run_id),
            call=ToolCall(call.tool_name, call.args_as_dict(), call.tool_call_id),
            schema=tool_def.parameters_json_schema,
            part=call,
            validated=args,
            handler=handler,
        )
        try:
            outcome = await self._take(asked)
        except actors.StillWaiting as waiting:
            raise ApprovalRequired(pause_value(waiting)) from None
        if isinstance(outcome, _CONTROL_FLOW):
            raise outcome
        return outcome


@attrs.frozen(kw_only=True)
class _Call(FrameworkCall[RunContext[Any], Any]):
    part: ToolCallPart
    #: The model's arguments, as the tool takes them.
    validated: dict[str, Any]
    handler: _Handler

    async def run(self, arguments: Any) -> Any:
        try:
            taken = self.validated if self.is_as_asked(arguments) else await self._changed_to(arguments)
            return await self.handler(taken)
        except _CONTROL_FLOW as signal:
            return signal

    async def _changed_to(self, arguments: Any) -> dict[str, Any]:
        """What the tool takes after an edit or a mended slip.

        A value that this leaves alone stays as it reached the gate, since another capability may have set it.
        """
        before, after = await self._validate(self.call.arguments), await self._validate(arguments)
        changed = {
            key: value for key, value in after.items() if key not in before or _differ(before[key], value)
        }
        kept = {key: value for key, value in self.validated.items() if key in after or key not in before}
        return kept | changed

    async def _validate(self, arguments: Any) -> dict[str, Any]:
        """Put arguments through the tool's validators and the capabilities' hooks, as the model's were."""
        ctx = self.context
        assert ctx.tool_manager is not None
        try:
            call = await ctx.tool_manager.validate_tool_call(
                dataclasses.replace(self.part, args=_in_form_of(self.part, arguments)),
                approved=ctx.tool_call_approved,
                metadata=ctx.tool_call_metadata,
                wrap_validation_errors=False,
            )
        except ValidationError as error:
            raise ModelRetry(str(error)) from error
        if call.deferral is not None:
            raise call.deferral
        assert call.validated_args is not None
        return call.validated_args

    def is_pause(self, error: Exception) -> bool:
        return isinstance(error, ApprovalRequired)

    def is_error(self, outcome: Any) -> bool:
        return isinstance(_plain(outcome), ModelRetry | ToolFailed)

    def store(self, outcome: Any) -> dict[str, Any]:
        match outcome := _plain(outcome):
            case ModelRetry():
                return {"retry": outcome.message}
            case ToolFailed():
                return {"failed": outcome.message}
            case CallDeferred():
                return {"deferred": outcome.kind, **self.store(outcome.metadata)}
        [stored] = _RETURNS.dump_python([_as_return(outcome)], mode="json", by_alias=True)
        return {key: value for key, value in stored.items() if key != "kind" and value is not None}

    def restore(self, stored: dict[str, Any]) -> Any:
        match stored:
            case {"retry": message}:
                return ModelRetry(message)
            case {"failed": message}:
                return ToolFailed(message)
            case {"deferred": kind}:
                return CallDeferred(stored.get("return_value"), kind=kind)
        [returned] = _RETURNS.validate_json(json.dumps([{"return_value": None, **stored}]))
        return returned if stored.keys() - {"return_value"} else returned.return_value

    def in_words(self, text: str, *, is_error: bool) -> Any:
        return ToolFailed(text) if is_error else text

    def with_note(self, outcome: Any, note: str) -> Any:
        match outcome:
            case ToolRetryError(tool_retry=part) if isinstance(part.content, str):
                # This one has been counted against the tool's retries, as a new `ModelRetry` would be again.
                return ToolRetryError(dataclasses.replace(part, content=f"{part.content}\n\n{note}"))
        match outcome := _plain(outcome):
            case ModelRetry() | ToolFailed():
                return type(outcome)(f"{outcome.message}\n\n{note}")
            case CallDeferred():
                return CallDeferred({**(outcome.metadata or {}), "note": note}, kind=outcome.kind)
        returned = _as_return(outcome)
        value = returned.return_value
        noted = f"{value}\n\n{note}" if isinstance(value, str) else [*_as_list(value), note]
        return dataclasses.replace(returned, return_value=noted)


def _differ(left: object, right: object) -> bool:
    """Equal values may differ, as `1` and `True` do, and so may those that print alike, as secrets do."""
    return left != right or repr(left) != repr(right)


def _in_form_of(part: ToolCallPart, arguments: Any) -> Any:
    """Some models give arguments as text and some as a dict, and a hook may expect its own model's form."""
    return json.dumps(arguments) if isinstance(part.args, str) else arguments


def _plain(outcome: Any) -> Any:
    """What the tool itself gave or raised. Pydantic AI wraps some of that before a capability sees it."""
    match outcome:
        case ToolRetryError(tool_retry=part):
            return ModelRetry(part.content if isinstance(part.content, str) else str(outcome))
        case ToolFailedError():
            return ToolFailed(str(outcome))
        case SkipToolExecution():
            return outcome.result
    return outcome


def _as_return(value: Any) -> ToolReturn[Any]:
    return value if isinstance(value, ToolReturn) else ToolReturn(value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
