"""What the runtime still owes a tool call, and which of those stages may follow which.

A call's public `CallStatus` says what has happened to it, which is too coarse to act on: a `running` call may be
in its body, or cut off and due to run again. Its stage says who must move next. The planner moves a call that is
`READY` or `HELD`, its tool actor one that is `RUNNING`, and a person one that is `WAITING`. The fold refuses any
event that would take a call along a path that is not in the table.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping


class Stage(enum.StrEnum):
    #: It is to pass the gate and start.
    READY = "ready"
    #: It is ready, but waits for its turn: it or a sibling runs alone, or the siblings have the budget.
    HELD = "held"
    #: It is ready, and only a caller of `runtime.guard` can run it. If none does by its deadline, it never runs.
    UNTAKEN = "untaken"
    #: Its start is stored, so its body may have been entered.
    RUNNING = "running"
    #: A sub-agent's run does its work.
    DELEGATED = "delegated"
    #: A record waits for a decision.
    WAITING = "waiting"
    #: Its wait has ended, and its result is the next event of the same commit.
    CLOSING = "closing"
    #: It has its one result.
    DONE = "done"


# Python 3.11 takes ten times as long to find a member on its enum as to find a global.
READY, HELD, RUNNING, DELEGATED = Stage.READY, Stage.HELD, Stage.RUNNING, Stage.DELEGATED
UNTAKEN, WAITING, CLOSING, DONE = Stage.UNTAKEN, Stage.WAITING, Stage.CLOSING, Stage.DONE

STAGE_TRANSITIONS: Mapping[Stage, frozenset[Stage]] = {
    READY: frozenset({HELD, UNTAKEN, RUNNING, DELEGATED, WAITING, DONE}),
    UNTAKEN: frozenset({RUNNING, WAITING, DONE}),
    HELD: frozenset({RUNNING, DELEGATED, WAITING, DONE}),
    RUNNING: frozenset({READY, WAITING, DONE}),
    # A fork owns none of its source's sub-agents, so there such a call is one that was cut off.
    DELEGATED: frozenset({RUNNING, DONE}),
    WAITING: frozenset({READY, CLOSING}),
    CLOSING: frozenset({DONE}),
    DONE: frozenset(),
}
