"""Bugs to plant in the runtime, one at a time. Each takes pytest's `monkeypatch`."""

import math
import secrets

from actors._core.data import approvers
from actors._core.data import events as ev
from actors._core.data.frozen import changed
from actors._core.decide import calls, ending, grants, orders, outcomes, steps, votes, waits
from actors._core.fold import calls as fold_calls
from actors._core.fold import run as fold
from actors._core.fold import session
from actors._core.fold import waits as fold_waits
from actors._core.fold.stages import Stage
from actors._core.fold.state import State
from actors._core.format import rows
from actors._runtime.effects.caller import CallerTurn
from actors._runtime.effects.gate import Gate
from actors._runtime.run import actor as run_actor
from actors._runtime.store import store
from actors._runtime.store.store import Store
from actors._runtime.store.writer import Writer
from actors._runtime.worker.stopping_trees import TreeStopper
from actors._runtime.worker.supervisor import Supervisor
from actors.abc import Outcome
from actors.journals import memory

#: Each bug, and the check that must report it.
BUGS = {}


def caught_by(check):
    def register(plant):
        BUGS[plant.__name__] = plant, check
        return plant

    return register


def _wrap(patch, owner, name, wrapper):
    """Replace a function by `wrapper`, which gets the original first."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **options: wrapper(original, *args, **options))


@caught_by("no repeat")
def act_before_commit(patch):
    async def work(original, actor, nursery):
        actor.nursery = nursery
        await original(actor, nursery)

    def transact(original, actor, decide, *args, **options):
        def act_at_once(change):
            decided = decide(change)
            if isinstance(decided, tuple) and decided[0].start_tools:
                planned, actor._state, _ = decided
                actor._start(actor.nursery, planned)
                planned.start_tools = []
            return decided

        return original(actor, act_at_once, *args, **options)

    _wrap(patch, run_actor.RunActor, "_work", work)
    _wrap(patch, run_actor.RunActor, "_transact", transact)


@caught_by("fencing")
def no_fencing(patch):
    def judge(original, *args):
        outcome = original(*args)
        return Outcome.COMMITTED if outcome is Outcome.FENCED else outcome

    def recovered(state, event):
        return changed(fold._recovered(state, event), recoveries=0)

    _wrap(patch, memory, "judge", judge)
    patch.setitem(fold._HANDLERS, ev.RunRecovered, recovered)


@caught_by("errors")
def no_check_of_the_expected_number(patch):
    def judge(original, commit, heads, *args):
        for append in commit.appends:
            if append.log in heads:
                append.expected = heads[append.log].next_seq
        return original(commit, heads, *args)

    _wrap(patch, memory, "judge", judge)


@caught_by("no repeat")
def rerun_a_write(patch):
    def running(original, *args):
        call = original(*args)
        return call and changed(call, effect="idempotent")

    _wrap(patch, calls, "_running", running)


@caught_by("no repeat")
def a_new_idempotency_key_for_each_attempt(patch):
    def started(state, event):
        state = fold_calls.started(state, event)
        call = state.calls[event.call_id]
        call = changed(call, key=secrets.token_hex(4)) if call.attempt > 1 else call
        return changed(state, calls=state.calls.put(call))

    patch.setitem(fold._HANDLERS, ev.ToolStarted, started)


@caught_by("cancel wins")
def approve_after_cancel(patch):
    def request(original, run, event):
        if run.state.open_waits():
            run.emit(event)
        else:
            original(run, event)

    _wrap(patch, ending, "_request", request)


@caught_by("approval")
def run_the_arguments_from_before_the_edit(patch):
    def resumed(original, call, wait, event):
        return original(call, wait, changed(event, value=None) if wait.face == "approval" else event)

    _wrap(patch, fold_waits, "_resumed", resumed)


@caught_by("approval")
def an_approval_predicate_is_not_asked(patch):
    def consult(original, gate, call, arguments, tool, offered):
        return original(gate, call, arguments, None, offered)

    _wrap(patch, Gate, "_consult", consult)


@caught_by("approval")
def a_grant_covers_every_call(patch):
    def approval_by_grant(run, wait):
        for grant, *_ in run.change.session(run.state.session_id).state.grants.values():
            return ev.ApprovalDecided(outcome="approved", by=grant.by, grant=grant.key)
        return None

    patch.setattr(grants, "approval_by_grant", approval_by_grant)


@caught_by("approval")
def a_stale_revision_is_accepted(patch):
    def pending(original, run, record, face, revision):
        return original(run, record, face, run.state.record(record).revision)

    _wrap(patch, waits, "_pending", pending)


@caught_by("one result")
def a_second_result(patch):
    def completed(state, event):
        done = state.calls[event.call_id].stage is Stage.DONE
        return state if done else fold_calls.completed(state, event)

    def decide(original, returned, run):
        original(returned, run)
        if run.state.end is None:
            run.emit(changed(returned.result))

    patch.setitem(fold._HANDLERS, ev.ToolCompleted, completed)
    _wrap(patch, calls.Returned, "decide", decide)


@caught_by("one result")
def a_failed_call_has_no_result_in_the_history(patch):
    def step_ended(original, state, step):
        return original(state, [call for call in step if not call.result.is_error])

    _wrap(patch, fold_calls, "_step_ended", step_ended)


@caught_by("one result")
def an_interrupted_call_is_said_not_to_have_run(patch):
    _wrap(patch, ending, "cut_off", lambda original, call, why: original(changed(call, attempt=0), why))


@caught_by("liveness")
def a_lost_wake_up(patch):
    patch.setattr(Store, "invalidate", lambda self, logs: None)


@caught_by("acknowledged")
def a_failed_commit_is_acknowledged(patch):
    async def look_up(self, commits):
        return {commit.id for commit in commits}

    patch.setattr(Writer, "_look_up", look_up)


@caught_by("waits")
def a_waiting_run_never_sleeps(patch):
    def deadline(original, actor):
        return math.inf if actor._leave is None else original(actor)

    _wrap(patch, run_actor.RunActor, "_deadline", deadline)


@caught_by("waits")
def a_restart_drops_a_wait(patch):
    def decide(original, recover, run):
        original(recover, run)
        for wait in run.state.open_waits():
            waits.close_wait(run, wait, ev.CLOSING[wait.face](outcome="cancelled"))

    _wrap(patch, steps.Recover, "decide", decide)


@caught_by("one actor")
def a_lease_in_use_is_given_up_as_a_stray(patch):
    class Unlisted(dict):
        def __iter__(self):
            return iter(())

    def when_due(original, supervisor):
        supervisor.actors = Unlisted(supervisor.actors.items())
        return original(supervisor)

    _wrap(patch, Supervisor, "_when_due", when_due)


@caught_by("cancel wins")
def a_sub_agent_ignores_the_order_above_it(patch):
    patch.setattr(orders, "with_ancestors", lambda run_id: [run_id])


@caught_by("cancel wins")
def an_order_is_not_checked_by_the_commit(patch):
    def appends(original, change, lease):
        return [
            one for one in original(change, lease) if one.events or one.delete or not one.log.startswith("~~")
        ]

    _wrap(patch, store, "_appends", appends)


@caught_by("prompt cancel")
def a_cancel_races_the_work_that_it_stops(patch):
    _wrap(patch, Store, "new_change", lambda original, store, *logs, **options: original(store, *logs))


@caught_by("cancel wins")
def an_order_is_not_carried_out(patch):
    async def walk(*args, **options):
        pass

    patch.setattr(TreeStopper, "walk", walk)


@caught_by("approval")
def a_reused_id_gives_the_same_record_ids(patch):
    def judge(original, commit, *args):
        for append in commit.appends:
            append.reuses = None
        return original(commit, *args)

    _wrap(patch, memory, "judge", judge)


@caught_by("leases")
def leases_go_by_the_wall_clock(patch):
    patch.setattr(memory, "steady_clock", lambda: memory.wall_clock())


@caught_by("indexes")
def a_snapshot_loses_count_of_the_steps(patch):
    _wrap(patch, rows, "encode_snapshot", lambda original, snapshot: original(changed(snapshot, steps=-1)))


@caught_by("outcomes")
def an_outcome_is_lost_if_its_run_leaves_first(patch):
    def leaving(original, change, session_id, *args):
        if held := change.session(session_id).state.held:
            change.session(session_id).emit(session.OutcomesTaken(count=len(held)))
        original(change, session_id, *args)

    _wrap(patch, ending, "leave_session", leaving)


@caught_by("outcomes")
def an_outcome_that_starts_a_run_stays_held(patch):
    def start_run(original, draft):
        held = draft.state.held
        original(draft)
        for made, left in held if not draft.state.held else ():
            draft.emit(made)
            draft.emit(left)

    _wrap(patch, outcomes, "start_run_if_idle", start_run)


@caught_by("stays stopped")
def an_outcome_starts_a_run_after_a_cancel(patch):
    _wrap(patch, ending, "_leaving", lambda original, *args: changed(original(*args), stopped=False))


@caught_by("cancel wins")
def a_cancel_spares_the_background_calls(patch):
    patch.setattr(State, "stopped_with_it", State.live_children)


@caught_by("waits")
def a_timer_fires_as_soon_as_it_is_set(patch):
    def open_wait(original, run, event, *args):
        name = original(run, event, *args)
        if event.face == "timer":
            waits.close_wait(run, run.state.records[name], ev.TimerEnded(outcome="completed"))

    _wrap(patch, calls, "open_wait", open_wait)


@caught_by("votes")
def a_second_vote_by_one_name_counts(patch):
    for module in (votes, fold_waits):
        patch.setattr(module, "with_vote", lambda earlier, vote: (*earlier, vote))


@caught_by("votes")
def the_requester_may_decide(patch):
    patch.setattr(approvers.Quorum, "_is_excluded", lambda quorum, name: False)


@caught_by("votes")
def the_further_roles_need_no_escalation(patch):
    patch.setattr(approvers.Quorum, "_roles", lambda quorum, rule: rule.roles + rule.escalate_to)


@caught_by("history")
def an_amendment_keeps_the_votes(patch):
    def amended(state, event):
        before, state = state.records[event.record_id], fold_waits.amended(state, event)
        return fold_waits._still_waiting(state, changed(state.records[before.id], votes=before.votes), event)

    patch.setitem(fold._HANDLERS, ev.RecordAmended, amended)


@caught_by("preview")
def an_edit_keeps_the_preview(patch):
    _wrap(
        patch,
        fold_waits,
        "_edited",
        lambda original, wait, *edit: changed(original(wait, *edit), preview=wait.preview),
    )


@caught_by("votes")
def an_edit_does_not_pass_the_gate_again(patch):
    patch.setattr(votes, "satisfy", lambda call, rules: True)


@caught_by("history")
def a_call_in_doubt_has_no_approvers(patch):
    def open_wait(original, run, event, *args):
        return original(run, changed(event, approvers=()) if event.in_doubt else event, *args)

    _wrap(patch, calls, "open_wait", open_wait)


@caught_by("history")
def a_record_escalates_at_once(patch):
    def open_wait(original, run, event, *args):
        name = original(run, event, *args)
        wait = run.state.records[name]
        if wait.closed is None and (after := wait.quorum.next_escalation()):
            run.emit(ev.RecordEscalated(record_id=wait.id, after=after))

    _wrap(patch, calls, "open_wait", open_wait)


@caught_by("no repeat")
def a_caller_enters_its_body_twice(patch):
    async def take(original, turn, body):
        async def twice(arguments):
            await body(arguments)
            return await body(arguments)

        await original(turn, twice)

    _wrap(patch, CallerTurn, "take", take)
