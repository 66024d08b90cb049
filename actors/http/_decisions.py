"""The routes that get a record, and decide it. A body's fields are the runtime method's options."""

from __future__ import annotations

from typing import Any

import actors
from actors.records import Record

from .._views import JsonObject
from ._access import Action, Caller
from ._json_out import JsonReply
from ._operations import Operation, operation
from ._problems import problem_of
from ._reading import Body, Object
from ._records import record_view


class Decision(Body):
    revision: int = 1
    """The revision of the record that the decision's maker saw."""
    decision_id: str | None = None
    """With the same id, a repeated decision gives the first outcome and no 409."""


class Deny(Decision):
    reason: str | None = None


class Approve(Deny):
    arguments: Object | None = None
    """Run on these instead. They replace the whole object."""
    remember: bool | str = False
    """True for identical calls in this session, or one of the record's `metadata.grant_keys`."""
    sandbox: Any = None


class Amend(Decision):
    arguments: Object | None = None
    expires_in: float | None = None
    """Seconds from now."""


class Answer(Decision):
    value: Any


class Resolve(Decision):
    result: Any = None
    error: str | None = None


@operation("GET /records/{record_id}", "read", "Record")
async def get_record(caller: Caller, record_id: str) -> JsonObject:
    """Get a record, waiting or decided."""
    return await record_view(caller, await caller.record(record_id))


async def decide(caller: Caller, record_id: str, action: Action, body: Decision) -> Record:
    """Call the runtime's method named `action`, in the caller's name."""
    needed: list[Action] = [action]
    if isinstance(body, Approve):
        needed += ["amend"] if body.arguments is not None or body.sandbox is not None else []
        needed += ["remember"] if body.remember is not False else []
    record = await caller.record(record_id, *needed)
    decided: Record = await getattr(caller.runtime, action)(record, by=caller.by, **dict(body))
    return decided


def _route(action: Action, model: type[Decision], summary: str) -> Operation:
    votes = action in ("approve", "retry")

    async def handler(caller: Caller, record_id: str, body: Decision) -> JsonReply:
        try:
            record = await decide(caller, record_id, action, body)
        except (actors.AlreadyDecided, actors.StaleRevision, actors.NotAllowed) as refusal:
            problem = problem_of(refusal)
            problem.members["record"] = await record_view(caller, refusal.record)
            raise problem from None
        return JsonReply(await record_view(caller, record), 202 if votes and record.is_pending else 200)

    handler.__name__, handler.__doc__ = action, summary
    return Operation(
        "POST", f"/records/{{record_id}}/{action}", action, "Record", handler, body=model, votes=votes
    )


OPERATIONS = (
    get_record,
    _route("approve", Approve, "Let a call run, or vote for that if it needs several approvers."),
    _route("deny", Deny, "Refuse a call. The model is told the reason."),
    _route("amend", Amend, "Change a waiting record's arguments or deadline. It still waits."),
    _route("answer", Answer, "Answer a question."),
    _route("dismiss", Decision, "Decline to answer a question."),
    _route("resolve", Resolve, "Give a deferred call, or a call in doubt, its result or an error."),
    _route("retry", Decision, "Run a call again. For a call in doubt this may repeat its effect."),
)
