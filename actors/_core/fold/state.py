"""What a run's events fold to.

A `State` is all that the core knows of a run: its conversation, the `Call`s of its latest step and their `Wait`s,
what it has spent, and how it ends. It is frozen, and so is all that it holds, by convention where that is JSON.
That makes it safe to hand to another task as a snapshot. Users never get one: `view.RunState` shows them copies.
"""

from __future__ import annotations

from typing import Any

import attrs

from ..data.append_only import EMPTY, EMPTY_MAP, AppendOnlyList, AppendOnlyMap
from ..data.errors import NotFound
from ..data.events import Allowance, Channel, Parent, RunEnded, StopRequested, TurnRequested
from ..data.lifecycle import Status
from ..data.log_names import RESERVED
from ..data.messages import NO_USAGE, Message, Usage
from ..data.values import JsonObject
from .call import Call, Wait
from .stages import DELEGATED, Stage
from .step import HAS_WAIT, NO_CALLS, Step

NOTHING_PROMISED = Allowance()


class TooBrief(Exception):
    """The run that it names has to be folded from its first event."""


@attrs.frozen(slots=False, kw_only=True)
class BackgroundCall(Allowance):
    """A call that goes on in a run of its own, and its share of the budget."""

    tool: str

    @property
    def has_share(self) -> bool:
        return any((self.steps, self.tokens, self.cost_usd, self.tool_calls))


@attrs.frozen(slots=False, kw_only=True)
class Turn:
    """The latest turn of a loop that a provider runs."""

    request: TurnRequested
    #: What the run has recorded of the turn's usage.
    billed: Usage = NO_USAGE
    ref: JsonObject | None = None
    marks: AppendOnlyList[str] = EMPTY
    open: bool = True
    #: How many of the run's messages the provider has too, or None if its copy differs.
    synced: int | None = None


@attrs.frozen(slots=False, kw_only=True)
class State:
    """The fold of one run's events. Its dicts are never changed in place."""

    run_id: str
    #: It tells this run from any other that has had its id. It is 0 for a run of format 1.
    identity: int
    #: How many deleted runs had its id, or that of its top run, and may have left records' ids about.
    reuse: int
    owner: str | None
    agent: str
    root_agent: str
    session_id: str
    metadata: JsonObject
    origins: tuple[str, ...]
    closed: tuple[Channel, ...]
    parent: Parent | None
    trace: JsonObject | None
    #: Whether the session's log lists this run, and whether the run still queues there.
    member: bool
    queued: bool
    created_at: int
    updated_at: int
    next_seq: int = 1
    status: Status = Status.RUNNING
    #: Whether it was folded from a snapshot. Its lists and maps then lack what came before the latest steps.
    is_brief: bool = False
    #: Whether the run is one batch of a host's calls, with no model.
    batch: bool = False
    #: What lists show of its first message.
    prompt: str = ""
    #: For a batch of one call whose body its caller runs: the seconds that the call waits for a caller.
    take_within: float | None = None

    messages: AppendOnlyList[Message] = EMPTY
    inbox: tuple[Message, ...] = ()
    #: Unless it is 0: the model is sent `compacted` in place of its session's history and so many of its messages.
    compacted_at: int = 0
    compacted: tuple[Message, ...] = ()
    steps: int = 0
    usage: Usage = NO_USAGE
    cost_usd: float | None = 0.0
    #: What counts against a cost budget, and the attempts of unknown cost that the next reply is to answer for.
    charged_usd: float | None = 0.0
    unpriced_attempts: int = 0
    #: The replies and the calls of the sub-agents that have ended.
    steps_below: int = 0
    calls_below: int = 0
    #: The working time of the steps that have ended, and of the calls of this one that have.
    worked_ms: int = 0
    step_ms: int = 0
    finish_rejections: int = 0

    calls: Step = NO_CALLS
    #: Whether its held calls still have to wait: no sibling has left its work since one was held.
    is_holding: bool = False
    #: The sum of the shares of the budget that its sub-agents at work have.
    promised: Allowance = NOTHING_PROMISED
    #: By the id of its run, each of its background calls whose outcome has not come to this run.
    background: dict[str, BackgroundCall] = attrs.Factory(dict)
    #: What its background calls may spend, or have spent. That is not part of its own `usage`.
    lent: Allowance = NOTHING_PROMISED
    calls_made: int = 0
    children: AppendOnlyList[str] = EMPTY
    unanswered: int = 0
    #: Each wait that it has had, open or closed, by its record's id.
    records: AppendOnlyMap[Wait] = EMPTY_MAP
    approvals: AppendOnlyMap[bool] = EMPTY_MAP
    denials: AppendOnlyMap[str] = EMPTY_MAP
    granted: bool = False
    turn: Turn | None = None
    hosted_calls: int = 0
    map: AppendOnlyMap[Any] = EMPTY_MAP

    #: Takeovers in all, and since the run last made progress.
    recoveries: int = 0
    takeovers: int = 0
    #: Whether anything new may start: it has neither a stop nor an end.
    live: bool = True
    stop: StopRequested | None = None
    #: Whether a model call may have been in flight when the stop was recorded.
    stopped_mid_model: bool = False
    end: RunEnded | None = None

    @property
    def is_guarded(self) -> bool:
        return self.take_within is not None

    @property
    def turn_open(self) -> bool:
        return self.turn is not None and self.turn.open

    @property
    def tree_steps(self) -> int:
        return self.steps + self.steps_below

    @property
    def tree_calls(self) -> int:
        return self.calls_made + self.hosted_calls + self.calls_below

    def record(self, record_id: str) -> Wait | None:
        """A wait, open or closed. Raises `TooBrief` if it may be one that was left out."""
        wait: Wait | None = self.records.get(record_id)
        if wait is None and self.is_brief:
            raise TooBrief(self.run_id)
        return wait

    def open_wait(self, record_id: str) -> Wait | None:
        wait = self.records.get(record_id)
        return wait if wait is not None and wait.closed is None else None

    def open_waits(self) -> list[Wait]:
        """In the order in which they were opened."""
        waits = [wait for call in self.calls.each(self.calls.having(HAS_WAIT)) for wait in call.waits]
        return sorted(waits, key=lambda wait: wait.opened_seq)

    def at_stage(self, stage: Stage) -> list[Call]:
        return list(self.calls.each(self.calls.having(stage)))

    def live_children(self) -> list[str]:
        """The ids of the sub-agents' runs that have yet to answer their calls."""
        return [call.child_id for call in self.at_stage(DELEGATED) if call.child_id is not None]

    def background_runs(self) -> list[str]:
        """Some may have ended. The fork of a run that has ended names its source's too, which are left out."""
        return [run_id for run_id in self.background if run_id.rpartition(RESERVED)[0] == self.run_id]

    def stopped_with_it(self) -> list[str]:
        """The runs directly below it that its stop is to reach."""
        takes_background = self.stop is not None and self.stop.ends_background
        return self.live_children() + (self.background_runs() if takes_background else [])


def existing(run_id: str, state: State | None, identity: int | None = None) -> State:
    """`state`, unless its run is gone. Given an identity, a run that has since taken the id does not count."""
    if state is None or identity not in (None, state.identity):
        raise NotFound(f"there is no run {run_id!r}")
    return state
