"""The index of waiting records, in memory."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from sortedcontainers import SortedDict

from .._core.format.rows import Filter, WaitRow


class MemoryWaiting:
    def __init__(self) -> None:
        #: The same rows by two positions: that with which each was first stored, and that of its latest change.
        self._by_opening: SortedDict[int, WaitRow] = SortedDict()
        self._by_change: SortedDict[int, WaitRow] = SortedDict()
        self._positions: dict[str, tuple[int, int]] = {}

    def put(self, changed: int, row: WaitRow) -> None:
        opened, changed_before = self._positions.get(row.id, (changed, 0))
        self._by_change.pop(changed_before, None)
        self._by_opening[opened] = self._by_change[changed] = row
        self._positions[row.id] = opened, changed

    def discard(self, record_id: str) -> None:
        if record_id in self._positions:
            opened, changed = self._positions.pop(record_id)
            del self._by_opening[opened], self._by_change[changed]

    def discard_at(self, position: int) -> None:
        if (row := self._by_opening.get(position)) is not None:
            self.discard(row.id)

    def past(self, after: int, *, by_change: bool) -> Iterator[tuple[int, WaitRow]]:
        rows = self._by_change if by_change else self._by_opening
        return ((position, rows[position]) for position in rows.irange(after + 1))

    def by_kind(self) -> dict[str, tuple[int, int]]:
        times: dict[str, list[int]] = {}
        for row in self._by_opening.values():
            times.setdefault(row.kind, []).append(row.created_at)
        return {kind: (len(own), min(own)) for kind, own in times.items()}


def fits(row: WaitRow, where: Filter, kinds: Collection[str] | None) -> bool:
    """Whether a record passes those parts of a filter that are not about its run."""
    voter = where.voter
    return (
        (kinds is None or row.kind in kinds)
        and (where.tools is None or row.tool in where.tools)
        and (where.unexpired_at is None or row.expires_at is None or row.expires_at > where.unexpired_at)
        and (voter is None or voter.name not in row.barred)
        and (voter is None or not row.roles or any(role in row.roles for role in voter.roles))
        and all(map(row.text.__contains__, where.words))
    )
