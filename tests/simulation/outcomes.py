"""The promises about background calls: each outcome comes once, and a stopped agent does not start by itself."""

import collections

from actors import events as ev
from actors.messages import BackgroundResult

#: The run that each session gets at the very end, so that the outcomes which wait for a prompt come too.
LAST_PROMPT = "last-"


def is_background(log):
    return log.state.parent is not None and log.state.parent.in_background


def _outcomes_in(log):
    """Those that came to the run itself, and were not copied into it."""
    first = log.events[0].prompt.content if log.is_own(log.events[0]) else ()
    later = [event.result for event in log.own if isinstance(event, ev.OutcomeArrived)]
    return [part for part in (*first, *later) if isinstance(part, BackgroundResult)]


def _was_stopped(log):
    return any(event.ends_background for event in log.of(ev.StopRequested))


def check_outcomes(world, logs, agent, limits):
    sessions = collections.defaultdict(list)
    for log in sorted(logs.values(), key=lambda log: log.rows[0].position):
        sessions[log.state.session_id].append(log)
    for session in sessions.values():
        calls = {log.id: log for log in session if is_background(log)}
        turns = [log for log in session if log.state.parent is None and not log.state.is_guarded]
        started = [log for log in turns if log.is_own(log.events[0]) and _is_by_outcome(log)]
        world.reached["run by outcome"] += len(started)
        for call in calls.values():
            got = [(log, one) for log in turns for one in _outcomes_in(log) if one.run_id == call.id]
            if not got and call.state.session_id in world.full_sessions:
                continue
            result = call.state.calls["c1"].result
            if [(one.content, one.is_error) for _, one in got] != [
                result and (result.content, result.is_error)
            ]:
                world.fail("outcomes", f"{call.id} ended with {result}, and its session got {got}")
            elif got[0][0].id.startswith(LAST_PROMPT) and not (
                agent.outcomes != "start_run"
                or any(map(_was_stopped, session))
                or len(started) >= limits.outcome_chain
            ):
                world.fail("outcomes", f"the outcome of {call.id} started no run")
        for log in started:
            _check_start(world, log, turns[: turns.index(log)], calls, agent, limits)


def _is_by_outcome(log):
    return isinstance(log.events[0].prompt.content[0], BackgroundResult)


def _check_start(world, log, earlier, calls, agent, limits):
    causes = [calls[one.run_id] for one in log.events[0].prompt.content if one.run_id in calls]
    # A run that was cancelled while it queued never had a turn, and a host's batch is not the agent's.
    had_turns = [
        one for one in earlier if not one.state.queued and (_was_stopped(one) or not one.state.batch)
    ]
    if agent.outcomes != "start_run" or all(map(_was_stopped, causes)) or _was_stopped(had_turns[-1]):
        world.fail("stays stopped", f"outcomes started {log.id}, which they must not have")
    in_a_row = earlier[-limits.outcome_chain :]
    if all(_is_by_outcome(one) and one.is_own(one.events[0]) for one in in_a_row):
        world.fail("outcomes", f"{log.id} is one run too many in a row")
