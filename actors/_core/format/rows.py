"""What a journal stores and is asked, as plain data; and a `Change` as such data."""

from __future__ import annotations

import enum
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import attrs

from ..data.append_only import EMPTY_MAP, AppendOnlyMap
from ..data.events import Event
from ..data.values import JsonObject
from ..decide.change import Draft
from ..fold.call import Wait
from ..fold.need import Need, need
from ..fold.session import Session
from ..fold.state import State
from ..fold.stop_log import StopLog
from .codec import decode_event, encode_event, encode_snapshot, encode_wait
from .snapshot import Snapshot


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


class WaitRow(NamedTuple):
    """A waiting record's index entry. It sorts at the position of the run's event `seq`."""

    id: str
    run_id: str
    kind: str
    seq: int
    expires_at: int | None
    data: bytes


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
    #: With `delete`: add one to what `Connection.reuses` gives for this name.
    retire: bool = False
    #: The identity that the log must have or, if it is new, gets. A deleted log's name may be taken again.
    identity: int = 0
    #: What `Connection.snapshot` is to give from now on. None leaves it as it is.
    snapshot: bytes | None = None
    #: For a log that is not a run's, and gets events: the time from which `Connection.due` lists it.
    due_at: int | None = None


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


class Due(NamedTuple):
    """The logs whose deadline has passed, and when to ask again (Unix milliseconds), if ever."""

    run_ids: Sequence[str]
    next_at: int | None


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
    )
    return tuple.__new__(RunRow, fields)


def append_of(draft: Draft[Any], encoded: Sequence[tuple[str, bytes]] = ()) -> Append:
    """A draft's events, with the changes to the indexes that they make. The first few may be `encoded` already."""
    before, state = draft.before, draft.state
    if draft.deleted:
        return deletion(draft.log, state)
    append = Append(draft.log, 0 if before is None else before.next_seq, identity=state.identity)
    if not draft.events:
        return append
    append.events = [*encoded, *map(stored_form, draft.events[len(encoded) :])]
    if type(state) is StopLog:
        append.due_at = draft.events[-1].at
    elif type(state) is State:
        append.run, append.ended = run_row(state), state.end is not None
        if (old := EMPTY_MAP if before is None else before.records) is not state.records:
            append.opened, append.closed = _wait_changes(old, state.records)
        if draft.before_reply is not None and (snapshot := Snapshot.of(draft.before_reply)) is not None:
            append.snapshot = encode_snapshot(snapshot)
    return append


def stored_form(event: Event) -> tuple[str, bytes]:
    return event.kind, encode_event(event)


def deletion(log: str, state: State | Session | StopLog) -> Append:
    """People keep records' ids, in mails and on screens. So a run that may have had any retires its own id."""
    retire = (
        isinstance(state, State)
        and state.parent is None
        and bool(state.records or state.children or state.is_brief)
    )
    return Append(log, state.next_seq, delete=state.next_seq > 0, retire=retire, identity=state.identity)


def _wait_changes(old: AppendOnlyMap[Wait], new: AppendOnlyMap[Wait]) -> tuple[list[WaitRow], list[str]]:
    opened, closed = [], []
    for one in map(new.__getitem__, new.put_since(old)):
        if one.closed is None:
            opened.append(WaitRow(one.id, one.run_id, one.kind, one.seq, one.expires_at, encode_wait(one)))
        elif old.get(one.id) is not None:
            closed.append(one.id)
    return opened, closed
