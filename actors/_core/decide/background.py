"""Background calls: giving one a run of its own, and letting a model list and cancel them.

A background call is a batch of one call, below the run that made it and in the same session. So it has the gate,
the waits and the promises of any call. `outcomes.py` brings its result back.
"""

from __future__ import annotations

import contextlib

import attrs

from ..data import events as ev
from ..data import wording
from ..data.errors import DamagedLog, NotFound
from ..data.frozen import changed
from ..data.limits import Budget, Limits
from ..data.messages import Message, ToolCall
from ..data.records import rfc3339
from ..data.values import Json, JsonObject
from ..fold.record_views import moment
from ..fold.session import BackgroundJoined
from ..fold.stages import DELEGATED, DONE
from .budget import share
from .calls import FailCall, denied_before, ready, start_below
from .change import Change, RunDraft
from .ending import Stop, give_result
from .starting import open_session


@attrs.frozen
class Detach:
    """The call's tool works in the background. It gets its run, and the model a receipt."""

    call_id: str
    arguments: JsonObject
    limits: Limits
    #: Whether its outcome may start a run.
    starts_run: bool
    #: For a sub-agent: the budget to take its share from, and the names of all the step's tools that are sub-agents.
    budget: Budget | None = None
    sub_agent_tools: frozenset[str] = frozenset()

    def decide(self, run: RunDraft) -> None:
        call = ready(run, self.call_id)
        if call is None or denied_before(run, call, self.arguments):
            return
        session, part = open_session(run.change, run.state.session_id), self._share(run)
        if len(session.state.background) + len(session.state.held) >= self.limits.background_calls:
            FailCall(self.call_id, wording.too_many_in_background(self.limits.background_calls)).decide(run)
            return
        if part is None:
            FailCall(self.call_id, wording.BUDGET_IS_LENT).decide(run)
            return
        # The call has been counted here already, and is counted again in its own run.
        own = part if part.tool_calls is None else changed(part, tool_calls=part.tool_calls + 1)
        batch = Message("assistant", [ToolCall(call.name, call.given, call.wire_id)])
        child_id = start_below(run, call, run.state.agent, batch, own, in_background=True)
        longest_chain = self.limits.outcome_chain if self.starts_run else 0
        session.emit(BackgroundJoined(member=child_id, tool=call.name, longest_chain=longest_chain))
        run.emit(ev.ToolDetached(call_id=call.call_id, child_id=child_id, share=part))
        give_result(run, ev.ToolCompleted(call_id=call.call_id, content=wording.receipt(child_id)))

    def _share(self, run: RunDraft) -> ev.Allowance | None:
        """The run goes on meanwhile, so it keeps a part for itself."""
        if self.budget is None:
            return ev.Allowance()
        calls = run.state.calls
        waiting = calls.named(self.sub_agent_tools) & ~(calls.having(DELEGATED) | calls.having(DONE))
        return share(run.state, self.budget, waiting.bit_count() + 1)


@attrs.frozen
class ListBackground:
    """The model asks for its agent's background calls in this session, perhaps after cancelling one."""

    call_id: str
    cancel: str | None

    def decide(self, run: RunDraft) -> None:
        if ready(run, self.call_id) is None:
            return
        own = self._own(run)
        if self.cancel is not None and self.cancel not in own:
            FailCall(self.call_id, wording.NO_SUCH_BACKGROUND_CALL).decide(run)
            return
        if self.cancel is not None:
            if _has_doubt(run.change, [self.cancel]):
                FailCall(self.call_id, wording.BACKGROUND_IN_DOUBT).decide(run)
                return
            Stop(ev.CancelRequested(reason="the model cancelled it")).from_outside(run.change, self.cancel)
            del own[self.cancel]
        cancelled = {} if self.cancel is None else {"cancelled": self.cancel}
        give_result(
            run, ev.ToolCompleted(call_id=self.call_id, content={**cancelled, "calls": list(own.values())})
        )

    def _own(self, run: RunDraft) -> dict[str, Json]:
        change, found = run.change, dict[str, Json]()
        members = change.session(run.state.session_id).state.background if run.state.member else {}
        change.fetch(members, for_a_glance=True)
        for member in members:
            with contextlib.suppress(DamagedLog, NotFound):
                if (state := change.glance(member)).agent == run.state.agent and state.live:
                    [call] = state.calls.in_order()
                    entry: JsonObject = {wording.RECEIPT_KEY: member, "tool": call.name}
                    entry["arguments"] = wording.listed_arguments(call.arguments)
                    entry["waits_for"] = call.waits[0].kind if call.waits else None
                    if (deadline := state.calls.deadline) is not None:
                        entry["until"] = rfc3339(moment(deadline))
                    found[member] = entry
        return found


def _has_doubt(change: Change, run_ids: list[str]) -> bool:
    """Whether a call is in doubt in any of these runs, or below them."""
    change.fetch(run_ids, for_a_glance=True)
    below = []
    for run_id in run_ids:
        with contextlib.suppress(DamagedLog, NotFound):
            if any(wait.in_doubt for wait in change.glance(run_id).open_waits()):
                return True
            below += change.glance(run_id).live_children()
    return bool(below) and _has_doubt(change, below)
