"""The promises, checked by holding the journal against what the world saw."""

import collections
import itertools
import math

from actors import RunState
from actors import events as ev
from actors._core.data.promises import broken_promises
from actors._core.fold.run import apply
from actors._core.format.codec import decode_wait
from actors._core.format.rows import run_row
from actors._core.format.stored_wait import StoredWait
from actors.abc import Filter, Need
from actors.journals import check

from .agents import effect_of, grant_key, is_forbidden, is_gated
from .outcomes import check_outcomes, is_background
from .team import check_votes

_GOES_ON = ("approved", "answered", "completed", "retried")
_ALL = 100_000


class Log:
    """One run as the journal has it. `own` leaves out the events that a fork copied.

    If the rows begin with those of `earlier`, only the rest are decoded and folded.
    """

    def __init__(self, run_id, rows, earlier):
        self.id = run_id
        self.rows = list(rows)
        has_grown = earlier is not None and self.rows[: len(earlier.rows)] == earlier.rows
        self.events, self.states = (earlier.events[:], earlier.states[:]) if has_grown else ([], [])
        self.events += [row.event() for row in self.rows[len(self.events) :]]
        for event in self.events[len(self.states) :]:
            self.states.append(apply(self.states[-1] if self.states else None, event))
        self.state = self.states[-1]
        is_fork = run_id.startswith("fork") and "~" not in run_id
        self.own = [
            event for event in self.events if not is_fork or rows[event.seq].commit_id != rows[0].commit_id
        ]
        self.by_call = collections.defaultdict(list)
        for event in self.events:
            if hasattr(event, "call_id"):
                self.by_call[event.call_id].append(event)
        said = [self.events[0].prompt.content, *(one.content for one in self.of(ev.ModelCalled))]
        names = [part.name for content in said for part in content if hasattr(part, "arguments")]
        self.tools = {f"c{number}": name for number, name in enumerate(names, 1)}

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def is_own(self, event):
        return bool(self.own) and event.seq >= self.own[0].seq

    def position(self, event):
        return self.rows[event.seq].position


async def _logs(world, journal):
    index = {row.run_id: row for _, row in await journal.runs(Filter(), 0, _ALL)}
    found = await journal.read(dict.fromkeys(index, 0))
    world.logs = {run_id: Log(run_id, rows, world.logs.get(run_id)) for run_id, rows in found.items()}
    return index, world.logs


def is_left_for_its_caller(world, journal, row):
    """Whether a guarded call still has time to be taken. After a storm, that takes a clock that was put back."""
    return row.need is Need.CALLER and world.reached["clock step"] and row.deadline > journal.now() * 1000


async def check_at_rest(world, journal, waits):
    """With no faults and nothing happening, each run has ended or waits. Gives those that wait in `ctx.ask`."""
    asking = set()
    for wait in waits:
        if decode_wait(wait.id, wait.data).inline:
            asking.add(wait.run_id)
        if wait.expires_at is not None and wait.expires_at < journal.now() * 1000:
            world.fail("liveness", f"{wait.id} still waits past its deadline")
    for _, row in await journal.runs(Filter(), 0, _ALL):
        if row.need and row.run_id not in asking and not is_left_for_its_caller(world, journal, row):
            world.fail("liveness", f"{row.run_id} needs {row.need.name} and nobody works on it")
    if waits:
        world.reached["waits at rest"] += 1
        _check_indexes(world, *await _logs(world, journal), waits)
    return asking


async def check_all(world, agents, limits, journal):
    world.forget_the_deleted()
    index, logs = await _logs(world, journal)
    _check_indexes(world, index, logs, [wait for _, wait in await journal.waiting(Filter(), None, 0, _ALL)])
    _check_acknowledged(world, logs)
    _check_sessions(world, logs)
    check_outcomes(world, logs, agents["top"], limits)
    entries = collections.defaultdict(list)
    for entry in world.entries:
        starts = logs[entry.run_id].of(ev.ToolStarted) if entry.run_id in logs else []
        if entry.attempt is None:
            if entry.run_id not in logs or entry.position < logs[entry.run_id].rows[0].position:
                continue  # It belongs to a run that was deleted.
            _find_attempt(world, logs[entry.run_id], entry)
        if entry.run_id not in world.deleted or any(start.key == entry.key for start in starts):
            entries[entry.run_id, entry.call_id].append(entry)
    for log in logs.values():
        world.reached.update(event.kind for event in log.own)
        if log.state.end is None:
            world.fail("liveness", f"{log.id} never ended: it is {log.state.status}")
        for problem in broken_promises(log.events):
            world.fail("history", f"{log.id}: {problem}")
        _check_writers(world, log)
        _check_stop(world, log, logs)
        _check_records(world, log)
        for call_id in log.tools:
            mine = entries.pop((log.id, call_id), [])
            _check_gate(world, log, call_id, agents[log.state.agent], logs)
            check_votes(world, log, call_id)
            _check_entries(world, log, call_id, mine)
            _check_repeats(world, log, call_id)
            _check_result(world, log, call_id, mine)
    for run_id, call_id in entries:
        world.fail("no repeat", f"{call_id} of {run_id} ran, and the journal has no such call")
    is_worth_checking = world.reached["snapshot read"] or world.reached["tool_detached"]
    for problem in (await check(world.journal)).problems if is_worth_checking else ():
        world.fail("indexes", f"{problem.run_id}: {problem.message}")
    if left := (await journal.due(_ALL)).run_ids:
        world.fail("liveness", f"{left} are still due")


def _find_attempt(world, log, entry):
    """A guarded body is in the latest attempt that its process had started."""
    starts = log.of(ev.ToolStarted)
    entry.attempt = len(starts) + 1
    for attempt, start in enumerate(starts, 1):
        writer, _ = world.writers[log.rows[start.seq].commit_id, log.id]
        if writer == entry.process and log.position(start) <= entry.position:
            entry.attempt, entry.key = attempt, starts[0].key


def _check_indexes(world, index, logs, waits):
    for log in logs.values():
        if index[log.id] != run_row(log.state):
            world.fail("indexes", f"{index[log.id]} is not {run_row(log.state)}")
    folded = {wait.id: StoredWait.of(wait) for log in logs.values() for wait in log.state.open_waits()}
    if folded != {wait.id: decode_wait(wait.id, wait.data) for wait in waits}:
        world.fail("indexes", f"the waiting records are {list(folded)}, and the index differs")


def _check_acknowledged(world, logs):
    """Whatever a caller was told is stored, and whatever was refused is not."""
    for run_id, _ in world.started - {(log.id, log.state.identity) for log in logs.values()}:
        world.fail("acknowledged", f"the run {run_id} was lost")
    for (run_id, _), text in world.messages:
        if [message.text for message in logs[run_id].state.messages].count(text) != 1:
            world.fail("acknowledged", f"{run_id} does not hold {text!r} once")
    for state in world.states:
        states = logs[state.run_id].states if state.run_id in logs else []
        if len(states) < state.next_seq or state != RunState(states[state.next_seq - 1]):
            world.fail("fold", f"{state.run_id} at {state.next_seq} events was not the fold of those events")
    for decision in world.decisions.values():
        if (decision.record.run_id, decision.identity) in world.gone:
            continue
        # A yes that edits a record is stored as an amendment and then a vote.
        kinds = ev.RecordAmended if decision.outcome == "amended" else ev.WaitClosed | ev.VoteCast
        stored = [
            event
            for event in logs[decision.record.run_id].own
            if isinstance(event, kinds) and event.decision_id == decision.by
        ]
        is_second_vote = not stored and any(
            (vote.record_id, vote.by) == (decision.record.id, getattr(decision.person, "name", None))
            for vote in logs[decision.record.run_id].of(ev.VoteCast)
        )
        times = {"acknowledged": [not is_second_vote], "refused": [0], "unknown": [0, 1]}
        if len(stored) not in times[decision.heard]:
            world.fail(
                "acknowledged", f"{decision.by} was {decision.heard}, and is stored {len(stored)} times"
            )


def _check_sessions(world, logs):
    """The runs of a session take turns."""
    spans = collections.defaultdict(list)
    for log in logs.values():
        work = [event for event in log.own if isinstance(event, ev.ModelCalled | ev.ToolStarted)]
        if work and log.state.parent is None and not log.state.is_guarded:
            spans[log.state.session_id].append((log.position(work[0]), log.rows[-1].position, log.id))
    for runs in map(sorted, spans.values()):
        for (_, end, first), (start, _, second) in itertools.pairwise(runs):
            if start < end:
                world.fail("sessions", f"{second} worked before {first} had ended")


def _check_writers(world, log):
    for event in log.own:
        if isinstance(event, ev.ToolStarted | ev.ModelCalled | ev.ToolInterrupted | ev.RunRecovered):
            writer, holder = world.writers[log.rows[event.seq].commit_id, log.id]
            if writer != holder:
                world.fail(
                    "fencing", f"{writer} stored {event.kind} in {log.id} while {holder} had the lease"
                )


def _check_stop(world, log, logs):
    stop = next(iter(log.of(ev.StopRequested)), None)
    if stop is None:
        return
    # The stop is recorded by an order, or else in the run's own log.
    recorded_at = min(log.position(stop), world.orders.get((log.id, log.state.identity), math.inf))
    for below in (other for other in logs.values() if (other.id + "~").startswith(log.id + "~")):
        branch = logs.get("~".join(below.id.split("~")[:2]))
        if branch is not log and "~" not in log.id and is_background(branch) and not stop.ends_background:
            continue
        for event in below.events:
            goes_on = isinstance(event, ev.WaitClosed) and event.outcome in _GOES_ON
            starts = isinstance(event, ev.RunStarted | ev.ToolStarted | ev.ModelCalled | ev.WaitOpened)
            is_later = below.rows[event.seq].commit_id != log.rows[stop.seq].commit_id or below is log
            if (goes_on or starts) and is_later and below.position(event) > recorded_at:
                world.fail("cancel wins", f"{below.id} has {event.kind} after {log.id} was stopped")
    if log.state.end is not None and log.state.status != stop.status:
        world.fail("cancel wins", f"{log.id} was to end as {stop.status}, and is {log.state.status}")
    asked_for = (
        world.cancels_asked & {(log.id, log.state.identity), (log.id, None)} or stop.reason is not None
    )
    if isinstance(stop, ev.CancelRequested) and log.is_own(stop) and not asked_for:
        world.fail("waits", f"{log.id} was cancelled, and nobody asked for that")


def _check_records(world, log):
    """A wait ends by a real decision on what its maker saw, or for a cause: never by a restart."""
    for event in log.own:
        if not isinstance(event, ev.WaitClosed):
            continue
        before = log.states[event.seq - 1]
        wait = before.open_wait(event.record_id)
        world.reached[f"{wait.kind} {event.outcome}"] += 1
        is_late = wait.expires_at is not None and wait.expires_at <= event.at
        if event.decision_id is not None:
            made = world.decisions[event.decision_id]
            # For a team, an edit that changes nothing is no edit.
            value = None if wait.approvers and made.value == wait.arguments else made.value
            meant = (made.identity, made.record.id, made.record.revision, made.outcome, value)
            if meant != (wait.identity, wait.id, wait.revision, event.outcome, event.value) or is_late:
                world.fail("approval", f"{wait.id} was decided as {event}, and {made.by} meant {meant}")
        elif event.outcome == "expired" or (wait.face, event.outcome) == ("timer", "completed"):
            if not is_late:
                world.fail("waits", f"{wait.id} expired early")
        elif event.grant is None:
            closed = wait.face in before.closed and wait.face in world.closed_channels
            if event.outcome != "cancelled" or not (before.stop or closed or wait.inline):
                world.fail("waits", f"{wait.id} was {event.outcome} by nobody")


def _check_gate(world, log, call_id, agent, logs):
    tool, reviewed = log.tools[call_id], None
    for event in filter(log.is_own, log.by_call[call_id]):
        if isinstance(event, ev.ApprovalRequested):
            reviewed = None
        elif isinstance(event, ev.ApprovalDecided) and event.approved:
            reviewed = _reviewed(world, log, event, logs)
        elif isinstance(event, ev.InputDecided) and log.state.record(event.record_id).request == "with what?":
            reviewed = None
        elif isinstance(event, ev.ToolStarted):
            needs_review = reviewed is not None or is_gated(agent, tool, event.arguments)
            if is_forbidden(agent, event.arguments) or (needs_review and event.arguments != reviewed):
                world.fail(
                    "approval", f"{call_id} of {log.id} ran on {event.arguments}; approved: {reviewed}"
                )


def _reviewed(world, log, event, logs):
    """The arguments that a person really approved, or None."""
    made = world.decisions.get(event.decision_id or event.by)
    if made is None or made.outcome != "approved":
        return None
    approved = made.value or made.record.reviewed_arguments
    if event.grant is None:
        return approved
    world.reached["grant used"] += 1
    wait, source = log.state.record(event.record_id), logs[made.record.run_id]
    given = source.state.record(made.record.id)
    given_at, used_at = source.rows[given.seq].position, log.position(event)
    for session, key, asked_at, done_at in world.revocations:
        if (session, key) == (wait.session_id, event.grant) and given_at <= asked_at and done_at < used_at:
            return None
    if (given.session_id, given.agent, given.tool) != (wait.session_id, wait.agent, wait.tool):
        return None
    if (given.request, given.closed.sandbox) != (wait.request, event.sandbox):
        return None
    covers = (
        approved == wait.arguments if made.remember is True else made.remember == grant_key(wait.arguments)
    )
    return wait.arguments if covers else None


def _check_entries(world, log, call_id, entries):
    """Each real entry of a body has a start of its own, stored first, by that process, with those arguments."""
    starts = [event for event in log.by_call[call_id] if isinstance(event, ev.ToolStarted)]
    if len({entry.attempt for entry in entries}) < len(entries):
        world.fail("no repeat", f"one attempt at {call_id} of {log.id} was entered twice")
    for entry in entries:
        name = f"{call_id}.{entry.attempt} of {log.id}"
        start = starts[entry.attempt - 1] if entry.attempt <= len(starts) else None
        if start is None or log.position(start) > entry.position:
            world.fail("no repeat", f"{name} ran before its start was stored")
        elif world.writers[log.rows[start.seq].commit_id, log.id][0] != entry.process:
            world.fail("no repeat", f"{name} ran in {entry.process}, which did not store its start")
        elif start.arguments != entry.arguments:
            world.fail("approval", f"{name} ran on {entry.arguments}, not {start.arguments}")
        elif entry.key != starts[0].key:
            world.fail("no repeat", f"{name} had another idempotency key than the first attempt")
        elif _was_given_up(world, log, start, entry):
            world.fail("no repeat", f"{name} ran after {entry.process} had recorded it as cut off")
        approvals = [one for one in log.by_call[call_id] if isinstance(one, ev.ApprovalDecided)]
        terms = [one.sandbox for one in approvals if start and one.seq < start.seq and log.is_own(one)]
        is_approved = start is not None and log.states[start.seq].calls[call_id].approved
        if entry.sandbox != (terms[-1] if terms and is_approved and not log.state.is_guarded else None):
            world.fail("approval", f"{name} has another sandbox than its approval gave")
        given = [event.value for event in log.by_call[call_id] if isinstance(event, ev.InputDecided)]
        if any(answer not in given for answer in entry.answers):
            world.fail("waits", f"{name} got an answer that was not given to it")


def _was_given_up(world, log, start, entry):
    """Another process may do that to one that was paused, which cannot know."""
    return any(
        isinstance(event, ev.ToolInterrupted | ev.WaitOpened | ev.ToolCompleted)
        and log.position(start) < log.position(event) <= entry.position
        and world.writers[log.rows[event.seq].commit_id, log.id][0] == entry.process
        for event in log.by_call[entry.call_id]
    )


def _check_repeats(world, log, call_id):
    """A write starts again only after someone has said so: by `retry`, or by ending a wait that it asked for."""
    if effect_of(log.tools[call_id]) not in ("write", "agent"):
        return
    may_start = True
    for event in log.by_call[call_id]:
        if isinstance(event, ev.ToolStarted):
            if not may_start:
                world.fail("no repeat", f"the write {call_id} of {log.id} was started again unasked")
            may_start = False
        elif isinstance(event, ev.ApprovalUpheld | ev.ToolPaused):
            may_start = True
        elif isinstance(event, ev.WaitClosed) and not (wait := log.state.record(event.record_id)).inline:
            has_asked = wait.request is not None or wait.face == "timer"
            asked_by_tool = has_asked and not wait.in_doubt and event.outcome in _GOES_ON
            may_start = may_start or asked_by_tool or event.outcome == "retried"


def _check_result(world, log, call_id, entries):
    """There is one result, and it tells the truth."""
    events, name = log.by_call[call_id], f"{call_id} of {log.id}"
    results = [event for event in events if isinstance(event, ev.ToolCompleted | ev.ToolDenied)]
    if len(results) != 1:
        if results or log.state.end is not None:
            world.fail("one result", f"{name} has {len(results)} results")
        return
    [result] = results
    if (
        not log.is_own(result)
        or isinstance(result, ev.ToolDenied)
        or effect_of(log.tools[call_id]) in ("agent", "listing")
        or isinstance(events[0], ev.ToolDetached)
    ):
        return
    if result.is_error:
        # A body that asked to wait has run, but has said that its work is still to come.
        worked = [entry for entry in entries if not type(entry.returned).__name__.startswith("Needs")]
        if worked and "did not run" in str(result.content):
            world.fail("one result", f"{name} ran, and its result is {result.content}")
        return
    decided = [event.value for event in events if isinstance(event, ev.WaitClosed)]
    attempts = sum(isinstance(event, ev.ToolStarted) for event in events)
    returned = [entry.returned for entry in entries if entry.attempt == attempts]
    if result.content not in returned + decided[-1:]:
        world.fail("one result", f"{name} has the result {result.content!r}, which nothing gave")
