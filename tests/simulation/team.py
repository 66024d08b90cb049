"""The rules of the tools that a team approves, its people, and a count of their votes that asks only the people."""

import actors
from actors import Approver, Approvers
from actors import events as ev

_ESCALATE_AFTER = 0.4
STAFF = (
    *(
        Approver(name, roles=["finance"])
        for name in ("first", "first", "second", "second", "third", "requester")
    ),
    Approver("lawyer", roles=["legal"]),
    Approver("manager", roles=["board"]),
    Approver("intern"),
    None,
)


def _finance(count):
    escalation = {"escalate_after": _ESCALATE_AFTER, "escalate_to": ["board"]}
    return Approvers(count, roles=["finance"], exclude=["requester"], **escalation)


def rules_for(arguments):
    return [[], [_finance(1)], [_finance(2)], [_finance(2), Approvers(roles=["legal"])]][arguments["n"] % 4]


def approval(arguments):
    return actors.NeedsApproval(approvers=rules_for(arguments))


def preview(arguments):
    return f"n={arguments['n']}"


def draw_person(world, record, unique_name):
    """Once it is calm, every reviewer is a new person who may decide."""
    if not record.tool_name.startswith("team"):
        return unique_name
    if world.calm or world.chance(0.15):
        return Approver(unique_name, roles=["finance", "legal"])
    return world.pick(*STAFF)


def _counts(person, rule, waited):
    if not isinstance(person, Approver) or person.name == "requester":
        return False
    has_escalated = rule.escalate_after is not None and waited >= rule.escalate_after * 1000
    return rule.roles[0] in person.roles or (has_escalated and "board" in person.roles)


def _waited(log, wait, closing):
    """An escalation stands even if the clock is put back afterwards."""
    about = [one for one in log.own if getattr(one, "record_id", None) == wait.id]
    return max(one.at for one in (*about, closing)) - wait.created_at


def _is_enough(world, log, closing, rules, arguments):
    """Whether enough people said yes, each to these arguments and to the sandbox that the record ended with."""
    wait, voters = log.state.record(closing.record_id), []
    for event in log.own:
        if (
            isinstance(event, ev.VoteCast | ev.WaitClosed)
            and event.record_id == wait.id
            and event.decision_id
        ):
            made = world.decisions[event.decision_id]
            seen = made.record.reviewed_arguments if wait.face == "approval" else made.record.request
            sandbox = made.sandbox or made.record.metadata.get("sandbox")
            if ((made.value or seen), sandbox) == (arguments, closing.sandbox):
                voters.append(made.person)
    waited = _waited(log, wait, closing)
    return all(len({one for one in voters if _counts(one, rule, waited)}) >= rule.count for rule in rules)


def check_votes(world, log, call_id):
    if not log.tools[call_id].startswith("team"):
        return
    name, permit, started = f"{call_id} of {log.id}", None, None
    for event in filter(log.is_own, log.by_call[call_id]):
        if isinstance(event, ev.ToolStarted):
            started, rules = event, rules_for(event.arguments)
            world.reached["started by a quorum"] += len(rules) > 1
            if rules and not (permit and _is_enough(world, log, permit, rules, event.arguments)):
                world.fail("votes", f"{name} ran on {event.arguments} without the votes that those need")
        elif isinstance(event, ev.WaitClosed) and event.outcome in ("approved", "retried"):
            permit = event
        elif isinstance(event, ev.WaitClosed) and event.decision_id is not None:
            wait = log.state.record(event.record_id)
            rules = rules_for(started.arguments) if wait.in_doubt and started else wait.approvers
            person, waited = world.decisions[event.decision_id].person, _waited(log, wait, event)
            # An edit may have left the call with rules that its arguments no longer call for.
            if rules and not any(_counts(person, rule, waited) for rule in (*rules, *wait.approvers)):
                world.fail("votes", f"{wait.id} was {event.outcome} by {person}")


def check_preview(world, record):
    if getattr(record, "preview", None) is not None and record.preview != preview(record.reviewed_arguments):
        world.fail("preview", f"{record.id} shows {record.preview} beside {record.reviewed_arguments}")
