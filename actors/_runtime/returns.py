"""What a tool returned, as the command that records it."""

from __future__ import annotations

import logging
from typing import Any

from .._core import events as ev
from .._core import intake
from .._core.calls import Returned, Suspended
from .._core.ending import error_result
from .._core.errors import InvalidArguments, LimitExceeded
from .._core.limits import Limits
from .._core.messages import Image, Text
from .._core.state import Call
from .._core.validation import check_schema
from .._core.values import changed
from .._define.agent import Agent
from .._define.verdicts import Allow, Deny, Halt, NeedsApproval, NeedsInput, NeedsResult, Replace
from .gate import Cleared, approval_request

logger = logging.getLogger("actors")

_WAITS = (NeedsApproval, NeedsInput, NeedsResult)
_VERDICTS = (Allow, Deny, Halt, Replace)


def returned(
    value: object, agent: Agent[Any], call: Call, case: Cleared, limits: Limits, **spent: Any
) -> Returned | Suspended:
    """`spent` is the attempt's `updates` and `ms`."""
    try:
        if isinstance(value, _WAITS):
            request, expires_in = _request(value, agent, call, case, limits)
            return Suspended(call.attempt, changed(request, **spent), expires_in)
        if isinstance(value, _VERDICTS):
            raise InvalidArguments(f"{type(value).__name__} is a verdict for a policy or a guardrail")
        value, images = _split_images(value, limits.message_bytes)
        result = ev.ToolCompleted(
            call_id=call.call_id, content=intake.result(value, limits), images=images, **spent
        )
    except Exception as error:
        logger.error("what %s returned is unusable", call.name, exc_info=error)
        why = error if isinstance(error, InvalidArguments | LimitExceeded) else type(error).__name__
        problem = error_result(call.call_id, f"The tool did run, but what it returned is unusable: {why}.")
        result = changed(problem, **spent)
    return Returned(call.attempt, result)


def _request(
    value: NeedsApproval | NeedsInput | NeedsResult,
    agent: Agent[Any],
    call: Call,
    case: Cleared,
    limits: Limits,
) -> tuple[ev.WaitOpened, float | None]:
    if isinstance(value, NeedsApproval):
        return approval_request(agent, call, case, value)
    if isinstance(value, NeedsInput):
        return input_request(call.call_id, value, limits), value.expires_in
    request = intake.argument(value.request, "its request", limits)
    return ev.ResultRequested(call_id=call.call_id, request=request, mode=value.resume_mode), value.expires_in


def input_request(call_id: str, asked: NeedsInput, limits: Limits) -> ev.InputRequested:
    question, schema = intake.argument([asked.question, asked.schema], "its question", limits)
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
