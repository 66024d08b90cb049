"""A session's log: its seeded history, its runs in order, its background calls, and its grants.

The runs of a session have logs of their own, so that a long conversation need not be folded to work on its latest
turn. This log holds only what they must agree on: whose turn it is, which outcomes no run has taken yet, and which
approvals are remembered. A commit that changes any of those appends here too, so two such commits cannot both win.
"""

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
    #: What a model is sent in their place, if they had been compacted.
    sent: tuple[Message, ...] | None = None


@attrs.frozen(slots=False, kw_only=True)
class RunJoined(Event):
    kind = "run_joined"
    member: str
    owner: str | None = None
    #: With either of these, it has no prompt: outcomes started it, or it is a host's own calls.
    by_outcome: bool = False
    batch: bool = False
    #: For a fork, how many of its first events are copies.
    copied: int = 0


@attrs.frozen(slots=False, kw_only=True)
class SessionOwned(Event):
    """A guarded call is the first to name the session. Such calls do not join it, since they take no turns."""

    kind = "session_owned"
    owner: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class RunLeft(Event):
    kind = "run_left"
    member: str
    compacted: bool = False
    #: For the outcomes that are still to come: whether the agent was stopped, and which calls it was denied.
    stopped: bool = False
    denials: JsonObject | None = None


@attrs.frozen(slots=False, kw_only=True)
class BackgroundJoined(Event):
    kind = "background_joined"
    member: str
    tool: str
    #: Its outcome starts a run only if outcomes have started fewer than so many in a row.
    longest_chain: int = 0


@attrs.frozen(slots=False, kw_only=True)
class BackgroundLeft(Event):
    """Its outcome is held from here on. That is its run's result, or else the error `why`."""

    kind = "background_left"
    member: str
    may_start_run: bool = False
    why: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class OutcomesTaken(Event):
    """A run has got the first `count` of those that were held."""

    kind = "outcomes_taken"
    count: int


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
    has_owner: bool = False
    seed: tuple[Message, ...] = ()
    sent_seed: tuple[Message, ...] | None = None
    runs: AppendOnlyList[str] = EMPTY
    active: tuple[str, ...] = ()
    #: The place in `runs` of the last one that compacted the conversation. A model is sent nothing from before it.
    compacted_from: int = 0
    #: The background calls that have yet to end, by the ids of their runs, and the outcomes that no run has taken.
    background: dict[str, BackgroundJoined] = attrs.field(factory=dict)
    held: tuple[tuple[BackgroundJoined, BackgroundLeft], ...] = ()
    #: How many runs outcomes have started since the last prompt, and the last that they started.
    chain: int = 0
    by_outcome: str | None = None
    #: The `seq` at which the last run with a prompt joined.
    last_prompt: int = 0
    #: What the last run to have had its turn left for those outcomes.
    is_stopped: bool = False
    denials: JsonObject = attrs.field(factory=dict)
    #: By agent, tool and key. Each of one key's grants is for another question, and the newest is last.
    grants: dict[tuple[str, str, str], tuple[Granted, ...]] = attrs.field(factory=dict)

    def place_of(self, member: str) -> int | None:
        """A run's place in `runs`. It is looked for from the end, where the runs at work are."""
        return next((place for place in reversed(range(len(self.runs))) if self.runs[place] == member), None)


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


def _run_left(session: Session, event: RunLeft) -> Session:
    if session.active[:1] == (event.member,):
        session = changed(session, is_stopped=event.stopped, denials=event.denials or {})
    if event.compacted:
        session = changed(session, compacted_from=session.place_of(event.member) or 0)
    return changed(session, active=_without(session.active, event.member))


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
            return changed(session, seed=event.messages, sent_seed=event.sent)
        case RunJoined(member=member, owner=owner):
            runs, active = session.runs.plus(member), (*session.active, member)
            if event.by_outcome:
                session = changed(session, chain=session.chain + 1, by_outcome=member)
            elif not event.batch:
                session = changed(session, chain=0, last_prompt=event.seq)
            return changed(session, runs=runs, active=active, owner=owner, has_owner=True)
        case SessionOwned(owner=owner):
            return changed(session, owner=owner, has_owner=True)
        case RunLeft():
            return _run_left(session, event)
        case BackgroundJoined(member=member):
            return changed(session, background={**session.background, member: event})
        case BackgroundLeft(member=member) if member in session.background:
            others = {name: made for name, made in session.background.items() if name != member}
            return changed(
                session, background=others, held=(*session.held, (session.background[member], event))
            )
        case OutcomesTaken():
            return changed(session, held=session.held[event.count :])
        case Granted():
            at = event.agent, event.tool, event.key
            kept = [one for one in session.grants.get(at, ()) if _question(one) != _question(event)]
            return changed(session, grants={**session.grants, at: (*kept, event)})
        case Revoked(key=key):
            return changed(session, grants={at: some for at, some in session.grants.items() if at[2] != key})
    raise DamagedLog(f"{event.run_id}: {event.kind} does not belong in a session's log")
