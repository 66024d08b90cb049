"""A `Filter` as SQL, such that the cost of a page does not grow with the journal.

Each part of a filter has an index that holds the matching rows in the order of the list. A page is made by
walking one of these, the *source*, from the cursor on, and testing each row against the whole filter.

The database's planner is left no choice in this. It knows how common a value is at best on average, and by a
wrong guess it reads a whole table to find nothing, or sorts a whole table to give a hundred rows. So each walk
is ordered by both columns of its index, and the test is a subquery that no other index can serve.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from .._core.data.log_names import RESERVED
from .._core.format.rows import Filter
from ._sql import Dialect, marks, storable
from ._tags import metadata_tags, session_tag, tree_tag

#: A part of a filter that allows more values than this is no source, as each value takes a walk.
_MAX_WALKS = 32
#: How many keys of a filter are considered as its source.
_MAX_TAGS = 256
_END = 2**62


class Sql(NamedTuple):
    text: str
    values: Sequence[object] = ()


def _joined(word: str, parts: Sequence[Sql]) -> Sql:
    return Sql(f" {word} ".join(part.text for part in parts), [one for part in parts for one in part.values])


def _one_of(column: str, allowed: Collection[str]) -> Sql:
    return Sql(f"{column} IN {marks(len(allowed))}", [storable(str(one)) for one in allowed])


def conditions(where: Filter, dialect: Dialect, kinds: Collection[str] | None = None) -> Sql:
    """The test of one row of `logs l`, `runs r` and, if there are `kinds`, `waiting w`."""
    lists = {"r.agent": where.agents, "r.root_agent": where.root_agents, "l.status": where.statuses}
    lists |= {"l.name": where.run_ids, "w.kind": kinds}
    parts = [_one_of(column, allowed) for column, allowed in lists.items() if allowed is not None]
    if where.session_id is not None:
        parts.append(Sql("r.session = ?", [storable(where.session_id)]))
    if where.tree is not None:
        root = storable(where.tree) or "\x01"
        below = [root + RESERVED, root + chr(ord(RESERVED) + 1)]
        parts.append(Sql("(l.name = ? OR (l.name >= ? AND l.name < ?))", [root, *below]))
    if where.origin is not None:
        parts.append(Sql("' ' || l.origins || ' ' LIKE ?", [f"% {where.origin} %"]))
    if where.metadata:
        # One parameter holds all the keys, so that planning takes no longer for a thousand than for one.
        missing = "(SELECT 1 FROM tags WHERE log = l.number AND tag = wanted.value) IS NULL"
        tags = json.dumps(metadata_tags(where.metadata))
        parts.append(Sql(f"NOT EXISTS (SELECT 1 FROM {dialect.each} wanted WHERE {missing})", [tags]))
    return _joined("AND", parts or [Sql("1 = 1")])


class _Index(NamedTuple):
    """It orders a table by `column` and then by `key`, which is a row's place in the list."""

    table: str
    column: str
    key: str


_RUN_TAGS, _RECORD_TAGS = _Index("tags", "tag", "log"), _Index("waiting_tags", "tag", "position")
_AGENTS, _STATUSES = _Index("runs", "agent", "number"), _Index("logs", "status", "number")
_KINDS = _Index("waiting", "kind", "position")


class _Source(NamedTuple):
    """The rows that an index has under any of `values`, and those of the run `run_id`."""

    walked: _Index
    values: Sequence[str]
    run_id: str | None = None


@attrs.frozen
class Page:
    """A page of runs or, if `of_records`, of waiting records."""

    dialect: Dialect
    where: Filter
    after: int
    limit: int
    of_records: bool = False
    kinds: Collection[str] | None = None

    @property
    def order(self) -> str:
        return "DESC" if self.where.newest_first and not self.of_records else "ASC"

    def keys(self, execute: Callable[[str, Sequence[object]], list[Any]]) -> Sql:
        """A query for some numbers or positions that match the filter. The first `limit` are the page."""
        if self.where.run_ids is not None:
            return self._of_named_runs(self.where.run_ids)
        sources = self._sources()
        if not sources:
            table, key = ("waiting", "position") if self.of_records else ("runs", "number")
            return self._walk(table, key, Sql("1 = 1"), [key])
        source = sources[0] if len(sources) == 1 else self._sparsest(sources, execute)
        table, column, key = source.walked
        equal = f"d.{column} {self.dialect.among.format('SELECT ?')}"
        walks = [self._walk(table, key, Sql(equal, [value]), [column, key]) for value in source.values]
        if source.run_id is not None:
            walks.append(self._of_named_runs([source.run_id]))
        return _joined("UNION ALL", walks or [Sql("SELECT 0")])

    def _sources(self) -> list[_Source]:
        where, tags = self.where, _RECORD_TAGS if self.of_records else _RUN_TAGS
        sources = [_Source(tags, [tag]) for tag in metadata_tags(where.metadata)[:_MAX_TAGS]]
        for name, tag in (where.session_id, session_tag), (where.tree, tree_tag):
            if name is not None:
                sources.append(_Source(tags, [tag(storable(name))], name))
        lists = (
            {_KINDS: self.kinds} if self.of_records else {_AGENTS: where.agents, _STATUSES: where.statuses}
        )
        for index, allowed in lists.items():
            if allowed is not None and len(values := {storable(str(one)) for one in allowed}) <= _MAX_WALKS:
                sources.append(_Source(index, sorted(values)))
        return sources

    def _sparsest(
        self, sources: list[_Source], execute: Callable[[str, Sequence[object]], list[Any]]
    ) -> _Source:
        """The source that gets furthest from the cursor in a page's worth of rows, or runs out before that."""
        reach: dict[tuple[_Index, str], float] = {}
        for index in {source.walked for source in sources}:
            table, column, key = index
            values = [value for source in sources if source.walked == index for value in source.values]
            past = self._past_the_cursor(key)
            rows = execute(
                f"SELECT wanted.value, (SELECT d.{key} FROM {table} d"
                f" WHERE d.{column} {self.dialect.among.format('SELECT wanted.value')} AND {past.text}"
                f" ORDER BY {self._ordered([column, key])} LIMIT 1 OFFSET ?) FROM {self.dialect.each} wanted",
                [*past.values, self.limit, json.dumps(values, ensure_ascii=False)],
            )
            sign = 1 if self.order == "ASC" else -1
            reach |= {(index, value): math.inf if last is None else sign * last for value, last in rows}
        return max(
            sources, key=lambda one: min((reach[one.walked, value] for value in one.values), default=math.inf)
        )

    def _of_named_runs(self, run_ids: Collection[str]) -> Sql:
        named = _one_of("name", run_ids)
        if not self.of_records:
            return self._walk("logs", "number", named, [])
        theirs = f"d.log {self.dialect.among.format(f'SELECT number FROM logs WHERE {named.text}')}"
        order = ["log", "position"] if len(run_ids) == 1 else []
        return self._walk("waiting", "position", Sql(theirs, named.values), order)

    def _walk(self, table: str, key: str, chosen: Sql, order: Sequence[str]) -> Sql:
        """The keys of the `chosen` rows that pass the test: a page of them, or all if there is no `order`."""
        test = conditions(self.where, self.dialect, self.kinds)
        if self.of_records:
            row = f"waiting w, logs l, runs r WHERE w.position = d.{key} AND l.number = w.log AND r.number = w.log"
        else:
            row = f"logs l, runs r WHERE l.number = d.{key} AND r.number = d.{key}"
        tested = Sql(f"(SELECT {test.text} FROM {row})", test.values)
        found = _joined("AND", [chosen, self._past_the_cursor(key), tested])
        query = f"SELECT d.{key} FROM {table} d WHERE {found.text}"
        if not order:
            return Sql(query, found.values)
        page = f"SELECT * FROM ({query} ORDER BY {self._ordered(order)} LIMIT ?) walk"
        return Sql(page, [*found.values, self.limit])

    def _past_the_cursor(self, key: str) -> Sql:
        if self.order == "ASC":
            return Sql(f"d.{key} > ?", [self.after])
        return Sql(f"d.{key} < ?", [self.after or _END])

    def _ordered(self, columns: Iterable[str]) -> str:
        return ", ".join(f"d.{column} {self.order}" for column in columns)
