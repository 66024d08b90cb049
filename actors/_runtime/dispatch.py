"""Taking a step's calls through the gate, and starting those that may run now."""

from __future__ import annotations

import secrets

from .._core.budget import overrun, share
from .._core.calls import Delegation, Hold, Reject, Start
from .._core.change import RunDraft
from .._core.ending import Stop, failure
from .._core.lifecycle import CallStatus
from .._core.session import RESERVED
from .._core.state import DELEGATED, DONE, READY, RUNNING, Call, State
from .environment import Environment
from .gate import Cleared, Lineage, Ruling, rule_at_once
from .host_calls import Misdefined
from .slots import Hand


class Dispatcher:
    """Part of a run's actor. It drafts; nothing here takes effect before the actor has committed it."""

    __slots__ = ("_env", "lineage", "rulings", "slots", "starting", "unruled", "waited")

    def __init__(self, env: Environment, lineage: Lineage, slots: Hand) -> None:
        self._env = env
        self.lineage = lineage
        self.slots = slots
        #: A ruling holds only for the call exactly as it was ruled on.
        self.rulings: dict[str, tuple[Call, Ruling]] = {}
        #: The calls whose start is in the draft, and those that a gate task has to rule on.
        self.starting: dict[str, Cleared] = {}
        self.unruled: list[Call] = []
        #: Calls that were cleared and then had to wait, so that their ruling is no longer fresh.
        self.waited: set[str] = set()

    def advance(self, run: RunDraft) -> None:
        """Go on until no call can be moved. An approval by a grant, for one, sends a call round again."""
        while run.state.live and (ready := run.state.at_stage(READY)):
            before = run.state
            if (stop := self._over_budget(before, ready)) is not None:
                stop.decide(run)
                return
            try:
                ruled = self._rule(before, ready)
            except Misdefined as error:
                failure(str(error), "agent_error").decide(run)
                return
            known = len(self.rulings)
            self._carry_out(run, ruled)
            if run.state is before and len(self.rulings) == known:
                return

    def _over_budget(self, state: State, ready: list[Call]) -> Stop | None:
        stop = overrun(state, self.lineage[0][0].budget, before_model=False)
        if stop is None or len(ready) < len(state.calls):
            return None
        # A batch that has begun is seen through.
        return stop if all(call.status is CallStatus.NEW for call in ready) else None

    def _rule(self, state: State, ready: list[Call]) -> list[tuple[Call, Ruling]]:
        limits, tools = self._env.limits, None
        # Calls with a number past this are more than one reply may hold.
        last = state.calls_made - len(state.calls) + limits.calls_per_step
        ruled, self.unruled = [], []
        for call in ready:
            known = self.rulings.get(call.call_id)
            ruling = known[1] if known is not None and (known[0] is call or known[0] == call) else None
            if ruling is None and last < state.calls_made and int(call.call_id[1:]) > last:
                too_many = f"A reply may hold {limits.calls_per_step} calls at most. This one did not run."
                ruling = Reject(call.call_id, too_many)
            if ruling is None and (tools := tools or self._env.toolbox.at_hand(self.lineage[0][0], state)):
                ruling = rule_at_once(self.lineage, state, call, tools, limits)
            if ruling is None:
                self.unruled.append(call)
            else:
                self.rulings[call.call_id] = call, ruling
                ruled.append((call, ruling))
        # The approvals of one step are committed together.
        return [] if self.unruled else ruled

    def _carry_out(self, run: RunDraft, ruled: list[tuple[Call, Ruling]]) -> None:
        for _, ruling in ruled:
            if isinstance(ruling, Stop):
                ruling.decide(run)
                return
        cleared = []
        for call, ruling in ruled:
            if isinstance(ruling, Cleared):
                cleared.append((call, ruling))
            else:
                ruling.decide(run)
        if cleared:
            self._start(run, cleared)

    def _start(self, run: RunDraft, cleared: list[tuple[Call, Cleared]]) -> None:
        """In call order, so a call that runs alone is overtaken by none."""
        busy = [call for call in run.state.calls.values() if call.stage in (RUNNING, DELEGATED)]
        for index, (call, case) in enumerate(cleared):
            clashes = bool(busy) and (case.tool.alone or busy[0].alone)
            if clashes or (case.tool.agent is None and not self.slots.reach(len(self.starting) + 1)):
                blocked = [call for call, _ in cleared[index:]]
                self.waited.update(call.call_id for call in blocked)
                if clashes:
                    self._hold(run, busy, blocked)
                return
            if call.call_id in self.waited:
                self.waited.remove(call.call_id)
                del self.rulings[call.call_id]
                return
            self._start_one(run, call, case)
            started = run.state.calls[call.call_id]
            if started.stage is not DONE:
                busy.append(started)

    def _start_one(self, run: RunDraft, call: Call, case: Cleared) -> None:
        tool, delegation = case.tool, None
        if tool.agent is not None:
            if run.log.count(RESERVED) >= self._env.limits.sub_agent_depth:
                Reject(call.call_id, "Sub-agents are nested too deeply, so this one did not run.").decide(run)
                return
            among = sum(
                one.name in case.tools.sub_agents and one.stage not in (DELEGATED, DONE)
                for one in run.state.calls.values()
            )
            part = share(run.state, self.lineage[0][0].budget, among)
            delegation = Delegation(tool.agent.name, case.arguments["prompt"], part)
        key = call.key or secrets.token_hex(16)
        Start(call.call_id, case.arguments, tool.effect, tool.alone, key, delegation).decide(run)
        if run.state.calls[call.call_id].stage is RUNNING:
            self.starting[call.call_id] = case

    def _hold(self, run: RunDraft, busy: list[Call], blocked: list[Call]) -> None:
        """Held calls let a run sleep, or count as settled, while its other calls only wait."""
        if all(call.stage is DELEGATED or run.state.waits_of(call.call_id) for call in busy):
            for call in blocked:
                Hold(call.call_id).decide(run)

    def committed(self, state: State) -> None:
        """Give back spare slots. Forget used rulings, so that the gate is asked whenever a call is ready again."""
        if not self.unruled:
            self.slots.give_back()
        for call_id in list(self.rulings):
            call = state.calls.get(call_id)
            if call is None or call.stage is not READY:
                del self.rulings[call_id]
                self.waited.discard(call_id)
