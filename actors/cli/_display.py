"""Records, events and runs as lines of text for a person.

What someone must see in order to decide is shown whole, with `exact`, and the rest is cut short, with `brief`. Values
are written as JSON, so that no text in one can pass for the command's own words. Nothing here prints: `_terminal` does.
"""

from __future__ import annotations

import datetime
import json
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import actors
from actors import events
from actors.messages import BackgroundResult, Text, ToolCall
from actors.records import ApprovalRecord, DeferredToolRecord, InputRecord, Record, TimerRecord

from ._journal import command_line
from ._values import choices_of, is_numbered

_BRIEF = 160
# A later time may not fit in a datetime.
_A_CENTURY = 100 * 365 * 86_400
_COMMANDS = {
    "approval": (["approve"], ["deny"]),
    "input": (["answer", "VALUE"], ["dismiss"]),
    "deferred": (["resolve", "RESULT"],),
    "in_doubt": (["resolve", "RESULT"], ["retry"]),
    "timer": (),
}


def exact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def brief(value: object) -> str:
    text = exact(value)
    return text if len(text) <= _BRIEF else f"{text[:_BRIEF]}... ({len(text):,} characters)"


def brief_result(event: events.ToolCompleted | BackgroundResult) -> str:
    return brief(event.content) + " [image]" * len(event.images)


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def when(moment: datetime.datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def when_ms(ms: int) -> str:
    return when(datetime.datetime.fromtimestamp(ms / 1000, datetime.UTC))


def outcome(result: BackgroundResult) -> str:
    return f"{result.name} ({result.run_id}) {'failed' if result.is_error else 'gave'} {brief_result(result)}"


def compaction(event: events.HistoryCompacted) -> str:
    return "large results were cut" if event.summary is None else f"summed up as {brief(event.summary)}"


def argument_lines(arguments: object) -> Iterator[str]:
    """Every argument, whole. A text of several lines is shown a quoted line at a time."""
    if not isinstance(arguments, dict) or not arguments:
        yield f"    {exact(arguments)}"
        return
    for key, value in arguments.items():
        label = f"    {exact(key)}: "
        for piece in (value.splitlines(keepends=True) if isinstance(value, str) else None) or [value]:
            yield label + exact(piece)
            label = " " * min(len(label), 24)


def record_lines(record: Record) -> Iterator[str]:
    """What a person must see to decide. Nothing is cut."""
    revision = f", revision {record.revision}" if record.revision > 1 else ""
    ends = "wakes" if record.kind == "timer" else "expires"
    deadline = "" if record.expires_at is None else f", {ends} {when(record.expires_at)}"
    yield f"{record.id} (agent {record.metadata.get('agent')}{revision}{deadline})"
    if isinstance(record, ApprovalRecord):
        reason = f" ({record.request['reason']})" if record.request else ""
        yield f"  {record.tool_name} needs approval{reason}, with these arguments:"
        yield from argument_lines(record.reviewed_arguments)
        yield from _approval_lines(record)
    elif isinstance(record, InputRecord):
        yield from _question_lines(record)
    elif isinstance(record, TimerRecord):
        yield f"  {record.tool_name} sleeps"
    elif record.kind == "in_doubt":
        yield f"  {record.tool_name} is in doubt: {record.metadata.get('note')}"
        yield from argument_lines(record.request)
        if (key := record.metadata.get("idempotency_key")) is not None:
            yield f"  its idempotency key is {key}"
    else:
        yield f"  {record.tool_name} waits for an outside result to this request:"
        yield from argument_lines(record.request)
    if isinstance(record, ApprovalRecord | DeferredToolRecord) and record.approvers:
        yield from _team_lines(record)


def text_lines(text: str) -> Iterator[str]:
    """A text with its lines and tabs. The bar before each keeps it from passing for the command's own words."""
    return (
        f"  | {line.expandtabs(4)}" for line in re.split(r"\r?\n", text.removesuffix("\n").removesuffix("\r"))
    )


def _approval_lines(record: ApprovalRecord) -> Iterator[str]:
    notes = record.metadata
    if "requested_arguments" in notes:
        yield f"  {notes.get('edited_by') or 'someone'} edited them. It first asked for:"
        yield from argument_lines(notes["requested_arguments"])
    if "sandbox" in notes:
        yield f"  in this sandbox: {exact(notes['sandbox'])}"
    if record.preview is not None:
        yield "  preview:"
        yield from text_lines(record.preview)
    if notes.get("grant_keys") and not record.approvers:
        yield f"  keys to remember it by: {exact(notes['grant_keys'])}"


def _team_lines(record: ApprovalRecord | DeferredToolRecord) -> Iterator[str]:
    for rule in record.approvers:
        roles = f" with the role {' or '.join(rule.roles)}" * bool(rule.roles)
        never = f", and never {' or '.join(rule.exclude)}" * bool(rule.exclude)
        what = "a retry" if record.kind == "in_doubt" else "it"
        yield f"  {what} takes {rule.count} {'person' if rule.count == 1 else 'people'}{roles}{never}"
        if rule.escalate_after is not None:
            since = when(record.created_at + datetime.timedelta(seconds=min(rule.escalate_after, _A_CENTURY)))
            yield f"    from {since}, the role {' or '.join(rule.escalate_to)} will do too"
    for vote in record.votes:
        yield f"  {vote.by} voted at {when(vote.at)}" + f": {vote.reason}" * bool(vote.reason)
    yield f"  votes: {len(record.votes)} given, {record.votes_needed} more needed"


def _question_lines(question: InputRecord) -> Iterator[str]:
    yield f"  {question.tool_name} asks:"
    yield from text_lines(question.question)
    choices = choices_of(question)
    for number, choice in enumerate(choices, 1):
        yield f"    {f'{number})' if is_numbered(choices) else '-'} {exact(choice)}"
    if choices and "enum" not in (question.schema or {}):
        yield "    or an answer in your own words"
    if question.schema and not choices:
        yield f"  the answer must fit {exact(question.schema)}"


def deciding_lines(args: Namespace, record: Record) -> Iterator[str]:
    revision = ["--revision", str(record.revision)] if record.revision > 1 else []
    rules = record.metadata.get("approvers", ())
    who = ["--by", "NAME"] * bool(rules) + ["--role", "ROLE"] * any(rule["roles"] for rule in rules)
    for name, *rest in _COMMANDS[record.kind]:
        yield f"  {command_line(args, name, record.id, *rest, *revision, *who)}"


def event_line(event: events.Event) -> str:
    return f"{event.seq:4}  {when_ms(event.at)}  {event.kind:19} {_detail(event)}".rstrip()


def _detail(event: events.Event) -> str:
    match event:
        case events.RunStarted(prompt=message) | events.MessageSent(message=message):
            return _parts(message.content)
        case events.ModelCalled():
            return _parts(event.content)
        case events.ToolStarted():
            return f"{event.call_id} {brief(event.arguments)}" + (
                f" as {event.child_id}" if event.child_id else ""
            )
        case events.ToolCompleted():
            return f"{event.call_id} {brief_result(event)}"
        case events.TimerSet(expires_at=int(due)):
            return f"{event.record_id} until {when_ms(due)}"
        case events.ToolDetached():
            return f"{event.call_id} goes on as {event.child_id}"
        case events.OutcomeArrived():
            return outcome(event.result)
        case events.HistoryCompacted():
            return compaction(event)
        case events.WaitOpened():
            return f"{event.record_id} {brief(event.arguments if event.request is None else event.request)}"
        case events.VoteCast():
            return " ".join(
                [event.record_id, "by", event.by, *([brief(event.reason)] if event.reason else [])]
            )
        case events.WaitClosed():
            notes = [brief(one) for one in (event.value, event.reason) if one is not None]
            return " ".join([event.record_id, event.outcome, *(["by", event.by] if event.by else []), *notes])
    fields = {
        key: value for key, value in events.dump(event).items() if key not in ("kind", "run_id", "seq", "at")
    }
    return " ".join(f"{key}={brief(value)}" for key, value in fields.items())


def _parts(parts: tuple[object, ...]) -> str:
    return " ".join(
        brief(part.text)
        if isinstance(part, Text)
        else f"{part.name}({brief(part.arguments)})"
        if isinstance(part, ToolCall)
        else f"[{outcome(part)}]"
        if isinstance(part, BackgroundResult)
        else f"[{type(part).__name__.lower()}]"
        for part in parts
    )


def status_line(state: actors.RunState[Any]) -> str:
    if state.status is actors.Status.AWAITING_CALLER:
        return f"run {state.run_id}: {state.status}: its call may run, and does once its caller asks for it again"
    return f"run {state.run_id}: {state.status}" + (f": {state.error}" if state.error else "")
