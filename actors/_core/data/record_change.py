"""News of a record, as those who decide it would want to hear it."""

from __future__ import annotations

from datetime import datetime
from typing import ClassVar, Literal, TypeAlias

import attrs

from . import events as ev
from .records import Record

ChangeKind: TypeAlias = Literal["opened", "escalated", "settled"]

#: The change that each kind of event is. Nobody decides a timer, so its events are none.
CHANGES: dict[str, ChangeKind] = {
    ev.ApprovalRequested.kind: "opened",
    ev.InputRequested.kind: "opened",
    ev.ResultRequested.kind: "opened",
    ev.RecordEscalated.kind: "escalated",
    ev.ApprovalDecided.kind: "settled",
    ev.InputDecided.kind: "settled",
    ev.ResultDecided.kind: "settled",
}


@attrs.frozen
class RecordChange:
    """A record began to wait, escalated or ended.

    Attributes:
        id: The same each time that this change is given, and that of no other.
        at: When it happened.
        record: The record as it is now, which may be later.
    """

    #: The kinds of event that bring a change, for `runtime.events`.
    EVENT_KINDS: ClassVar[tuple[str, ...]] = tuple(CHANGES)

    id: str
    kind: ChangeKind
    at: datetime
    record: Record
