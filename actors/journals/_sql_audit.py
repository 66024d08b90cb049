"""An `AuditFilter` as SQL, such that the cost of a page does not grow with the journal.

As for the other lists, a page is made by walking one index from the cursor on, and testing each row. The audit is in
the order of time, which after an import is not that of positions, so a row's place has both.
"""

from __future__ import annotations

import json

import attrs

from .._core.format.audit_rows import AuditFilter, AuditPlace
from ._sql import Dialect, Execute, Sql, joined
from ._sql_conditions import has_tags, has_words

_BY_TAG = ["d.tag", "d.at", "d.position"]


@attrs.frozen
class AuditPageQuery:
    dialect: Dialect
    where: AuditFilter
    after: AuditPlace | None
    limit: int

    def query(self, execute: Execute) -> Sql:
        """It gives each row's position, and then the fields of its `AuditRow`."""
        tags = self.where.tags
        walked, tables, order, tests = "a", "audit a", ["a.at", "a.position"], []
        if tags:
            source = tags[0] if len(tags) == 1 else self._sparsest(execute)
            # SQLite keeps the tables of a cross join in their order.
            walked, tables, order = "d", "audit_tags d CROSS JOIN audit a", _BY_TAG
            tests.append(
                Sql(f"a.position = d.position AND d.tag {self.dialect.among.format('SELECT ?')}", [source])
            )
            if others := [tag for tag in tags if tag != source]:
                tests.append(has_tags("audit_tags WHERE position = d.position", others, self.dialect))
        found = joined(
            "AND", [self._in_range(walked), *tests, *has_words("a.text", self.where.words, self.dialect)]
        )
        return Sql(
            "SELECT a.position, (SELECT name FROM logs WHERE number = a.log), a.seq, a.at, a.result, a.data"
            f" FROM {tables} WHERE {found.text} ORDER BY {self._ordered(order)} LIMIT ?",
            [*found.values, self.limit],
        )

    def _ordered(self, columns: list[str]) -> str:
        return ", ".join(f"{column} {'DESC' if self.where.newest_first else 'ASC'}" for column in columns)

    def _in_range(self, alias: str) -> Sql:
        low, high = self.where.between(self.after)
        place = f"({alias}.at, {alias}.position)"
        return Sql(f"{place} > (?, ?) AND {place} < (?, ?)", [*low, *high])

    def _sparsest(self, execute: Execute) -> str:
        """The tag that gets furthest from the cursor in a page's worth of rows, or runs out before that."""
        within = self._in_range("d")
        reach: list[tuple[str, int | None]] = execute(
            "SELECT wanted.value, (SELECT d.at FROM audit_tags d"
            f" WHERE d.tag {self.dialect.among.format('SELECT wanted.value')} AND {within.text}"
            f" ORDER BY {self._ordered(_BY_TAG)} LIMIT 1 OFFSET ?)"
            f" FROM {self.dialect.each} wanted",
            [*within.values, self.limit, json.dumps(list(self.where.tags))],
        )
        sign = -1 if self.where.newest_first else 1
        return max(reach, key=lambda one: (one[1] is None, sign * (one[1] or 0)))[0]
