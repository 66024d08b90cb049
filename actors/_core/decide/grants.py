"""Remembered approvals: making a grant from a decision, and finding one that answers a new request.

A grant covers no more than its maker saw. Its key says which calls it is for, and its terms say which
question it answers, and under what sandbox. A request that asks anything else goes to a person.
"""

from __future__ import annotations

import itertools

from ..data import events as ev
from ..data.edits import with_edit
from ..data.errors import DamagedLog, InvalidArguments, NotFound
from ..data.frozen import changed
from ..data.values import JsonObject, copied, same
from ..fold.call import Wait
from ..fold.record_ids import run_of
from ..fold.record_views import moment
from ..fold.session import Grant, Granted, Revoked, Session, Terms, call_key
from .change import Change, Draft, RunDraft


def remember(run: RunDraft, wait: Wait, decision: ev.WaitClosed, choice: bool | str) -> Granted:
    """Add a grant to the run's session."""
    if wait.approvers:
        raise InvalidArguments(f"{wait.id} has approvers, who decide each call, so it cannot be remembered")
    arguments: JsonObject | None = None
    given = None
    if choice is True:
        call, arguments = (
            run.state.calls[wait.call_id],
            wait.arguments if decision.value is None else decision.value,
        )
        given = with_edit(call.given, call.arguments, arguments)
        key = call_key(wait.agent, wait.tool, arguments or {})
    elif isinstance(choice, str) and choice in wait.offered_keys:
        key = choice
    else:
        offered = ", ".join(map(repr, wait.offered_keys)) or "none"
        raise InvalidArguments(f"remember={choice!r} is not a key that {wait.tool} offers: {offered}")
    terms = Terms(reason=wait.request, from_tool=wait.from_tool, sandbox=decision.sandbox, given=given)
    grant = Granted(
        key=key,
        agent=wait.agent,
        tool=wait.tool,
        approval_id=wait.id,
        arguments=arguments,
        by=decision.by,
        terms=terms,
    )
    run.change.session(wait.session_id).emit(grant)
    return grant


def approval_by_grant(run: RunDraft, wait: Wait) -> ev.ApprovalDecided | None:
    """The approval that one of the session's grants gives to a request, if any does."""
    state = run.state
    # A call that asks once more what it was granted has not got on, so this time a person looks.
    is_repeat = wait.again or (wait.from_tool and wait.request in state.calls[wait.call_id].approved_for)
    if is_repeat or wait.approvers or not (state.member or state.granted or state.parent or state.is_guarded):
        return None
    try:
        grants = run.change.session(state.session_id).state.grants
    except DamagedLog:
        return None
    for key in (call_key(state.agent, wait.tool, wait.arguments or {}), *wait.grant_keys) if grants else ():
        for grant in reversed(grants.get((state.agent, wait.tool, key), ())):
            terms = _terms_of(grant, run.change)
            # The caller of a guarded call cannot be held to a sandbox.
            if (
                terms is not None
                and _answers(terms, wait)
                and (terms.sandbox is None or not state.is_guarded)
            ):
                return ev.ApprovalDecided(
                    outcome="approved",
                    by=grant.by,
                    grant=key,
                    grant_approval_id=grant.approval_id or None,
                    sandbox=terms.sandbox,
                )
    return None


def _answers(terms: Terms, wait: Wait) -> bool:
    is_same_call = terms.given is None or wait.given is None or same(terms.given, wait.given)
    return is_same_call and (terms.reason, terms.from_tool) == (wait.request, wait.from_tool)


def add(session: Draft[Session], grant: Granted) -> None:
    """A host may apply its settings at every start, so a grant that the session has is not stored again."""
    known = session.state.grants.get((grant.agent, grant.tool, grant.key), ())
    if not any((one.terms, one.by) == (grant.terms, grant.by) for one in known):
        session.emit(grant)


def kept_by(change: Change, session_id: str) -> list[Granted]:
    """A session's grants in a form that holds in another, where the approvals that made them are not."""
    grants = itertools.chain.from_iterable(change.session(session_id).state.grants.values())
    return [changed(one, terms=terms) for one in grants if (terms := _terms_of(one, change)) is not None]


def may_cover(grant: Granted, wait: Wait) -> bool:
    """A quick test, before `approval_by_grant`."""
    if (wait.face, wait.agent, wait.tool) != ("approval", grant.agent, grant.tool):
        return False
    return grant.key in wait.grant_keys if grant.arguments is None else grant.arguments == wait.arguments


def listed(change: Change, session_id: str) -> list[Grant]:
    found = []
    for one in itertools.chain.from_iterable(change.session(session_id).state.grants.values()):
        terms = _terms_of(one, change) or Terms()
        found.append(
            Grant(
                key=one.key,
                agent=one.agent,
                tool=one.tool,
                approval_id=one.approval_id,
                arguments=copied(one.arguments),
                by=one.by,
                created_at=moment(one.at),
                reason=terms.reason,
                sandbox=copied(terms.sandbox),
            )
        )
    return found


def revoke(change: Change, session_id: str, key: str) -> None:
    session = change.session(session_id)
    if not any(granted == key for _, _, granted in session.state.grants):
        raise NotFound(f"the session {session_id!r} has no grant {key!r}")
    session.emit(Revoked(key=key))


def _terms_of(grant: Granted, change: Change) -> Terms | None:
    """A grant of format 1 has no terms of its own, so they are read from the approval that made it."""
    if grant.terms is not None:
        return grant.terms
    try:
        wait = change.run(run_of(grant.approval_id)).state.record(grant.approval_id)
    except (NotFound, DamagedLog):
        return None
    if wait is None or wait.closed is None:
        return None
    return Terms(reason=wait.request, from_tool=wait.from_tool, sandbox=wait.closed.sandbox)
