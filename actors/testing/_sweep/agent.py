"""An agent as the subject of a sweep. This runs on the user's loop, and has each trial run under Trio."""

from __future__ import annotations

import itertools
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence

import attrs

from ..._core.data import events as ev
from .._journals import JournalFactory, fresh_journal
from .._promises import listing
from .._setup import AgentSource, make_agent
from .._tasks import under_trio
from .bodies import Raises, crash_in
from .results import Trial
from .sweeping import Findings, Plan
from .trial import RUN_ID, RunningTrial, Scenario

# A run fails with one of these when the test or the agent is wrongly written.
_SLIP_CODES = ("script_ended", "agent_error", "guardrail_error", "internal_error")


@attrs.frozen(kw_only=True)
class AgentSubject:
    scenario: Scenario
    agent: AgentSource
    journal: JournalFactory
    raises: Raises

    async def run(self, plan: Plan, given: tuple[object, ...]) -> Findings[Trial]:
        agent = await make_agent(self.agent, given)
        journal, deps = await fresh_journal(self.journal), given[0] if given else None
        done = RunningTrial(self.scenario, plan.targets, plan.order, agent, deps, journal)
        await under_trio(done.run)
        findings = Findings[Trial](
            done.workers, broken=done.broken, error=done.error, tasks=done.witness.tasks
        )
        for name, error in done.witness.raised:
            if findings.error is None and (crash := crash_in(error, self.raises)):
                findings.broken.append(f"the body of {name} raised. If that is expected, pass raises=")
                findings.error = crash
        if done.state is not None:
            findings.trial = Trial(
                point=plan.name(done.workers),
                state=done.state,
                histories=done.histories,
                entered=done.witness.entered,
                agent=agent,
                deps=deps,
            )
            findings.checked = (findings.trial,)
        findings.details = _listings(done)
        if not plan.targets and not plan.order and not findings.has_failed:
            for slip in (slip for history in done.histories.values() for slip in _slips(history)):
                _warn_caller(f"the sweep may test less than you meant, since {slip}")
        return findings


def _warn_caller(message: str) -> None:
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = itertools.takewhile(lambda name: name.startswith("actors."), modules)
    warnings.warn(message, stacklevel=len(list(ours)) + 1)


def _listings(done: RunningTrial) -> Iterator[str]:
    for run_id, history in done.histories.items():
        yield from ["", "The run:" if run_id == RUN_ID else f"The run {run_id}:", listing(history)]


def _slips(history: Sequence[ev.Event]) -> Iterator[str]:
    """What kept tools from running, though nobody decided so: a slip in the script, or a policy that broke."""
    known = set[object]()
    for event in history:
        call_id = getattr(event, "call_id", None)
        if (
            isinstance(event, ev.ToolCompleted)
            and call_id not in known
            and event.is_error
            and not event.cancelled
        ):
            yield f"the call {call_id} never started: {event.content!r:.200}"
        elif isinstance(event, ev.RunFailed) and event.code in _SLIP_CODES:
            yield f"the undisturbed run failed: {event.error!r:.200}"
        known.add(call_id)
