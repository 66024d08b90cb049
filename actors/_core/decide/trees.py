"""Going through a tree, a few runs in each commit, and doing without a run that is damaged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..data import wording
from ..data.errors import DamagedLog, NotFound
from ..data.log_names import RESERVED, stop_log
from ..fold.session import BackgroundLeft
from .change import Change, RunDraft
from .ending import Stop, awaiting, error_result, give_result, heeded, leave_session
from .outcomes import hold


class Progress(NamedTuple):
    #: How many of the runs were seen to.
    done: int
    children: list[str]
    unreadable: list[str]


def visit_some(change: Change, run_ids: Sequence[str], visit: Callable[[RunDraft], list[str]]) -> Progress:
    """Decide on the first few of these runs, or on the first alone if they are busy. `visit` gives a run's children."""
    if not change.is_full:
        change.fetch([*run_ids, *map(stop_log, run_ids)])
    done, children, unreadable = 0, [], []
    while done < len(run_ids) and not (done and change.is_full):
        run_id, done = run_ids[done], done + 1
        try:
            run = heeded(change, run_id)
        except (DamagedLog, NotFound):
            unreadable.append(run_id)
        else:
            children += visit(run)
    return Progress(done, children, unreadable)


def stop_some(change: Change, run_ids: Sequence[str], stop: Stop) -> Progress:
    """Have the first few of these runs obey an order. Once a run has, it can get no further child."""

    def obey(run: RunDraft) -> list[str]:
        if run.state.live:
            return []
        stop.finish_if_unattended(run)
        return run.state.stopped_with_it()

    return visit_some(change, run_ids, obey)


def do_without(change: Change, run_id: str, session_id: str | None) -> None:
    """Let those who wait for a run that cannot be read go on: its parent, or its session."""
    parent_id, _, call_id = run_id.rpartition(RESERVED)
    if not parent_id:
        if session_id is not None:
            leave_session(change, session_id, run_id)
    elif (parent := awaiting(change, parent_id, call_id)) is not None:
        said = wording.interrupted("the sub-agent's run is damaged")
        give_result(parent, error_result(call_id, said, cancelled=not parent.state.live))
    elif session_id is not None:
        hold(change, session_id, BackgroundLeft(member=run_id, why=wording.BACKGROUND_DAMAGED))
