"""A model that follows a script."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._core.data.messages import NO_USAGE, Part, Text, ToolCall, ToolResult, Usage
from .._core.fold.view import RunState
from .._define.model import Emit, Model, ModelError, Reply, Request

_Said: TypeAlias = str | Part | Sequence[str | Part] | Reply
Turn: TypeAlias = _Said | Callable[[Request], _Said]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A call, as a model would make it."""
    return ToolCall(name, arguments)


def tool_results(state: RunState[Any]) -> list[ToolResult]:
    """The results of a run's finished steps, in the order of the calls."""
    return [result for message in state.messages for result in message.tool_results]


def play(turns: Sequence[Turn], request: Request, usage: Usage = NO_USAGE) -> Reply:
    """The turn for the request's step. A function at the end of the script serves every later step too."""
    if request.step >= len(turns) and not (turns and callable(turns[-1])):
        raise ModelError(
            f"the script has {len(turns)} turns, and the run asks for one more", code="script_ended"
        )
    turn = turns[min(request.step, len(turns) - 1)]
    said = turn(request) if callable(turn) else turn
    if isinstance(said, Reply):
        return said
    parts = said if isinstance(said, list | tuple) else (said,)
    return Reply([Text(part) if isinstance(part, str) else part for part in parts], usage)


class ScriptedModel(Model):
    """A model that plays `turns`: each is final text, a `ToolCall`, a list of them, or `request -> turn`.

    The turn is chosen by the run's step, so one script serves many runs, and restarts. A function at the
    end serves every later step too. Each reply spends `usage` and costs `cost_usd`, or an unknown amount.
    """

    def __init__(self, *turns: Turn, usage: Usage = NO_USAGE, cost_usd: float | None = None) -> None:
        self.name = "scripted"
        self._turns = turns
        self._usage = usage
        self._cost = cost_usd

    def __repr__(self) -> str:
        return "<ScriptedModel>"

    async def respond(self, request: Request, emit: Emit) -> Reply:
        return play(self._turns, request, self._usage)

    def price(self, usage: Usage) -> float | None:
        return self._cost
