"""What follows from a model's reply: the guardrails' verdict, and whether a final answer fits."""

from __future__ import annotations

import json
import logging
import re
from typing import Any

from .._core import events as ev
from .._core import intake
from .._core.ending import Stop, failure
from .._core.errors import InvalidArguments, LimitExceeded
from .._core.lifecycle import Status
from .._core.limits import MAX_REMARK, Limits
from .._core.state import State
from .._core.steps import Answer
from .._core.values import Json, same
from .._core.view import RunState
from .._define import reparsing
from .._define.agent import Agent
from .._define.host import Host
from .._define.shape import Shape
from .._define.verdicts import Halt, Replace
from .host_calls import ask, contain

logger = logging.getLogger("actors")

_FENCE = re.compile(r"```(?:json)?\n(.*)```", re.DOTALL)


async def guard(agent: Agent[Any], host: Host, text: str, state: State) -> Stop | None:
    """The stop that withholds `text`, if any. A guardrail that breaks withholds it too."""
    for guardrail in agent.guardrails if text else ():
        name = getattr(guardrail, "__name__", type(guardrail).__name__)
        try:
            verdict = await ask(host, guardrail, text, RunState(state))
        except BaseException as error:
            contain(error)
            # The exception's text, and its traceback, may quote what is being withheld.
            logger.error("the guardrail %s raised %s", name, type(error).__name__)
            verdict = Halt(f"the guardrail {name} raised {type(error).__name__}", code="guardrail_error")
        if isinstance(verdict, Replace):
            status, reason, code = Status.COMPLETED, verdict.text, verdict.code
        elif isinstance(verdict, Halt):
            status, reason, code = Status.FAILED, verdict.message[:MAX_REMARK], verdict.code
        elif verdict is not None:
            status, reason, code = Status.FAILED, f"the guardrail {name} gave no verdict", "guardrail_error"
        else:
            continue
        return Stop(ev.StopRequested(status=status, reason=reason, code=code, policy=True, guardrail=name))
    return None


def answer(agent: Agent[Any], state: State, text: str, limits: Limits) -> Answer:
    shape = agent.output_shape
    if shape is None:
        # A sub-agent's answer is the result of its parent's call.
        return Answer(text if state.parent is None else intake.result(text, limits))
    try:
        return Answer(
            text, reparsing.parse(shape, intake.argument(_json_in(text), "the answer", limits)).form
        )
    except (InvalidArguments, LimitExceeded) as error:
        return Answer(text, misfit=str(error))
    except (ValueError, RecursionError) as error:
        return Answer(text, misfit=f"it is not valid JSON ({error})")


def _json_in(text: str) -> Json:
    fenced = _FENCE.fullmatch(text.strip())
    return json.loads(fenced[1] if fenced else text)


def typed_answer(shape: Shape, end: ev.RunCompleted) -> object:
    """A stored answer as one validation of the model's text gives it. None if the type has changed since."""
    try:
        fresh = reparsing.parse(shape, given := _json_in(end.output))
    except InvalidArguments:
        return None
    if same(fresh.form, end.structured):
        return fresh.value
    return (reparsing.pinned(shape, given, fresh, end.structured) or fresh).value


def unfinished(finish: str, has_calls: bool) -> Stop | None:
    if finish == "refusal":
        return failure("the model refused to answer", "refusal")
    if finish == "length" and not has_calls:
        return failure("the model's reply was cut at its token limit: raise that limit", "reply_cut")
    return None
