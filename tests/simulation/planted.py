"""Bugs to plant in the runtime, one at a time. Each takes pytest's `monkeypatch`."""

import math
import secrets

from actors._core import calls, ending, fold, fold_calls, grants, steps, waits
from actors._core import events as ev
from actors._core.rows import Outcome
from actors._core.state import Stage
from actors._core.values import changed
from actors._runtime import gate, ledger, run_actor, writer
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
    def decide(original, actor, change):
        run = original(actor, change)
        if actor._dispatcher.starting:
            actor._act(run.state, run.state)
            actor._dispatcher.starting = {}
        return run

    _wrap(patch, run_actor.RunActor, "_decide", decide)


@caught_by("fencing")
def no_fencing(patch):
    def judge(original, *args):
        outcome = original(*args)
        return Outcome.COMMITTED if outcome is Outcome.FENCED else outcome

    def decide(original, actor, change):
        actor._recoveries = change.run(actor.run_id).state.recoveries
        return original(actor, change)

    _wrap(patch, memory, "judge", judge)
    _wrap(patch, run_actor.RunActor, "_decide", decide)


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
        changes = fold_calls.started(state, event)
        call = changes["calls"][event.call_id]
        if call.attempt > 1:
            changes["calls"] = {**changes["calls"], call.call_id: changed(call, key=secrets.token_hex(4))}
        return changes

    patch.setitem(fold._HANDLERS, ev.ToolStarted, started)


@caught_by("cancel wins")
def approve_after_cancel(patch):
    def request(original, run, event):
        if run.state.waits:
            run.emit(event)
        else:
            original(run, event)

    _wrap(patch, ending, "_request", request)


@caught_by("approval")
def run_the_arguments_from_before_the_edit(patch):
    def resumed(original, call, wait, event):
        return original(call, wait, changed(event, value=None) if wait.face == "approval" else event)

    _wrap(patch, fold_calls, "_resumed", resumed)


@caught_by("approval")
def an_approval_predicate_is_not_asked(patch):
    def questions(original, *args):
        return [question for question in original(*args) if question.depth is not None]

    _wrap(patch, gate, "_questions", questions)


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
        return original(run, record, face, run.state.wait(record).revision)

    _wrap(patch, waits, "_pending", pending)


@caught_by("one result")
def a_second_result(patch):
    def completed(state, event):
        done = state.calls[event.call_id].stage is Stage.DONE
        return {} if done else fold_calls.completed(state, event)

    def decide(original, returned, run):
        original(returned, run)
        if run.state.end is None:
            run.emit(changed(returned.result))

    patch.setitem(fold._HANDLERS, ev.ToolCompleted, completed)
    _wrap(patch, calls.Returned, "decide", decide)


@caught_by("one result")
def a_failed_call_has_no_result_in_the_history(patch):
    def step_ended(original, state, step):
        return original(state, {name: call for name, call in step.items() if not call.result.is_error})

    _wrap(patch, fold_calls, "_step_ended", step_ended)


@caught_by("one result")
def an_interrupted_call_is_said_not_to_have_run(patch):
    _wrap(patch, ending, "cut_off", lambda original, call, why: original(changed(call, attempt=0), why))


@caught_by("liveness")
def a_lost_wake_up(patch):
    patch.setattr(ledger.Ledger, "invalidate", lambda self, logs: None)


@caught_by("acknowledged")
def a_failed_commit_is_acknowledged(patch):
    async def look_up(self, commits):
        return {commit.id for commit in commits}

    patch.setattr(writer.Writer, "_look_up", look_up)


@caught_by("waits")
def a_waiting_run_never_sleeps(patch):
    async def idle(original, actor, state):
        return await original(actor, state) or (
            not actor._supervisor.draining and await actor._crew.listen(math.inf)
        )

    _wrap(patch, run_actor.RunActor, "_idle", idle)


@caught_by("waits")
def a_restart_drops_a_wait(patch):
    def decide(original, recover, run):
        original(recover, run)
        for wait in list(run.state.waits.values()):
            waits.close_wait(run, wait, ev.CLOSING[wait.face](outcome="cancelled"))

    _wrap(patch, steps.Recover, "decide", decide)
