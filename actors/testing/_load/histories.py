"""What the journal says of a load test's runs. It is read once the clocks have stopped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs

from ..._core.data.events import Event
from ..._core.data.lifecycle import Status
from ..._core.fold.view import RunState
from ..._define.journal import Journal
from .._promises import assert_promises, listing
from .._scripted import tool_results
from .traffic import Plan, Traffic

_RUNS_IN_A_READ = 100
_ERROR_LENGTH = 200


@attrs.define
class Outcomes:
    """The ids of the runs that completed and of those that were cancelled as planned, and all that went wrong."""

    completed: set[str] = attrs.Factory(set)
    cancelled: set[str] = attrs.Factory(set)
    errors: Counter[str] = attrs.Factory(Counter)


async def read_outcomes(journal: Journal, plan: Plan, traffic: Traffic) -> Outcomes:
    """Raises `AssertionError` for the first history that breaks a promise."""
    outcomes, runs = Outcomes(), {run.id: run for run in traffic.ended}
    async with journal.connect(lease=plan.limits.lease) as connection:
        for start in range(0, len(traffic.run_ids), _RUNS_IN_A_READ):
            run_ids = traffic.run_ids[start : start + _RUNS_IN_A_READ]
            found = await connection.read(dict.fromkeys(run_ids, 0))
            for run_id in run_ids:
                state = _checked(run_id, [row.event() for row in found[run_id]])
                if state.status is not Status.CANCELLED:
                    failures = (result for result in tool_results(state) if result.is_error)
                    outcomes.errors.update(f"{one.name} gave {one.text[:_ERROR_LENGTH]}" for one in failures)
                if (run := runs.get(run_id)) is None:
                    continue
                if state.status is Status.COMPLETED:
                    outcomes.completed.add(run_id)
                elif run.has_timed_out:
                    outcomes.errors[f"a run took longer than the timeout of {plan.timeout:g} s"] += 1
                elif state.status is Status.CANCELLED and run.cancelled_at <= run.ended:
                    outcomes.cancelled.add(run_id)
                else:
                    outcomes.errors[f"a run ended as {state.status}: {state.error!s:.{_ERROR_LENGTH}}"] += 1
    if traffic.overdue:
        outcomes.errors[f"background work took longer than the timeout of {plan.timeout:g} s"] = (
            traffic.overdue
        )
    return outcomes


def _checked(run_id: str, history: Sequence[Event]) -> RunState[Any]:
    try:
        assert_promises(history)
    except AssertionError as broken:
        raise AssertionError(f"load failed: the run {run_id} broke a promise\n{broken}") from None
    state = RunState.from_events(history)
    if state is None or not state.status.is_terminal:
        raise AssertionError(f"load failed: the journal has no end of the run {run_id}\n{listing(history)}")
    return state
