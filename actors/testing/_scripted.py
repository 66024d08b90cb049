"""A model that follows a script."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import trio

from .._core.data.limits import check_number
from .._core.data.messages import (
    NO_USAGE,
    Part,
    Reasoning,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
    Usage,
)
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

    To stand in for a provider it can take time, on either loop, and a cancel stops it there.

    Args:
        delay: Seconds before each reply, or before its first chunk.
        chunk_size: Stream the reply's text and reasoning, this many characters at a time.
        chunk_delay: Seconds between two chunks.
    """

    def __init__(
        self,
        *turns: Turn,
        usage: Usage = NO_USAGE,
        cost_usd: float | None = None,
        delay: float = 0,
        chunk_size: int | None = None,
        chunk_delay: float = 0,
    ) -> None:
        check_number("delay=", delay)
        check_number("chunk_delay=", chunk_delay)
        if chunk_size is not None:
            check_number("chunk_size=", chunk_size, least=1, whole=True)
        elif chunk_delay:
            raise ValueError("chunk_delay= needs chunk_size=, the characters in a chunk")
        self.name = "scripted"
        self._turns = turns
        self._usage = usage
        self._cost = cost_usd
        self._delay = delay
        self._chunk_size = chunk_size
        self._chunk_delay = chunk_delay

    def __repr__(self) -> str:
        return "<ScriptedModel>"

    async def respond(self, request: Request, emit: Emit) -> Reply:
        if self._delay:
            await _sleep(self._delay)
        reply = play(self._turns, request, self._usage)
        if self._chunk_size is not None:
            for index, chunk in enumerate(_chunks(reply, self._chunk_size)):
                if index:
                    await _sleep(self._chunk_delay)
                emit(chunk)
        return reply

    def price(self, usage: Usage) -> float | None:
        return self._cost


def _chunks(reply: Reply, size: int) -> Iterator[TextDelta | ReasoningDelta]:
    for part in reply.content:
        if isinstance(part, Text | Reasoning):
            delta = TextDelta if isinstance(part, Text) else ReasoningDelta
            yield from (delta(part.text[start : start + size]) for start in range(0, len(part.text), size))


async def _sleep(seconds: float) -> None:
    """Not through anyio, whose first use holds the loop for long enough to show in a load test."""
    if trio.lowlevel.in_trio_task():
        await trio.sleep(seconds)
    else:
        import asyncio

        await asyncio.sleep(seconds)
