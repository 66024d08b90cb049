"""A session's kept log: what stays in the audit once the session itself has been deleted.

The audit is a view of events, so its entries would go with their runs. The commit that deletes those runs can
therefore write each entry's facts here, as events of their own. A later session of the same name adds to the same log.
"""

from __future__ import annotations

import attrs

from ..data.audit import CallResult
from ..data.errors import DamagedLog
from ..data.events import Event
from ..data.log_names import kept_log
from .audit import KeptFacts


@attrs.frozen(slots=False, kw_only=True)
class DecisionKept(Event):
    """Its own `at` is the time of the deletion."""

    kind = "decision_kept"
    facts: KeptFacts
    result: CallResult


@attrs.frozen(slots=False, kw_only=True)
class KeptLog:
    next_seq: int = 0
    identity: int = 0
    #: The time of its latest decision.
    decided_at: int = 0


NOTHING_KEPT = KeptLog()


def apply_to_kept_log(log: KeptLog | None, event: Event) -> KeptLog:
    log = log or NOTHING_KEPT
    if event.seq != log.next_seq:
        raise DamagedLog(f"{event.run_id}: event {event.seq} came where {log.next_seq} was due")
    if not isinstance(event, DecisionKept) or kept_log(event.facts.session_id) != event.run_id:
        raise DamagedLog(f"{event.run_id}: event {event.seq} is not a decision that was kept of this session")
    return KeptLog(
        next_seq=event.seq + 1,
        identity=log.identity if event.seq else event.identity,
        decided_at=max(log.decided_at, event.facts.at),
    )
