"""What a journal stores and is asked, as plain data; and a `Change` as such data.

A journal knows nothing of events, folds or approvals. It stores bytes in logs, checks each append's expected length
and fence, and keeps index rows that it is handed. All that gives those rows their meaning is worked out here, by
`append_of`, once for every kind of journal. So a new journal has little to get wrong, and the indexes cannot
disagree with the logs.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import attrs

from ..data.append_only import EMPTY_MAP, AppendOnlyMap
from ..data.approvers import person_key
from ..data.events import Event, RunRecovered, TimerEnded, WaitClosed
from ..data.values import JsonObject
from ..decide.change import Draft
from ..fold import audit
from ..fold.call import Wait
from ..fold.kept_log import KeptLog
from ..fold.need import Need, need
from ..fold.session import Session
from ..fold.state import State
from ..fold.stop_log import StopLog
from . import totals
from .audit_rows import AuditRow, audit_row, kept_row
from .codec import decode_event, encode_event, encode_snapshot, encode_wait
from .search import searchable
from .snapshot import Snapshot
from .tags import hashed


class EventRow(NamedTuple):
    """A stored event. `position` grows in the order of commits, over all logs, and is never used twice."""

    log: str
    seq: int
    kind: str
    data: bytes
    commit_id: int
    position: int
    #: The identity of its log.
    identity: int

    def event(self) -> Event:
        """Raises `JournalError` if it is damaged."""
        return decode_event(self.log, self.seq, self.kind, self.data, self.identity)


class RunRow(NamedTuple):
    """A run's index entry. Times are Unix milliseconds. Only `updated_at` to `origins` ever change."""

    run_id: str
    agent: str
    #: The agent at the top of its tree of sub-agents. Workers claim runs by this.
    root_agent: str
    session_id: str
    parent_id: str | None
    metadata: JsonObject
    created_at: int
    updated_at: int
    status: str
    need: Need
    deadline: int | None
    origins: tuple[str, ...]
    identity: int = 0
    #: Whose run it is. This has nothing to do with its lease.
    owner: str | None = None
    #: The start of its prompt.
    prompt: str = ""

    def text(self) -> str:
        """What `Filter.words` are looked for in."""
        return searchable(self.run_id, self.session_id, self.agent, self.prompt, self.metadata)


class WaitRow(NamedTuple):
    """A waiting record's index entry. The run's event `seq`, which is in the same append, last changed it."""

    id: str
    run_id: str
    kind: str
    seq: int
    expires_at: int | None
    data: bytes
    #: These are only for filters and figures, and a journal does not give them back.
    created_at: int = 0
    tool: str = ""
    text: str = ""
    #: Who may vote on it: whoever has one of `roles`, or anyone if there are none, but nobody who is `barred`.
    roles: Sequence[str] = ()
    barred: Sequence[str] = ()


class Voter(NamedTuple):
    """A person, in the terms of `WaitRow`. No name or role has a space in it."""

    name: str
    roles: Sequence[str] = ()

    @classmethod
    def of(cls, name: str, roles: Sequence[str]) -> Voter:
        return cls(_name_tag(name), [_role_tag(role) for role in roles])


def _name_tag(name: str) -> str:
    return hashed("name", person_key(name))[:16]


def _role_tag(role: str) -> str:
    return hashed("role", role)[:16]


class Fence(enum.Enum):
    """What an append demands of its run's lease, and does to it. A run that ends loses its lease anyway."""

    #: Anyone may append. The lease is left as it is.
    NONE = "none"
    #: This connection takes the lease, with the token 1, unless another that is alive holds it. The append makes a
    #: run, or is to a stored cursor.
    TAKE = "take"
    #: This connection must hold the lease, with the append's token.
    HOLD = "hold"
    #: As `HOLD`, and then the lease is given up.
    RELEASE = "release"
    #: No live connection may hold the lease.
    VACANT = "vacant"
    #: No connection may hold the lease, not even a dead one.
    FREE = "free"


TAKE, HOLD, RELEASE, VACANT = Fence.TAKE, Fence.HOLD, Fence.RELEASE, Fence.VACANT


#: As an append's `expected`: the log must exist, with any number of events. Such an append brings none.
ANY_LENGTH = -1


@attrs.define
class Append:
    """One log's part of a commit. It may bring nothing, and only check `expected`, `identity` and the fence."""

    log: str
    #: How many events the log must have now.
    expected: int
    #: The kind and the data of each new event.
    events: Sequence[tuple[str, bytes]] = ()
    #: The run's new index entry. It is None for any other log, and where the entry stays as it is.
    run: RunRow | None = None
    #: Waiting records to add or replace, and the ids of those to remove.
    opened: Sequence[WaitRow] = ()
    closed: Sequence[str] = ()
    ended: bool = False
    fence: Fence = Fence.NONE
    token: int = 0
    #: Remove the log, with all that indexes it.
    delete: bool = False
    #: With `delete`: the least that `Connection.reuses` is to give for this name from now on.
    retire: int = 0
    #: The most that `Connection.reuses` may give for this name, counting the commits before this one. None accepts any.
    reuses: int | None = None
    #: The identity that the log must have or, if it is new, gets. A deleted log's name may be taken again.
    identity: int = 0
    #: What `Connection.snapshot` is to give from now on. None leaves it as it is.
    snapshot: bytes | None = None
    #: For a log that is not a run's, and gets events: the time from which `Connection.due` lists it.
    due_at: int | None = None
    #: Decisions to add to the audit, each at one of the new events.
    decided: Sequence[AuditRow] = ()
    #: For earlier decisions of this log, each one's `seq` and its new result. A `seq` with no entry is passed over.
    results: Sequence[tuple[int, str]] = ()
    #: What to add to `Figures.totals`. No deletion takes it away again.
    counted: Mapping[str, int] = MappingProxyType({})


@attrs.define
class Commit:
    """Appends that are stored together or not at all. `id` is kept with each event."""

    id: int
    appends: Sequence[Append]


class Outcome(enum.Enum):
    """What became of a commit. A conflict on any of its logs is reported before a fence."""

    COMMITTED = "committed"
    CONFLICT = "conflict"
    FENCED = "fenced"


COMMITTED, CONFLICT, FENCED = Outcome.COMMITTED, Outcome.CONFLICT, Outcome.FENCED


class Lease(NamedTuple):
    """The right to perform a run's effects. `taken_over` means that its last holder never gave it up."""

    run_id: str
    token: int
    taken_over: bool = False


@attrs.frozen(kw_only=True)
class Filter:
    """Which runs, or whose records. A field that is None matches all."""

    agents: Collection[str] | None = None
    root_agents: Collection[str] | None = None
    statuses: Collection[str] | None = None
    session_id: str | None = None
    run_ids: Collection[str] | None = None
    #: This run and its descendants, whose ids are its id, `~` and more.
    tree: str | None = None
    #: Each of these keys must have this value, compared as canonical JSON.
    metadata: JsonObject | None = None
    #: One of the run's origins must be this.
    origin: str | None = None
    #: For `runs` alone: list backwards, from before the number `after` or, if that is 0, from the end.
    newest_first: bool = False
    #: Each of these must be in the text of the run or, for a record, in its own. `claim` is never given any.
    words: Sequence[str] = ()
    #: The rest are for records alone. With `unexpired_at`, none matches whose `expires_at` is no later.
    tools: Collection[str] | None = None
    voter: Voter | None = None
    unexpired_at: int | None = None
    #: List each record at the position of its latest change, and not at that with which it was first stored.
    by_change: bool = False


class Due(NamedTuple):
    """The logs whose deadline has passed, and when to ask again (Unix milliseconds), if ever."""

    run_ids: Sequence[str]
    next_at: int | None


#: The needs of a run that a worker should be at work on.
RUNNABLE = (Need.WORK, Need.SOLITUDE, Need.FINISH)


class Figures(NamedTuple):
    """What a journal holds, in numbers. A status or a kind of which there is none is left out."""

    runs: Mapping[str, int]
    #: By kind, how many records wait, and the least of their `created_at`.
    waiting: Mapping[str, tuple[int, int]]
    #: How many runs need work or an end and have no live holder, and the least of their `updated_at`.
    unattended: tuple[int, int | None]
    #: The sums of `Append.counted`.
    totals: Mapping[str, int]


def run_row(state: State) -> RunRow:
    fields = (
        state.run_id,
        state.agent,
        state.root_agent,
        state.session_id,
        None if state.parent is None else state.parent.run_id,
        state.metadata,
        state.created_at,
        state.updated_at,
        state.status,
        need(state),
        state.calls.deadline,
        state.origins,
        state.identity,
        state.owner,
        state.prompt,
    )
    return tuple.__new__(RunRow, fields)


def append_of(draft: Draft[Any], copied: Sequence[tuple[str, bytes]] = ()) -> Append:
    """A draft's events, with the changes to the indexes that they make.

    For a fork, `copied` is the stored form of those events that it took from its source.
    """
    before, state = draft.before, draft.state
    if draft.deleted:
        return deletion(draft.log, state)
    append = Append(draft.log, 0 if before is None else before.next_seq, identity=state.identity)
    if not draft.events:
        return append
    append.events = [*copied, *map(stored_form, draft.events[len(copied) :])]
    if type(state) is StopLog:
        append.due_at = draft.events[-1].at
    elif type(state) is State:
        append.reuses = draft.reuses
        index_run(append, before, draft.events, state, len(copied))
        if draft.before_reply is not None and (snapshot := Snapshot.of(draft.before_reply)) is not None:
            append.snapshot = encode_snapshot(snapshot)
    elif type(state) is KeptLog:
        append.decided = list(map(kept_row, draft.events))
    return append


def index_run(
    append: Append, before: State | None, events: Sequence[Event], state: State, copied: int
) -> None:
    """Put into an append what a run's `events`, which lead from `before` to `state`, change in the indexes."""
    append.run, append.ended = run_row(state), state.end is not None
    if (old := EMPTY_MAP if before is None else before.records) is not state.records:
        append.opened, append.closed = _wait_changes(old, state)
    if state.records or state.recoveries:
        _index_decisions(append, before, events, state, copied)


def _index_decisions(
    append: Append, before: State | None, events: Sequence[Event], state: State, copied: int
) -> None:
    results, decided, counted = audit.results(before, events, state), [], dict[str, int]()
    for event in events[copied:]:
        added = [(totals.TAKEOVERS, 1)] if type(event) is RunRecovered else []
        if isinstance(event, WaitClosed) and type(event) is not TimerEnded:
            facts = audit.facts_of(state, event)
            decided.append(audit_row(append.log, event.seq, facts, results.get(event.seq, "pending")))
            added = totals.of_decision(facts)
        for name, amount in added:
            counted[name] = counted.get(name, 0) + amount
    append.decided, append.counted = decided, counted
    append.results = [(seq, result) for seq, result in results.items() if seq < events[0].seq]


def stored_form(event: Event) -> tuple[str, bytes]:
    return event.kind, encode_event(event)


def deletion(log: str, state: State | Session | StopLog | KeptLog) -> Append:
    """People keep records' ids, in mails and on screens. So a run that may have had any retires its own id."""
    retire = 0
    if isinstance(state, State) and state.parent is None:
        # An imported run may follow deleted ones that this journal never had.
        retire = state.reuse + bool(state.records or state.children or state.is_brief)
    return Append(log, state.next_seq, delete=state.next_seq > 0, retire=retire, identity=state.identity)


def wait_row(state: State, wait: Wait) -> WaitRow:
    names = (wait.id, wait.session_id, wait.agent, wait.tool)
    text = searchable(*names, state.prompt, state.metadata, wait.request, wait.arguments, wait.preview)
    row = WaitRow(
        wait.id,
        wait.run_id,
        wait.kind,
        wait.seq,
        wait.expires_at,
        encode_wait(wait),
        wait.created_at,
        wait.tool,
        text,
    )
    if not wait.approvers:
        return row
    barred = [*(name for rule in wait.approvers for name in rule.exclude), *(vote.by for vote in wait.votes)]
    return row._replace(roles=list(map(_role_tag, wait.quorum.roles())), barred=list(map(_name_tag, barred)))


def _wait_changes(old: AppendOnlyMap[Wait], state: State) -> tuple[list[WaitRow], list[str]]:
    opened, closed = [], []
    for one in map(state.records.__getitem__, state.records.put_since(old)):
        if one.closed is None:
            opened.append(wait_row(state, one))
        elif old.get(one.id) is not None:
            closed.append(one.id)
    return opened, closed
