"""What each kind of wait asks at the terminal, and the decision that a reply makes."""

from __future__ import annotations

import actors
from actors.records import ApprovalRecord, DeferredToolRecord, InputRecord, Record

from .. import _views
from ._exits import UsageError
from ._values import answer_of, as_arguments, json_or_text

_RESOLUTIONS = "result VALUE, error TEXT, or retry"


def is_for_others(record: Record, by: actors.Approver | None) -> bool:
    return _views.why_not(record, by) is not None or _views.has_voted(record, by)


def prompt_for(record: Record, by: actors.Approver | None) -> str:
    if is_for_others(record, by):
        return "Wait here for others to decide, or press Enter for the next or Ctrl-D to leave: "
    if isinstance(record, ApprovalRecord):
        always = "" if record.approvers else "[a]lways in this session, "
        return f"Approve? [y]es, [n]o [REASON], {always}[e]dit JSON: "
    if isinstance(record, InputRecord):
        is_boolean = (record.schema or {}).get("type") == "boolean"
        return f"Answer {'y or n ' * is_boolean}(or /dismiss): "
    if record.kind == "in_doubt":
        return f"Find out what happened, then type {_RESOLUTIONS} (which may repeat the effect): "
    return f"Wait for `actors resolve`, or type {_RESOLUTIONS}: "


async def decide(runtime: actors.Runtime, record: Record, reply: str, by: actors.Approver | None) -> Record:
    """Decide `record` at the revision that was shown. Raises `UsageError` for a reply that means nothing."""
    word, _, rest = reply.strip().partition(" ")
    if isinstance(record, ApprovalRecord):
        return await _approve_or_deny(runtime, record, word.lower().removesuffix(","), rest.strip(), by)
    if isinstance(record, DeferredToolRecord):
        return await _resolve(runtime, record, word.lower(), rest.strip(), by)
    if not isinstance(record, InputRecord):
        raise UsageError("a timer takes no reply")
    if reply.strip() == "/dismiss":
        return await runtime.dismiss(record, by=by)
    return await runtime.answer(record, answer_of(record, reply.strip()), by=by)


async def _approve_or_deny(
    runtime: actors.Runtime, record: ApprovalRecord, word: str, rest: str, by: actors.Approver | None
) -> Record:
    match word:
        case "y" | "yes" if not rest:
            return await runtime.approve(record, by=by)
        case "a" | "always":
            return await runtime.approve(record, by=by, remember=rest or True)
        case "e" | "edit":
            return await runtime.approve(record, by=by, arguments=as_arguments(rest))
        case "n" | "no":
            return await runtime.deny(record, by=by, reason=rest or None)
        case _:
            raise UsageError("type y, n or e" if record.approvers else "type y, n, a or e")


async def _resolve(
    runtime: actors.Runtime, record: DeferredToolRecord, word: str, rest: str, by: actors.Approver | None
) -> Record:
    # Only whole words count, so that a stream of "y" can never repeat an effect.
    match word:
        case "result" if rest:
            return await runtime.resolve(record, json_or_text(rest), by=by)
        case "error" if rest:
            return await runtime.resolve(record, error=rest, by=by)
        case "retry" if not rest:
            return await runtime.retry(record, by=by)
        case _:
            raise UsageError(f"type {_RESOLUTIONS}")
