"""A `Filter` as SQL, such that the cost of a page does not grow with the journal.

Each part of a filter has an index that holds the matching rows in the order of the list. A page is made by
walking one of these, the *source*, from the cursor on, and testing each row against the whole filter.

The database's planner is left no choice in this. It knows how common a value is at best on average, and by a
wrong guess it reads a whole table to find nothing, or sorts a whole table to give a hundred rows. So each walk
is ordered by both columns of its index, and the test has a form that no other index can serve.

Words, tools, voters and a record's agent have no index, which every commit would pay for. They are only tested.
"""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from .._core.format.rows import Filter
from .._core.format.tags import metadata_tags
from ._sql import Dialect, Execute, Sql, joined, storable
from ._sql_conditions import conditions, one_of
from ._tags import session_tag, tree_tag

#: A part of a filter that allows more values than this is no source, as each value takes a walk.
_MAX_WALKS = 32
#: How many keys of a filter are considered as its source.
_MAX_TAGS = 256
#: To choose the source of a count, each is followed for so many rows.
_SAMPLE = 1000
_END = 2**62
_ALIASES = {"runs": "r", "logs": "l", "waiting": "w"}


class _Index(NamedTuple):
    """It orders a table by `column` and then by `key`, which is a row's place in the list."""

    table: str
    column: str
    key: str


_RUN_TAGS, _RECORD_TAGS = _Index("tags", "tag", "log"), _Index("waiting_tags", "tag", "position")
_AGENTS, _STATUSES = _Index("runs", "agent", "number"), _Index("logs", "status", "number")
_KINDS, _CHANGES = _Index("waiting", "kind", "position"), _Index("waiting", "kind", "changed")


class _Source(NamedTuple):
    """The rows that an index has under any of `values`, and those of the run `run_id`."""

    walked: _Index
    values: Sequence[str]
    run_id: str | None = None
    #: The field of the filter that each of the index's rows satisfies, and so need not be tested for.
    settles: str | None = None


@attrs.frozen
class PageQuery:
    """A page of runs or, if `of_records`, of waiting records. With no `limit`, it has them all, in no order."""

    dialect: Dialect
    where: Filter
    after: int
    limit: int | None
    of_records: bool = False
    kinds: Collection[str] | None = None

    @property
    def order(self) -> str:
        return "DESC" if self.where.newest_first and not self.of_records else "ASC"

    @property
    def place(self) -> str:
        """The column that orders the list."""
        return ("changed" if self.where.by_change else "position") if self.of_records else "number"

    def keys(self, execute: Execute) -> Sql:
        """A query for some numbers or positions that match the filter. The first `limit` are the page."""
        if self.where.run_ids is not None:
            return self._of_named_runs(self.where.run_ids)
        sources = self._sources()
        if not sources:
            return self._walk(
                "waiting" if self.of_records else "runs", self.place, Sql("1 = 1"), [self.place]
            )
        source = sources[0] if len(sources) == 1 else self._sparsest(sources, execute)
        table, column, key = source.walked
        equal = f"{_alias(table)}.{column} {self.dialect.among.format('SELECT ?')}"
        rest = self._without(source.settles)
        walks = [rest._walk(table, key, Sql(equal, [value]), [column, key]) for value in source.values]
        if source.run_id is not None:
            walks.append(self._of_named_runs([source.run_id]))
        return joined("UNION ALL", walks or [Sql("SELECT 0 WHERE 1 = 0")])

    def _without(self, field: str | None) -> PageQuery:
        unset: dict[str, Any] = {} if field is None else {field: None}
        return attrs.evolve(self, where=attrs.evolve(self.where, **unset))

    def _sources(self) -> list[_Source]:
        where = self.where
        if self.place == "changed":
            return _listed(_CHANGES, self.kinds)
        tags, hashes = _RECORD_TAGS if self.of_records else _RUN_TAGS, metadata_tags(where.metadata)
        sources = [
            _Source(tags, [tag], None, "metadata" if len(hashes) == 1 else None) for tag in hashes[:_MAX_TAGS]
        ]
        for field, tag in ("session_id", session_tag), ("tree", tree_tag):
            if (name := getattr(where, field)) is not None:
                sources.append(_Source(tags, [tag(storable(name))], name, field))
        if not self.of_records:
            return sources + _listed(_AGENTS, where.agents) + _listed(_STATUSES, where.statuses)
        return sources + _listed(_KINDS, self.kinds)

    def _sparsest(self, sources: list[_Source], execute: Execute) -> _Source:
        """The source that gets furthest from the cursor in a page's worth of rows, or runs out before that."""
        reach: dict[tuple[_Index, str], float] = {}
        for index in {source.walked for source in sources}:
            table, column, key = index
            values = [value for source in sources if source.walked == index for value in source.values]
            past = self._past_the_cursor(f"d.{key}")
            rows = execute(
                f"SELECT wanted.value, (SELECT d.{key} FROM {table} d"
                f" WHERE d.{column} {self.dialect.among.format('SELECT wanted.value')} AND {past.text}"
                f" ORDER BY {self._ordered('d', [column, key])} LIMIT 1 OFFSET ?) FROM {self.dialect.each} wanted",
                [*past.values, self.limit or _SAMPLE, json.dumps(values, ensure_ascii=False)],
            )
            sign = 1 if self.order == "ASC" else -1
            reach |= {(index, value): math.inf if last is None else sign * last for value, last in rows}
        return max(
            sources, key=lambda one: min((reach[one.walked, value] for value in one.values), default=math.inf)
        )

    def _of_named_runs(self, run_ids: Collection[str]) -> Sql:
        named = one_of("name", run_ids)
        if not self.of_records:
            return self._walk("logs", "number", named, [])
        theirs = named.inside(f"w.log {self.dialect.among.format('SELECT number FROM logs WHERE {}')}")
        order = ["log", "position"] if len(run_ids) == 1 and self.place == "position" else []
        return self._walk("waiting", self.place, theirs, order)

    def _walk(self, table: str, key: str, chosen: Sql, order: Sequence[str]) -> Sql:
        """The keys of the `chosen` rows that pass the test: a page of them, or all if there is no `order`."""
        alias = _alias(table)
        found = joined("AND", [chosen, self._past_the_cursor(f"{alias}.{key}"), *self._test(table)])
        query = found.inside(
            f"SELECT {alias}.{'position' if self.of_records else key} FROM {table} {alias} WHERE {{}}"
        )
        if not order or self.limit is None:
            return query
        page = f"SELECT * FROM ({query.text} ORDER BY {self._ordered(alias, order)} LIMIT ?) walk"
        return Sql(page, [*query.values, self.limit])

    def _test(self, walked: str) -> list[Sql]:
        """The whole filter, for a row of that table. It looks into another only for a condition on that one."""
        wanted = conditions(self.where, self.dialect, of_records=self.of_records, kinds=self.kinds)
        run = "w.log" if self.of_records else "d.log" if walked == "tags" else f"{_alias(walked)}.number"
        tests = wanted.waiting
        for table, own in ("runs", wanted.runs), ("logs", wanted.logs):
            row = f"(SELECT {{}} FROM {table} {_alias(table)} WHERE {_alias(table)}.number = {run})"
            tests += [joined("AND", own).inside(row)] if own and table != walked else own
        if not tests:
            return []
        if walked == "waiting_tags":
            return [joined("AND", tests).inside("(SELECT {} FROM waiting w WHERE w.position = d.position)")]
        return [joined("AND", tests).inside("CASE WHEN {} THEN true ELSE false END")]

    def _past_the_cursor(self, column: str) -> Sql:
        if self.order == "ASC":
            return Sql(f"{column} > ?", [self.after])
        return Sql(f"{column} < ?", [self.after or _END])

    def _ordered(self, alias: str, columns: Iterable[str]) -> str:
        return ", ".join(f"{alias}.{column} {self.order}" for column in columns)


def _alias(table: str) -> str:
    return _ALIASES.get(table, "d")


def _listed(index: _Index, allowed: Collection[str] | None) -> list[_Source]:
    if allowed is None or len(values := {storable(str(one)) for one in allowed}) > _MAX_WALKS:
        return []
    return [_Source(index, sorted(values))]
