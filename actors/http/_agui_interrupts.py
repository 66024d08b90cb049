"""Waiting records as AG-UI interrupts, and resume entries as decisions.

In AG-UI a run ends with its interrupts, and the next request must answer them all. Here each is a record, which anyone
may have decided or amended meanwhile. So an interrupt's id names the revision that was shown, and an entry that comes
too late decides nothing and is reported. The decisions go through the same code as those of the other routes.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any

from ag_ui import core as ui

import actors
from actors.records import ApprovalRecord, InputRecord, Record

from .. import _views
from .._views import JsonObject
from ._access import Action, Caller
from ._agui_input import ResumeEntry
from ._agui_transcript import call_id, dump
from ._decisions import Answer, Approve, Decision, Deny, Resolve, decide
from ._reading import Body, Object, checked
from ._records import record_view, standing

_ABANDONED = "The user cancelled the request."


class _Verdict(Body):
    approved: bool
    editedArgs: Object | None = None
    """Run on these instead. They replace the whole object."""
    reason: str | None = None
    remember: bool | str = False


class _Outcome(Body):
    result: Any = None
    error: str | None = None
    retry: bool = False
    """Run the call again. For a call in doubt this may repeat its effect."""


async def interrupt_of(caller: Caller, record: Record) -> JsonObject:
    """Its id names the revision, so that a resume never decides on something other than what was shown."""
    reason, message, schema = _prompt(record)
    if "approvers" in record.metadata:
        message += f" ({_views.tally(record)})"
    interrupt = ui.Interrupt(
        id=record.id if record.revision == 1 else f"{record.id}@{record.revision}",
        reason=reason,
        message=message,
        tool_call_id=call_id(record.run_id, record.call_id),
        response_schema=schema,
        expires_at=record.metadata.get("expires_at"),
    )
    # The record is added afterwards, since pydantic would copy all of it in one go.
    return dump(interrupt) | {"metadata": {"actors": await record_view(caller, record)}}


def _prompt(record: Record) -> tuple[str, str, JsonObject | None]:
    if isinstance(record, InputRecord):
        return "input_required", record.question, record.schema
    if isinstance(record, ApprovalRecord):
        schema: JsonObject = _Verdict.model_json_schema() | {"title": "Approval"}
        if "schema" not in record.metadata:
            del schema["properties"]["editedArgs"]
        if record.approvers:
            del schema["properties"]["remember"]
        why = (record.request or {}).get("reason")
        return "tool_call", f"Approve {record.tool_name}?" + (f" {why}" if why else ""), schema
    doubt = record.kind == "in_doubt"
    message = "may or may not have taken effect." if doubt else "waits for its result."
    return (
        f"actors:{record.kind}",
        f"{record.tool_name} {message}",
        _Outcome.model_json_schema() | {"title": "Outcome"},
    )


async def resume(
    caller: Caller, thread: str, entries: Sequence[ResumeEntry], waiting: Collection[str]
) -> tuple[list[Record], list[tuple[str, str]]]:
    """Make the entries' decisions.

    Gives their records, and the id of each that its entry did not decide, with the event that says why:
    `actors.overtaken` if it was decided or changed before that came, and `actors.voted` if it needs more votes.
    """
    records = []
    decisions: dict[str, tuple[Action, Decision] | None] = {}
    undecided: dict[str, str] = {}
    for entry in entries:
        record, seen = await _target(caller, thread, entry)
        if record.id in decisions:
            raise actors.InvalidArguments(
                f"a resume answers each interrupt once, and this repeats {record.id}"
            )
        records.append(record)
        is_passed_on = entry.status == "cancelled" and await _is_for_others(caller, record)
        decisions[record.id] = None if is_passed_on else _decision(record, seen, entry)
        if not record.is_pending:
            undecided[record.id] = "actors.overtaken"
    if len(undecided) < len(decisions) and (left := [name for name in waiting if name not in decisions]):
        raise actors.InvalidArguments(f"a resume answers every interrupt, and this leaves out {left[0]}")
    for name, decision in decisions.items():
        if name not in undecided and decision is not None:
            try:
                if (await decide(caller, name, *decision)).is_pending:
                    undecided[name] = "actors.voted"
            except (actors.AlreadyDecided, actors.StaleRevision):
                undecided[name] = "actors.overtaken"
    return records, list(undecided.items())


async def _is_for_others(caller: Caller, record: Record) -> bool:
    """A client must answer every interrupt, so this is how someone who has no say, or has had it, passes one by."""
    return "approvers" in record.metadata and not (await standing(caller, record)).is_wanted


async def _target(caller: Caller, thread: str, entry: ResumeEntry) -> tuple[Record, int]:
    amended = re.fullmatch(r"(.+)@([0-9]{1,9})", entry.interrupt_id)
    name, revision = (amended[1], int(amended[2])) if amended else (entry.interrupt_id, 1)
    record = await caller.record(name)
    if record.session_id != thread:
        raise actors.NotFound(f"this thread has no interrupt {name!r}")
    if entry.status == "resolved" and "expired" in (record.status, record.metadata.get("outcome")):
        raise actors.AlreadyDecided(record)
    return record, revision


def _decision(record: Record, revision: int, entry: ResumeEntry) -> tuple[Action, Decision] | None:
    if entry.status == "cancelled":
        return _abandon(record, revision)
    if record.kind == "input":
        return "answer", Answer(revision=revision, value=entry.payload)
    if record.kind == "approval":
        said = checked(_Verdict, entry.payload, "the payload")
        if not said.approved:
            return "deny", Deny(revision=revision, reason=said.reason)
        return "approve", Approve(
            revision=revision, reason=said.reason, arguments=said.editedArgs, remember=said.remember
        )
    outcome = checked(_Outcome, entry.payload, "the payload")
    if len(outcome.model_fields_set - (set() if outcome.retry else {"retry"})) != 1:
        raise actors.InvalidArguments("the payload has exactly one of result, error and retry")
    if outcome.retry:
        return "retry", Decision(revision=revision)
    return "resolve", Resolve(revision=revision, result=outcome.result, error=outcome.error)


def _abandon(record: Record, revision: int) -> tuple[Action, Decision] | None:
    match record.kind:
        case "approval":
            return "deny", Deny(revision=revision, reason=_ABANDONED)
        case "input":
            return "dismiss", Decision(revision=revision)
        case "deferred":
            return "resolve", Resolve(revision=revision, error=_ABANDONED)
        case _:  # giving up says nothing of what a call in doubt did, so it goes on waiting
            return None
