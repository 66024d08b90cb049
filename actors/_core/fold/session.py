"""A session's log: its seeded history, its runs in order, and its grants."""

from __future__ import annotations

import datetime
import hashlib

import attrs

from ..data.append_only import EMPTY, AppendOnlyList
from ..data.errors import DamagedLog
from ..data.events import Event
from ..data.frozen import changed
from ..data.messages import Message
from ..data.values import Json, JsonObject, canonical


def call_key(agent: str, tool: str, arguments: JsonObject) -> str:
    """A key that only identical calls share."""
    return "call:" + hashlib.sha256(canonical([agent, tool, arguments]).encode()).hexdigest()[:32]


@attrs.frozen(slots=False, kw_only=True)
class SessionSeeded(Event):
    kind = "session_seeded"
    messages: tuple[Message, ...]


@attrs.frozen(slots=False, kw_only=True)
class RunJoined(Event):
    kind = "run_joined"
    member: str
    owner: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class RunLeft(Event):
    kind = "run_left"
    member: str


@attrs.frozen(slots=False, kw_only=True)
class Terms:
    """The question that a grant answers, and what goes with its answer."""

    reason: str | None = None
    #: Whether the tool's body asked, and not the gate.
    from_tool: bool = False
    sandbox: Json = None
    #: For identical calls, what the model gave. Some tools can tell two that are shown alike apart by it.
    given: Json = None


@attrs.frozen(slots=False, kw_only=True)
class Granted(Event):
    kind = "granted"
    key: str
    agent: str
    tool: str
    approval_id: str
    arguments: JsonObject | None = None
    by: str | None = None
    terms: Terms | None = None


@attrs.frozen(slots=False, kw_only=True)
class Revoked(Event):
    kind = "revoked"
    key: str


@attrs.frozen(kw_only=True)
class Grant:
    """A remembered approval. `arguments` is None for a key wider than one call.

    It answers only requests that give its `reason`, and the calls that it passes get its `sandbox`.
    """

    key: str
    agent: str
    tool: str
    approval_id: str
    arguments: JsonObject | None
    by: str | None
    created_at: datetime.datetime
    reason: str | None = None
    sandbox: Json = None


@attrs.frozen(slots=False, kw_only=True)
class Session:
    """The fold of a session's log. The first of `active` runs; the rest queue."""

    next_seq: int = 0
    identity: int = 0
    #: The owner of its first run, and so of every other.
    owner: str | None = None
    seed: tuple[Message, ...] = ()
    runs: AppendOnlyList[str] = EMPTY
    active: tuple[str, ...] = ()
    #: By agent, tool and key. Each of one key's grants is for another question, and the newest is last.
    grants: dict[tuple[str, str, str], tuple[Granted, ...]] = attrs.field(factory=dict)


NO_SESSION = Session()


def _question(grant: Granted) -> object:
    return grant.terms and (grant.terms.reason, grant.terms.from_tool, grant.terms.given)


def _without(active: tuple[str, ...], member: str) -> tuple[str, ...]:
    # A long queue is replaced from its end, and served from its front.
    if member in active[-1:]:
        return active[:-1]
    if member not in active:
        return active
    place = active.index(member)
    return active[:place] + active[place + 1 :]


def apply_to_session(session: Session | None, event: Event) -> Session:
    """The session after one more event."""
    session = session or NO_SESSION
    if event.seq != session.next_seq:
        raise DamagedLog(f"{event.run_id}: event {event.seq} came where {session.next_seq} was due")
    session = changed(session, next_seq=event.seq + 1)
    if event.seq == 0:
        session = changed(session, identity=event.identity)
    match event:
        case SessionSeeded():
            return changed(session, seed=event.messages)
        case RunJoined(member=member, owner=owner):
            runs, active = session.runs.plus(member), (*session.active, member)
            return changed(session, runs=runs, active=active, owner=owner)
        case RunLeft(member=member):
            return changed(session, active=_without(session.active, member))
        case Granted():
            at = event.agent, event.tool, event.key
            others = [one for one in session.grants.get(at, ()) if _question(one) != _question(event)]
            return changed(session, grants={**session.grants, at: (*others, event)})
        case Revoked(key=key):
            return changed(session, grants={at: some for at, some in session.grants.items() if at[2] != key})
    raise DamagedLog(f"{event.run_id}: {event.kind} does not belong in a session's log")
