"""What a tool returned, or a gate wants, as the command that records it."""

from __future__ import annotations

import datetime
import logging
from collections.abc import Callable
from typing import TypeVar

import trio

from ..._core.data import events as ev
from ..._core.data import inputs
from ..._core.data.errors import InvalidArguments, LimitExceeded
from ..._core.data.frozen import changed
from ..._core.data.limits import Limits
from ..._core.data.messages import Image
from ..._core.data.results import ResultCopy, text_result
from ..._core.data.validation import check_schema
from ..._core.data.values import Json, PlainCopy
from ..._core.decide.calls import Returned, Suspended
from ..._core.decide.ending import error_result
from ..._core.fold.call import Call
from ..._core.fold.record_views import unix_ms
from ..._define.verdicts import Allow, Deny, Halt, NeedsApproval, NeedsInput, NeedsResult, NeedsTime, Replace
from .approval_requests import approval_request
from .assignment import Assignment, Services
from .reports import Invocation
from .user_code import contain, is_cancelled

logger = logging.getLogger("actors")
T = TypeVar("T")

_WAITS = (NeedsApproval, NeedsInput, NeedsResult, NeedsTime)
_VERDICTS = (Allow, Deny, Halt, Replace)
# A result of up to so many values and bytes is copied at once, so that no other task can change it meanwhile.
_STEPS_AT_ONCE = 10_000
_BYTES_AT_ONCE = 131_072
# A larger one is copied in turns of a few milliseconds. While one is, only a small result goes before it.
_STEPS_IN_A_TURN = 4_000
_STEPS_OUT_OF_TURN = 500
# The year 9999, which a datetime can hold in every zone.
_LATEST_MS = 253_370_764_800_000


async def returned(
    value: object,
    assignment: Assignment,
    call: Call,
    invocation: Invocation,
    updates: tuple[ev.Update, ...],
    ms: int,
    is_urgent: Callable[[], bool],
) -> Returned | Suspended:
    """No cancel interrupts this, and it gives way to other tasks only if the value is large."""
    try:
        if isinstance(value, _WAITS):
            request, expires_in = await _request(value, assignment, call, invocation, is_urgent)
            return Suspended(call.attempt, changed(request, updates=updates, ms=ms), expires_in)
        if isinstance(value, _VERDICTS):
            raise InvalidArguments(f"{type(value).__name__} is a verdict for a policy or a guardrail")
        content, images = await _result_of(value, assignment.services, is_urgent)
        result = ev.ToolCompleted(call_id=call.call_id, content=content, images=images)
    except BaseException as error:
        contain(error)
        logger.error("what %s returned is unusable", call.name, exc_info=error)
        why = error if isinstance(error, InvalidArguments | LimitExceeded) else type(error).__name__
        result = error_result(call.call_id, f"The tool did run, but what it returned is unusable: {why}.")
    return Returned(call.attempt, changed(result, updates=updates, ms=ms))


async def outside_result(value: object, error: object, services: Services) -> tuple[Json, tuple[Image, ...]]:
    """What a host gives a call as its result, or as its error."""
    if error is not None:
        return text_result(str(error), services.limits, is_error=True), ()
    result = await _result_of(value, services, is_cancelled)
    await trio.lowlevel.checkpoint_if_cancelled()
    return result


async def _result_of(
    value: object, services: Services, is_urgent: Callable[[], bool]
) -> tuple[Json, tuple[Image, ...]]:
    if type(value) is str and len(value) < _BYTES_AT_ONCE:
        return text_result(value, services.limits), ()
    if value is None or type(value) is bool or (type(value) is int and value.bit_length() < 64):
        return value, ()
    copy = ResultCopy(value, services.limits)
    return await _in_turns(copy, copy.finish, services, is_urgent)


async def _in_turns(
    copy: PlainCopy, finish: Callable[[], T], services: Services, is_urgent: Callable[[], bool]
) -> T:
    """Large copies take turns, so that however many there are, one pass of the event loop has one piece of one."""
    copy.advance(_STEPS_OUT_OF_TURN if services.copying.locked() else _STEPS_AT_ONCE)
    if copy.is_complete and copy.counted < _BYTES_AT_ONCE:
        return finish()
    while True:
        with trio.CancelScope(shield=True):
            await services.copying.acquire()
        try:
            if copy.is_complete or is_urgent():
                return finish()
            copy.advance(_STEPS_IN_A_TURN)
        finally:
            services.copying.release()


async def _request(
    value: NeedsApproval | NeedsInput | NeedsResult | NeedsTime,
    assignment: Assignment,
    call: Call,
    invocation: Invocation,
    is_urgent: Callable[[], bool],
) -> tuple[ev.WaitOpened, float | None]:
    limits = assignment.services.limits
    if isinstance(value, NeedsApproval):
        return await approval_request(assignment, call, invocation, call.arguments, value)
    if isinstance(value, NeedsInput):
        return input_request(call.call_id, value, limits), value.expires_in
    if isinstance(value, NeedsTime):
        at = None if value.at is None else _wake_time(value.at)
        return ev.TimerSet(call_id=call.call_id, expires_at=at, mode=value.resume_mode), value.after
    copy = inputs.argument_copy(value.request, "its request", limits)
    request = await _in_turns(copy, copy.finish, assignment.services, is_urgent)
    return ev.ResultRequested(call_id=call.call_id, request=request, mode=value.resume_mode), value.expires_in


def _wake_time(at: datetime.datetime) -> int:
    """Rounded up, so that a timer is never early. A time before 1970 is as much in the past as 1970 is."""
    return min(max(unix_ms(at), 1), _LATEST_MS)


def input_request(call_id: str, asked: NeedsInput, limits: Limits) -> ev.InputRequested:
    question, schema = inputs.argument([asked.question, asked.schema], "its question", limits)
    if schema is not None:
        check_schema(schema)
    return ev.InputRequested(call_id=call_id, request=question, schema=schema, mode=asked.resume_mode)
