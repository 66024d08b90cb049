"""What hosts and reviewers do, through the public API. Each errand runs in some process, and dies with it."""

import contextlib
import math

import trio

import actors
from actors.records import ApprovalRecord, InputRecord

from . import team
from .agents import Pause, effect_of, grant_key, guarded_body
from .journal import reason_for
from .outcomes import LAST_PROMPT
from .world import Decision

_DELAYS = (0, 0, 0.001, 0.02, 0.5, 2.5)
# A cancel may lose one race against the work that it stops, and one against another stop.
_RACES_LOST = 2


async def start(process, runtime, agent, run_id, session):
    world = process.world
    options = {
        "run_id": run_id,
        "session": session,
        "if_busy": world.pick("reject", "queue", "queue", "replace"),
    }
    how = world.pick("start", "start", "start", "start", "run", "start_tools")
    world.note(process.name, how, *options.values())
    try:
        if how == "run":
            world.cancels_asked.add((run_id, None))
            with trio.move_on_after(world.pick(0, 0.002, 0.3, 5)):
                _saw(process, await runtime.run(agent, "go", **options))
            return
        if how == "start":
            run = await runtime.start(agent, "go", **options)
        else:
            run = await runtime.start_tools(agent, agent.model.calls(), **options)
    except (actors.SessionBusy, actors.LimitExceeded):
        world.note(process.name, "session busy", run_id)
        return
    except actors.InvalidArguments:  # another process made this id, with another prompt
        return
    world.started.add((run_id, run._identity))
    if world.chance(0.4):
        _saw(process, await world.pick(run.wait, run.settle)())


async def guard(process, runtime, agent, call, run_id, session):
    """Ask for a call whose body is ours, and perhaps ask again, give up or be cancelled."""
    world = process.world
    world.cancels_asked.add((run_id, None))
    options = {"run_id": run_id, "session": session, "effect": effect_of(call.name), "pauses": [Pause]}
    for _ in range(world.pick(1, 2, 4)):
        await trio.sleep(world.pick(*_DELAYS))
        world.note(process.name, "guard", run_id)
        body, wait = world.pick(*[guarded_body(process, run_id)] * 7, None), world.pick(0, 0.3, None, None)
        with (
            trio.move_on_after(world.pick(*[math.inf] * 12, 0, 0.002, 0.3)),
            contextlib.suppress(actors.StillWaiting, Pause),
        ):
            await runtime.guard(agent, call, body, wait=wait, take_within=world.pick(1, 8), **options)


async def stop_the_next_turn(process, runtime, agent, run_id, session):
    """Once a run has made a background call and ended, write to its session again, and cancel that run."""
    await (await runtime.get(run_id)).wait()
    next_id = f"next{len(process.world.history)}"
    process.world.note(process.name, "start", next_id)
    with contextlib.suppress(actors.LimitExceeded):
        await runtime.start(agent, "go", run_id=next_id, session=session, if_busy="queue")
        await cancel(process, runtime, next_id)


async def prompt_once_more(process, runtime, agent, session):
    try:
        await runtime.start(agent, "go", run_id=LAST_PROMPT + session, session=session, if_busy="queue")
    except actors.LimitExceeded:
        process.world.full_sessions.add(session)


def _saw(process, state):
    if not process.dead:
        process.world.states.append(state)


async def cancel(process, runtime, run_id):
    world = process.world
    run = await runtime.get(run_id)
    # Now and then a handle is kept for so long that its id has passed to another run.
    await trio.sleep(world.pick(*[0] * 7, 3))
    world.note(process.name, "cancel", run_id)
    world.cancels_asked.add((run_id, run._identity))
    world.tries_left[process.name, run_id] = world.tries_left.get((process.name, run_id), 0) + _RACES_LOST
    state = await run.cancel(reason_for(run_id))
    if not state.status.is_terminal:
        world.fail("cancel wins", f"cancel() of {run_id} returned while it was {state.status}")
    if state.status == "cancelled":
        world.cancelled.add((run_id, run._identity))
    _saw(process, state)


async def send(process, runtime, run_id):
    world = process.world
    text = f"message {len(world.history)}"
    world.note(process.name, "send", run_id)
    with contextlib.suppress(actors.InvalidArguments, actors.LimitExceeded):
        await (run := await runtime.get(run_id)).send(text)
        world.messages.append(((run_id, run._identity), text))


async def fork(process, runtime, run_id):
    world = process.world
    if "~" not in run_id and not run_id.startswith("guarded"):
        events = (await (await runtime.get(run_id)).state()).next_seq
        at, new_id = world.pick(None, world.rng.randrange(events)), f"fork{len(world.history)}"
        world.note(process.name, "fork", run_id, at, new_id)
        world.started.add((new_id, (await runtime.fork(run_id, at=at, new_id=new_id))._identity))


async def resume(process, runtime, run_id):
    process.world.note(process.name, "resume run", run_id)
    await (await runtime.get(run_id)).resume()


async def close(process, runtime, run_id):
    channel = process.world.pick("approval", "input")
    process.world.note(process.name, "close", channel)
    process.world.closed_channels.add(channel)
    await (runtime.close_approvals() if channel == "approval" else runtime.close_input())


async def revoke(process, runtime, run_id):
    world = process.world
    session = (await (await runtime.get(run_id)).state()).session_id
    for grant in await runtime.grants(session):
        before = world.position
        with contextlib.suppress(actors.NotFound):
            await runtime.revoke(session, grant)
            world.note(process.name, "revoke", session, grant.key)
            world.revocations.append((session, grant.key, before, world.position))


async def delete(process, runtime, agent, run_id, session):
    """Delete a run's session, and perhaps give its id to a new run."""
    world = process.world
    await trio.sleep(world.pick(*_DELAYS))
    try:
        await runtime.delete_session(session)
    except actors.SessionBusy:
        return
    if run_id.startswith("r") and "~" not in run_id and world.chance(0.7):
        await start(process, runtime, agent, run_id, None if session == run_id else session)


MEDDLING = (cancel, cancel, cancel, cancel, send, fork, resume, close, revoke)


async def listen(process, runtime, kind, heard):
    """Follow one of the endless iterators, and pick it up again after a fault."""
    cursor = None
    while True:
        records = getattr(runtime, kind)(after=cursor)
        try:
            async for record in records:
                heard.add(record.id)
                if kind == "deferred" and record.metadata.get("outcome_unknown"):
                    process.world.fail("no repeat", f"deferred() gave {record.id}, which is in doubt")
        except actors.JournalError:
            cursor = records.cursor
            await trio.sleep(0.5)


async def review(process, runtime, record_id):
    """Look at a record, think, and decide what was seen, whatever has become of it since."""
    world = process.world
    record = await runtime.record(record_id)
    identity = world.records[record.id]
    if not world.calm:
        await trio.sleep(world.pick(*_DELAYS))
    by = f"person{len(world.decisions)}"
    decision, method, options = _choose(world, runtime, record, by)
    world.decisions[by], decision.identity = decision, identity
    # A grant is traced to its maker by name.
    decision.person = by if decision.remember else team.draw_person(world, record, by)
    team.check_preview(world, record)
    world.note(process.name, decision.outcome, record_id, by, options)
    with trio.move_on_after(world.pick(0, 0.001) if world.chance(0.05) and not world.calm else 1000):
        try:
            await _insist(world, method, record, by=decision.person, decision_id=by, **options)
            decision.heard = "acknowledged"
        except (
            actors.AlreadyDecided,
            actors.StaleRevision,
            actors.InvalidArguments,
            actors.NotAllowed,
        ) as refusal:
            world.note(process.name, type(refusal).__name__, by)
            # An amendment or a vote is only known again until the next amendment.
            is_lasting = decision.outcome != "amended" and not (
                process.unsure and record.metadata.get("approvers")
            )
            decision.heard = "refused" if is_lasting else "unknown"


async def _insist(world, method, record, **options):
    try:
        await method(record, **options)
    except actors.JournalError:
        await trio.sleep(world.pick(0, 0.5))
        await method(record, **options)


def _choose(world, runtime, record, by):
    pick, arguments = world.pick, {"n": world.rng.randrange(1000), "act": "quick"}
    if isinstance(record, ApprovalRecord):
        return _judge(world, runtime, record, by, arguments)
    if record.kind == "timer":
        return Decision(by, record, "amended"), runtime.amend, {"expires_in": 0.3}
    if isinstance(record, InputRecord):
        if world.chance(0.15):
            return Decision(by, record, "cancelled"), runtime.dismiss, {}
        return Decision(by, record, "answered", arguments), runtime.answer, {"value": arguments}
    return pick(
        (Decision(by, record, "completed", by), runtime.resolve, {"result": by}),
        (Decision(by, record, "failed", by), runtime.resolve, {"error": by}),
        (Decision(by, record, "retried"), runtime.retry, {}),
    )


def _judge(world, runtime, record, by, edit):
    pick, seen = world.pick, record.reviewed_arguments
    if "n" not in seen:
        edit = {"prompt": by}
    elif seen["act"] == "needs_approvers":
        edit["act"] = seen["act"]
    what = pick("approve", "approve", "approve", "remember", "remember", "edit", "deny", "amend")
    if record.votes and world.chance(0.3):
        what = pick("edit", "amend")
    elif not record.votes and "who says?" in str(record.request) and world.chance(0.6):
        what = "edit"  # The body then asks again about the edit, and the votes for it may be enough.
    if what == "deny":
        return Decision(by, record, "denied"), runtime.deny, {}
    if what == "amend":
        return Decision(by, record, "amended"), runtime.amend, pick({"arguments": edit}, {"expires_in": 0.3})
    options = {
        "arguments": edit if what == "edit" or world.chance(0.1) else None,
        "remember": what == "remember" and pick(True, grant_key(seen) if "n" in seen else True),
        "sandbox": pick(None, None, by),
    }
    if options["arguments"] is not None and world.chance(0.1):
        options["arguments"] = {"n": "not a number"}
    return Decision(by, record, "approved", *options.values()), runtime.approve, options
