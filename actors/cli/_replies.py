"""What each kind of wait asks at the terminal, and the decision that a reply makes."""

from __future__ import annotations

import actors
from actors.records import ApprovalRecord, DeferredToolRecord, InputRecord, Record

from ._exits import UsageError
from ._values import answer_of, as_arguments, json_or_text, user_name

_SETTLE = "result VALUE, error TEXT, or retry"


def prompt_for(record: Record) -> str:
    if isinstance(record, ApprovalRecord):
        return "Approve? [y]es, [n]o [REASON], [a]lways in this session, [e]dit JSON: "
    if isinstance(record, InputRecord):
        is_boolean = (record.schema or {}).get("type") == "boolean"
        return f"Answer {'y or n ' * is_boolean}(or /dismiss): "
    if record.kind == "in_doubt":
        return f"Find out what happened, then type {_SETTLE} (which may repeat the effect): "
    return f"Wait for `actors resolve`, or type {_SETTLE}: "


async def decide(runtime: actors.Runtime, record: Record, reply: str) -> None:
    """Decide `record` at the revision that was shown. Raises `UsageError` for a reply that means nothing."""
    word, _, rest = reply.strip().partition(" ")
    if isinstance(record, ApprovalRecord):
        await _review(runtime, record, word.lower().removesuffix(","), rest.strip())
    elif isinstance(record, DeferredToolRecord):
        await _settle(runtime, record, word.lower(), rest.strip())
    elif not isinstance(record, InputRecord):
        raise UsageError("a timer takes no reply")
    elif reply.strip() == "/dismiss":
        await runtime.dismiss(record, by=user_name())
    else:
        await runtime.answer(record, answer_of(record, reply.strip()), by=user_name())


async def _review(runtime: actors.Runtime, record: ApprovalRecord, word: str, rest: str) -> None:
    match word:
        case "y" | "yes" if not rest:
            await runtime.approve(record, by=user_name())
        case "a" | "always":
            await runtime.approve(record, by=user_name(), remember=rest or True)
        case "e" | "edit":
            await runtime.approve(record, by=user_name(), arguments=as_arguments(rest))
        case "n" | "no":
            await runtime.deny(record, by=user_name(), reason=rest or None)
        case _:
            raise UsageError("type y, n, a or e")


async def _settle(runtime: actors.Runtime, record: DeferredToolRecord, word: str, rest: str) -> None:
    # Only whole words count, so that a stream of "y" can never repeat an effect.
    match word:
        case "result" if rest:
            await runtime.resolve(record, json_or_text(rest), by=user_name())
        case "error" if rest:
            await runtime.resolve(record, error=rest, by=user_name())
        case "retry" if not rest:
            await runtime.retry(record, by=user_name())
        case _:
            raise UsageError(f"type {_SETTLE}")
