"""The audit's index, in memory."""

from __future__ import annotations

import bisect
from collections.abc import Iterator

from .._core.format.audit_rows import AuditFilter, AuditPlace, AuditRow

# Every row is listed under this tag too.
_ALL = ""


class MemoryAudit:
    def __init__(self) -> None:
        #: By the position of their events.
        self._rows: dict[int, AuditRow] = {}
        #: Each list is sorted. Most rows are newer than all before them, so adding one moves no other.
        self._places: dict[str, list[AuditPlace]] = {}

    def add(self, position: int, row: AuditRow) -> None:
        self._rows[position], place = row, (row.at, position)
        for tag in (_ALL, *row.tags):
            bisect.insort(self._places.setdefault(tag, []), place)

    def set_result(self, position: int, result: str) -> None:
        if (row := self._rows.get(position)) is not None:
            self._rows[position] = row._replace(result=result)

    def discard(self, position: int) -> None:
        if (row := self._rows.pop(position, None)) is not None:
            for tag in (_ALL, *row.tags):
                places = self._places[tag]
                del places[bisect.bisect_left(places, (row.at, position))]
                if not places:
                    del self._places[tag]

    def matching(self, where: AuditFilter, after: AuditPlace | None) -> Iterator[tuple[int, AuditRow]]:
        places = min((self._places.get(tag, []) for tag in (_ALL, *where.tags)), key=len)
        low, high = where.between(after)
        span, tags = (
            range(bisect.bisect_right(places, low), bisect.bisect_left(places, high)),
            set(where.tags),
        )
        for index in reversed(span) if where.newest_first else span:
            row = self._rows[position := places[index][1]]
            if tags.issubset(row.tags) and all(word in row.text for word in where.words):
                yield position, row._replace(tags=(), text="")
