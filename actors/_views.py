"""Runs, records, grants and the audit as JSON, for the command line's `--json` and for the HTTP routes.

Both front ends give the same object for the same thing, so a program written against one can read the
other. `actors.http._schemas` describes these objects: a field that is added here must be added there.
"""

from __future__ import annotations

import datetime
import json
from typing import Any, TypeAlias

import attrs

import actors
from actors._core.data.approvers import person_key
from actors.messages import Progress, ReasoningDelta, TextDelta, TextReset
from actors.records import ApprovalDecision, ApprovalRecord, AuditEntry, DeferredToolRecord, Record

JsonObject: TypeAlias = dict[str, Any]

_LIVE_KINDS: dict[type, str] = {
    TextDelta: "text_delta",
    ReasoningDelta: "reasoning_delta",
    TextReset: "text_reset",
    Progress: "progress",
}
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=list)


def encode(value: object) -> bytes:
    """One line of ASCII, which carries integers of any size and lone surrogates. An iterator is an array."""
    return _ENCODER.encode(value).encode()


def fields(value: Any) -> JsonObject:
    """The fields of an attrs object."""
    return {field.name: _plain(getattr(value, field.name)) for field in attrs.fields(type(value))}


def _plain(value: object) -> object:
    if isinstance(value, datetime.datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value


def record(one: Record) -> JsonObject:
    """A record's payload, which `records.load` reads, and the names that all kinds of record share."""
    shared = {"id": one.id, "kind": one.kind, "call_id": one.call_id, "tool_name": one.tool_name}
    return {**shared, **_payload(one)}


def audit_entry(entry: AuditEntry) -> JsonObject:
    votes = [
        {"by": one.by, "roles": one.roles, "at": _plain(one.at), "reason": one.reason} for one in entry.votes
    ]
    return {**fields(entry), "votes": votes}


def why_not(one: Record, by: actors.Approver | str | None) -> str | None:
    """Why a record's approvers do not take in that person. A question has none."""
    return one.why_not(by) if isinstance(one, ApprovalRecord | DeferredToolRecord) else None


def has_voted(one: Record, by: actors.Approver | str | None) -> bool:
    name = by.name if isinstance(by, actors.Approver) else by or ""
    return any(person_key(vote["by"]) == person_key(name) for vote in one.metadata.get("votes", ()))


def tally(one: Record) -> str:
    """The votes of a waiting record that has approvers, in words."""
    names, needed = [vote["by"] for vote in one.metadata["votes"]], one.metadata["votes_needed"]
    given = f"{', '.join(names)} voted for it" if names else "nobody has voted"
    return f"{given}, and it needs {needed}{' more' * bool(names)} vote{'s' * (needed > 1)}"


def _payload(one: Record | ApprovalDecision) -> JsonObject:
    """`records.dump` would copy objects and arrays in one go, however large. They are JSON, so they go around it."""
    values = attrs.asdict(one, recurse=False)
    held = {name: value for name, value in values.items() if isinstance(value, dict | list) and value}
    if values.get("decision") is not None:
        held["decision"] = _payload(values["decision"])
    emptied: JsonObject = dict.fromkeys(held)
    dumped = actors.records.dump(attrs.evolve(one, **emptied))
    return {**dumped.get("payload", dumped), **held}


async def run_state(
    run: actors.Run[Any], state: actors.RunState[Any] | None = None, pending: list[Record] | None = None
) -> JsonObject:
    """A run in the given `state`, or as it is now.

    The records under "pending" are the run's own, unless the caller passes others, such as a list that takes
    in those of its sub-agents. The long lists are iterators, so that they can be written a piece at a time.
    """
    state = await run.state() if state is None else state
    messages = state.messages  # read by index, since iterating over it copies them all at once
    return {
        **fields(await run.summary()),
        "status": state.status,
        "updated_at": _plain(state.updated_at),
        "in_background": state.in_background,
        "output": state.output,
        "structured_output": await _structured_output(run, state),
        "error": state.error,
        "error_code": state.error_code,
        "steps": state.steps,
        "usage": fields(state.usage),
        "cost_usd": state.cost_usd,
        "next_seq": state.next_seq,
        "messages": (actors.messages.dump(messages[n]) for n in range(len(messages))),
        "pending": map(record, state.pending if pending is None else pending),
        "open_calls": map(fields, state.open_calls),
        "map": state.map,
    }


async def _structured_output(run: actors.Run[Any], state: actors.RunState[Any]) -> object:
    # The state may hold the answer as an object of the agent's own type. The last event holds it as JSON.
    if state.structured_output is None:
        return None
    [end] = [event async for event in run.events(state.next_seq - 2)]
    return actors.events.dump(end).get("structured")


def stream_item(item: object) -> JsonObject:
    """An event, or a piece of live text or progress, which is not stored."""
    if isinstance(item, actors.events.Event):
        return actors.events.dump(item)
    return {"kind": _LIVE_KINDS[type(item)], **fields(item)}
