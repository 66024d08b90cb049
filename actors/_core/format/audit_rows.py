"""The audit as a journal stores it and is asked for it. A journal knows its rows only by time, tags and text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs

from ..data.approvers import person_key
from ..data.audit import CallResult
from ..data.errors import DamagedLog
from ..data.events import Event
from ..data.values import JsonObject
from ..fold.audit import Facts, KeptFacts
from ..fold.kept_log import DecisionKept
from .codec import encode_facts
from .search import searchable
from .tags import hashed, metadata_tags

#: The tag of each entry that is in a kept log.
ERASED = "erased"
END_OF_TIME = 2**62
#: An entry's place in the audit: its time, and the position of its event.
AuditPlace = tuple[int, int]


class AuditRow(NamedTuple):
    """A decision's index entry, made from the event `seq` of `log`. Only its `result` ever changes."""

    log: str
    seq: int
    at: int
    result: str
    data: bytes
    #: These are only for filters, and a journal does not give them back. No tag is there twice.
    tags: Sequence[str] = ()
    text: str = ""


@attrs.frozen(kw_only=True)
class AuditFilter:
    """Which decisions: those with all of `tags`, with all of `words` in their text, and with `since <= at < until`."""

    tags: Sequence[str] = ()
    words: Sequence[str] = ()
    since: int = -END_OF_TIME
    until: int = END_OF_TIME
    newest_first: bool = False

    def between(self, after: AuditPlace | None) -> tuple[AuditPlace, AuditPlace]:
        """The two places that lie just outside what is left to list. No event has the position 0."""
        low, high = (self.since, 0), (self.until, 0)
        if after is None:
            return low, high
        return (low, min(high, after)) if self.newest_first else (max(low, after), high)


def audit_tags(by: Iterable[str] = (), metadata: JsonObject | None = None, **fields: str | None) -> list[str]:
    """The tags of an entry, or of a filter, that has these values."""
    named = [*fields.items(), *(("by", key) for key in dict.fromkeys(map(person_key, by)))]
    # A tag of the metadata is twice as long, so no key of it can pass for one of these fields.
    return [hashed(field, value)[:16] for field, value in named if value is not None] + metadata_tags(
        metadata
    )


def audit_row(log: str, seq: int, facts: KeptFacts, result: CallResult) -> AuditRow:
    names = {"session": facts.session_id, "agent": facts.agent, "tool": facts.tool}
    tags = audit_tags(facts.by, facts.metadata, outcome=facts.outcome, **names)
    said = [facts.record_id, *names.values(), *facts.by, facts.metadata]
    if isinstance(facts, Facts):
        said += [facts.arguments, facts.requested_arguments, facts.request, facts.reason, facts.answer]
    else:
        tags.append(ERASED)
    return AuditRow(log, seq, facts.at, result, encode_facts(facts), tags, searchable(*said))


def kept_row(event: Event) -> AuditRow:
    if not isinstance(event, DecisionKept):
        raise DamagedLog(f"{event.run_id}: {event.kind} does not belong in a kept log")
    return audit_row(event.run_id, event.seq, event.facts, event.result)
