"""What a sweep gives back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import attrs

from ..._core.data.events import Event
from ..._core.fold.view import RunState
from ..._define.agent import Agent

T = TypeVar("T")


@attrs.frozen(kw_only=True, eq=False)
class Trial:
    """One run of a sweep, once it has ended and its runtime is closed.

    Attributes:
        point: Where it was cancelled or killed, as `only=` takes it, or `undisturbed`.
        state: The run's last state.
        histories: By run id, the events of the run, of its sub-agents and background calls, and of the runs
            that their outcomes started.
        entered: How often each tool's body was entered, by the tool's name.
        agent: The agent.
        deps: What `setup` gave.
    """

    point: str
    state: RunState[Any]
    histories: Mapping[str, Sequence[Event]] = attrs.field(repr=False)
    entered: Counter[str]
    agent: Agent[Any] = attrs.field(repr=False)
    deps: Any = attrs.field(repr=False)

    @property
    def history(self) -> Sequence[Event]:
        """The run's own events."""
        return self.histories[self.state.run_id]


@attrs.frozen(kw_only=True, eq=False)
class FunctionTrial:
    """One call that `cancel_points` made.

    Attributes:
        point: Where it was cancelled, as `only=` takes it, or `undisturbed`.
        cancelled: Whether the cancel came out of the function. If not, it returned, or raised as expected.
        value: What it returned, or None.
        deps: What `setup` gave.
    """

    point: str
    cancelled: bool
    value: Any
    deps: Any = attrs.field(repr=False)


class SweepResult(list[T]):
    """A sweep's trials, the undisturbed one first, and how much they cover. `str()` says that in a line.

    Attributes:
        found: The points that the sweep saw. With `orders=`, a point counts once for each order.
        tried: Those at which it cancelled or killed.
        unreached: The names of those that it aimed at, but the code took another way.
    """

    def __init__(self) -> None:
        super().__init__()
        self.found = self.tried = 0
        self.unreached: list[str] = []

    @property
    def missed(self) -> int:
        """The points that were not tried: the unreached ones, and the repeats of a loop that were thinned out."""
        return self.found - self.tried

    def __str__(self) -> str:
        thinned = self.missed - len(self.unreached)
        reasons = [f"{thinned} repeats of a loop"] if thinned else []
        if self.unreached:
            reasons.append(
                f"not reached again: {'; '.join(self.unreached[:5])}{'; ...' * (len(self.unreached) > 5)}"
            )
        said = f"{self.found} point{'s' * (self.found != 1)} found, {self.tried} tried, {self.missed} missed"
        return f"{said} ({'; '.join(reasons)})" if reasons else said
