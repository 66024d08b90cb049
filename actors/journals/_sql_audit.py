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


@attrs.frozen
class AuditPage:
    dialect: Dialect
    where: AuditFilter
    after: AuditPlace | None
    limit: int

    def ordered(self, *columns: str) -> str:
        return ", ".join(f"{column} {'DESC' if self.where.newest_first else 'ASC'}" for column in columns)

    def positions(self, execute: Execute) -> Sql:
        """A query for the positions of the page's rows."""
        tags = self.where.tags
        table, order, tests = "audit", self.ordered("d.at", "d.position"), [self._in_range()]
        if tags:
            source = tags[0] if len(tags) == 1 else self._sparsest(execute)
            table, order = "audit_tags", f"{self.ordered('d.tag')}, {order}"
            tests.append(Sql(f"d.tag {self.dialect.among.format('SELECT ?')}", [source]))
            if others := [tag for tag in tags if tag != source]:
                tests.append(has_tags("audit_tags WHERE position = d.position", others, self.dialect))
        if words := has_words("a.text" if tags else "d.text", self.where.words, self.dialect):
            row = "(SELECT {} FROM audit a WHERE a.position = d.position)" if tags else "{}"
            tests.append(joined("AND", words).inside(row))
        found = joined("AND", tests)
        return Sql(
            f"SELECT d.position FROM {table} d WHERE {found.text} ORDER BY {order} LIMIT ?",
            [*found.values, self.limit],
        )

    def _in_range(self) -> Sql:
        low, high = self.where.between(self.after)
        return Sql("(d.at, d.position) > (?, ?) AND (d.at, d.position) < (?, ?)", [*low, *high])

    def _sparsest(self, execute: Execute) -> str:
        """The tag that gets furthest from the cursor in a page's worth of rows, or runs out before that."""
        within = self._in_range()
        reach: list[tuple[str, int | None]] = execute(
            "SELECT wanted.value, (SELECT d.at FROM audit_tags d"
            f" WHERE d.tag {self.dialect.among.format('SELECT wanted.value')} AND {within.text}"
            f" ORDER BY {self.ordered('d.tag', 'd.at', 'd.position')} LIMIT 1 OFFSET ?)"
            f" FROM {self.dialect.each} wanted",
            [*within.values, self.limit, json.dumps(list(self.where.tags))],
        )
        sign = -1 if self.where.newest_first else 1
        return max(reach, key=lambda one: (one[1] is None, sign * (one[1] or 0)))[0]
