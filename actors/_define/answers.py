"""What a model's last reply comes to: a final answer, and whether it fits the agent's `output=`."""

from __future__ import annotations

from typing import Any

from .._core.data import events as ev
from .._core.data import inputs
from .._core.data.errors import InvalidArguments, LimitExceeded
from .._core.data.limits import Limits
from .._core.data.results import text_result
from .._core.decide.ending import Stop, failure
from .._core.decide.steps import Answer
from .._core.fold.state import State
from .agent import Agent
from .answer_text import json_in
from .schema import reparsing
from .schema.shape import Shape


def answer(agent: Agent[Any], state: State, text: str, limits: Limits) -> Answer:
    shape = agent.output_shape
    if shape is None:
        # A sub-agent's answer is the result of its parent's call.
        return Answer(text if state.parent is None else text_result(text, limits))
    try:
        form = reparsing.parse(shape, inputs.argument(json_in(text), "the answer", limits)).form
        return Answer(text, inputs.argument(form, "the answer with its defaults", limits))
    except (InvalidArguments, LimitExceeded) as error:
        return Answer(text, problem=str(error))
    except (ValueError, RecursionError) as error:
        return Answer(text, problem=f"it is not valid JSON ({error})")


def typed_answer(shape: Shape, end: ev.RunCompleted) -> object:
    """A stored answer as one validation of the model's text gives it. None if the type has changed since."""
    try:
        return reparsing.parse_again(shape, json_in(end.output), end.structured).value
    except InvalidArguments:
        return None


def unfinished(finish: str) -> Stop | None:
    """No call of a cut reply runs: its arguments may be cut too, and a new try would be cut at the same place."""
    if finish == "refusal":
        return failure("the model refused to answer", "refusal")
    if finish == "length":
        return failure("the model's reply was cut at its token limit: raise that limit", "reply_cut")
    return None
