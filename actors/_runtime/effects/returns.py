"""What a tool returned, or a gate wants, as the command that records it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from ..._core.data import events as ev
from ..._core.data import inputs
from ..._core.data.errors import InvalidArguments, LimitExceeded
from ..._core.data.frozen import changed
from ..._core.data.limits import MAX_REMARK, Limits
from ..._core.data.messages import Image, Text
from ..._core.data.validation import check_schema
from ..._core.data.values import JsonObject, copied
from ..._core.decide.calls import Returned, Suspended
from ..._core.decide.ending import error_result
from ..._core.fold.state import Call
from ..._define.agent import Agent
from ..._define.schema.form import models_in
from ..._define.verdicts import Allow, Deny, Halt, NeedsApproval, NeedsInput, NeedsResult, Replace
from .assignment import Assignment
from .reports import Invocation
from .user_code import broke

logger = logging.getLogger("actors")

_WAITS = (NeedsApproval, NeedsInput, NeedsResult)
_VERDICTS = (Allow, Deny, Halt, Replace)


def returned(
    value: object,
    assignment: Assignment,
    call: Call,
    invocation: Invocation,
    updates: tuple[ev.Update, ...],
    ms: int,
) -> Returned | Suspended:
    limits = assignment.services.limits
    try:
        if isinstance(value, _WAITS):
            request, expires_in = _request(value, assignment, call, invocation)
            return Suspended(call.attempt, changed(request, updates=updates, ms=ms), expires_in)
        if isinstance(value, _VERDICTS):
            raise InvalidArguments(f"{type(value).__name__} is a verdict for a policy or a guardrail")
        value, images = _split_images(value, limits.message_bytes)
        result = ev.ToolCompleted(call_id=call.call_id, content=inputs.result(value, limits), images=images)
    except BaseException as error:
        logger.error("what %s returned is unusable", call.name, exc_info=error)
        why = error if isinstance(error, InvalidArguments | LimitExceeded) else type(error).__name__
        result = error_result(call.call_id, f"The tool did run, but what it returned is unusable: {why}.")
    return Returned(call.attempt, changed(result, updates=updates, ms=ms))


def _request(
    value: NeedsApproval | NeedsInput | NeedsResult,
    assignment: Assignment,
    call: Call,
    invocation: Invocation,
) -> tuple[ev.WaitOpened, float | None]:
    limits = assignment.services.limits
    if isinstance(value, NeedsApproval):
        return approval_request(assignment.agent, call, invocation, call.arguments, value)
    if isinstance(value, NeedsInput):
        return input_request(call.call_id, value, limits), value.expires_in
    request = inputs.argument(value.request, "its request", limits)
    return ev.ResultRequested(call_id=call.call_id, request=request, mode=value.resume_mode), value.expires_in


def approval_request(
    agent: Agent[Any], call: Call, invocation: Invocation, arguments: JsonObject, wanted: NeedsApproval
) -> tuple[ev.ApprovalRequested, float | None]:
    """The request to record, and its lifetime. The schema goes with it, so any process can check an edit."""
    tool = invocation.tool
    # A pydantic model knows which of its fields were set, and may show a field as other than it is.
    has_model = any(True for _ in models_in(invocation.keywords))
    request = ev.ApprovalRequested(
        call_id=call.call_id,
        request=None if wanted.reason is None else wanted.reason[:MAX_REMARK],
        arguments=arguments,
        given=(call.given if isinstance(call.given, dict) else arguments) if has_model else None,
        schema=copied(tool.schema),
        mode=wanted.resume_mode,
        grant_keys=() if tool.grant_keys is None else _grant_keys(tool.grant_keys, tool.name, arguments),
    )
    return request, agent.approval_expires_in if wanted.expires_in is None else wanted.expires_in


def _grant_keys(offer: Callable[[JsonObject], Any], tool: str, arguments: JsonObject) -> tuple[str, ...]:
    """A function that breaks offers none."""
    try:
        offered = offer(copied(arguments))
        keys = (offered,) if isinstance(offered, str) else tuple(offered)
        if len(keys) > 256 or not all(isinstance(key, str) and len(key) <= MAX_REMARK for key in keys):
            raise TypeError("grant_keys must give at most 256 strings")
    except BaseException as error:
        broke(f"grant_keys of {tool}", error)
        return ()
    return keys


def input_request(call_id: str, asked: NeedsInput, limits: Limits) -> ev.InputRequested:
    question, schema = inputs.argument([asked.question, asked.schema], "its question", limits)
    if schema is not None:
        check_schema(schema)
    return ev.InputRequested(call_id=call_id, request=question, schema=schema, mode=asked.resume_mode)


def _split_images(value: object, most: int) -> tuple[object, tuple[Image, ...]]:
    """A tool may return an image, or a list of text and images."""
    if type(value) is str or not isinstance(value, Image | list | tuple):
        return value, ()
    items = [value] if isinstance(value, Image) else value
    if not any(isinstance(item, Image | Text) for item in items):
        return value, ()
    images = tuple(Image(str(item.url)) for item in items if isinstance(item, Image))
    rest = [item.text if isinstance(item, Text) else item for item in items if not isinstance(item, Image)]
    if sum(len(image.url) for image in images) > most:
        images, rest = (), [*rest, f"[Images were left out here: they are over the limit of {most:,} bytes.]"]
    return "\n".join(rest) if all(isinstance(item, str) for item in rest) else rest, images
