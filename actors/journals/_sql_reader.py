"""Reading the tables. Every method here blocks."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._core.data.values import decode
from .._core.fold.need import Need
from .._core.format.audit_rows import AuditFilter, AuditPlace, AuditRow
from .._core.format.rows import EventRow, Filter, RunRow, WaitRow
from .._core.format.tags import hashed
from ._session_thread import Blocking
from ._sql import Dialect, marks, storable
from ._sql_audit import AuditPageQuery
from ._sql_filter import PageQuery

#: The columns of an `EventRow`, from `events e` and `logs l`. The braces stand for its data.
EVENT = "l.name, e.seq, e.kind, {} AS data, e.commit_id, e.position, l.identity"


class SqlReader(Blocking):
    """A session that changes none of the journal's rows."""

    dialect: Dialect

    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one query, whose parameters are `?`, and give its rows."""

    @abstractmethod
    def portion(self, sql: str, values: Sequence[object], size: int) -> list[Any]:
        """Fetch a query's rows only through the one that brings its column `data` to `size` bytes."""

    @abstractmethod
    def read(
        self, logs: Mapping[str, int], limit: int | None, size: int | None
    ) -> Mapping[str, Sequence[EventRow]]:
        """As `Connection.read`."""

    def rows(self, sql: str, values: Sequence[object], size: int | None) -> list[Any]:
        return self.execute(sql, values) if size is None else self.portion(sql, values, size)

    def position(self) -> int:
        return int(self.execute("SELECT last_position FROM counter")[0][0])

    def snapshot(self, log: str) -> bytes | None:
        sql = "SELECT data FROM snapshots WHERE log = (SELECT number FROM logs WHERE name = ?)"
        return next((data for (data,) in self.execute(sql, [storable(log)])), None)

    def feed(
        self, after: int, limit: int, size: int | None, kinds: Collection[str] | None
    ) -> Sequence[EventRow]:
        data, values = "e.data", list[object]()
        if kinds is not None:
            data = f"CASE WHEN e.kind IN {marks(len(kinds))} THEN e.data ELSE ? END"
            values = [*map(storable, kinds), b""]
        sql = (
            f"SELECT {EVENT.format(data)} FROM events e JOIN logs l ON l.number = e.log"
            " WHERE e.position > ? ORDER BY e.position LIMIT ?"
        )
        return list(map(EventRow._make, self.rows(sql, [*values, after, limit], size)))

    def reuses(self, run_id: str) -> int:
        rows = self.execute("SELECT times FROM retired WHERE tag = ?", [hashed("run_id", run_id)])
        return int(rows[0][0]) if rows else 0

    def runs(self, where: Filter, after: int, limit: int) -> Sequence[tuple[int, RunRow]]:
        page = PageQuery(self.dialect, where, after, limit)
        keys = page.keys(self.execute)
        rows = self.execute(
            "SELECT r.number, l.name, r.agent, r.root_agent, r.session, r.parent, r.metadata, r.created_at,"
            " l.updated_at, l.status, l.need, l.deadline, l.origins, l.identity, r.owner, r.prompt"
            " FROM runs r JOIN logs l ON l.number = r.number"
            f" WHERE r.number {self.dialect.among.format(keys.text)} ORDER BY r.number {page.order} LIMIT ?",
            [*keys.values, limit],
        )
        return [(row[0], _run_row(*row[1:])) for row in rows]

    def waiting(
        self, where: Filter, kinds: Collection[str] | None, after: int, limit: int, size: int | None
    ) -> Sequence[tuple[int, WaitRow]]:
        page = PageQuery(self.dialect, where, after, limit, of_records=True, kinds=kinds)
        keys = page.keys(self.execute)
        rows = self.rows(
            f"SELECT w.{page.place}, w.id, l.name, w.kind, w.seq, w.expires_at, w.data"
            " FROM waiting w JOIN logs l ON l.number = w.log"
            f" WHERE w.position {self.dialect.among.format(keys.text)} ORDER BY w.{page.place} LIMIT ?",
            [*keys.values, limit],
            size,
        )
        return [(row[0], WaitRow(*row[1:])) for row in rows]

    def count_waiting(self, where: Filter, kinds: Collection[str] | None) -> int:
        keys = PageQuery(self.dialect, where, 0, None, of_records=True, kinds=kinds).keys(self.execute)
        return int(self.execute(*keys.inside("SELECT count(*) FROM ({}) found"))[0][0])

    def audit(
        self, where: AuditFilter, after: AuditPlace | None, limit: int, size: int | None
    ) -> Sequence[tuple[int, AuditRow]]:
        rows = self.rows(*AuditPageQuery(self.dialect, where, after, limit).query(self.execute), size)
        return [(row[0], AuditRow(*row[1:])) for row in rows]


def _run_row(*row: Any) -> RunRow:
    run = RunRow._make(row)
    return run._replace(
        metadata=json.loads(row[5]),
        need=Need(row[9]),
        origins=tuple((row[11] or "").split()),
        prompt=decode(row[14] or b'""'),
    )
