"""Adding to a session's kept log, in the commit that deletes the session."""

from __future__ import annotations

from typing import cast

from ..data.audit import CallResult
from ..data.log_names import kept_log
from ..fold.kept_log import DecisionKept, KeptLog
from .audit_rows import AuditRow, kept_row
from .codec import decode_facts
from .rows import Append, stored_form


class Keeping:
    """`append` grows by one entry at a time, since there may be very many. `identity` is for a log that is new."""

    def __init__(self, session_id: str, known: KeptLog, now: int, identity: int) -> None:
        self._now = now
        self._events: list[tuple[str, bytes]] = []
        self._rows: list[AuditRow] = []
        self.append = Append(
            kept_log(session_id),
            known.next_seq,
            self._events,
            decided=self._rows,
            identity=known.identity if known.next_seq else identity,
        )

    def keep(self, row: AuditRow) -> None:
        event = DecisionKept(
            run_id=self.append.log,
            seq=self.append.expected + len(self._events),
            at=self._now,
            identity=self.append.identity,
            facts=decode_facts(row.log, row.data).kept(),
            result=cast(CallResult, row.result),
        )
        self._events.append(stored_form(event))
        self._rows.append(kept_row(event))
