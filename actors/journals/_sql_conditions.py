"""What a `Filter` asks of one row, as SQL."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._core.data.log_names import RESERVED
from .._core.format.rows import Filter, Voter
from .._core.format.tags import metadata_tags
from ._sql import Dialect, Sql, marks, storable


class Conditions(NamedTuple):
    """Those on the rows of `runs r`, `logs l` and `waiting w`. A table that has none need not be read."""

    runs: list[Sql]
    logs: list[Sql]
    waiting: list[Sql]


def conditions(
    where: Filter, dialect: Dialect, *, of_records: bool = False, kinds: Collection[str] | None = None
) -> Conditions:
    tests = Conditions(_of_runs(where, dialect), _of_logs(where), [])
    if not of_records:
        tests.runs.extend(has_words("r.text", where.words, dialect))
        return tests
    tests.waiting.extend(_listed({"w.kind": kinds, "w.tool": where.tools}))
    if where.unexpired_at is not None:
        tests.waiting.append(Sql("(w.expires_at IS NULL OR w.expires_at > ?)", [where.unexpired_at]))
    if where.voter is not None:
        tests.waiting.extend(_may_vote(where.voter, dialect))
    tests.waiting.extend(has_words("w.text", where.words, dialect))
    return tests


def _of_runs(where: Filter, dialect: Dialect) -> list[Sql]:
    tests = _listed({"r.agent": where.agents, "r.root_agent": where.root_agents})
    if where.session_id is not None:
        tests.append(Sql("r.session = ?", [storable(where.session_id)]))
    if where.metadata:
        tests.append(has_tags("tags WHERE log = r.number", metadata_tags(where.metadata), dialect))
    return tests


def _of_logs(where: Filter) -> list[Sql]:
    tests = _listed({"l.status": where.statuses, "l.name": where.run_ids})
    if where.tree is not None:
        root = storable(where.tree) or "\x01"
        below = [root + RESERVED, root + chr(ord(RESERVED) + 1)]
        tests.append(Sql("(l.name = ? OR (l.name >= ? AND l.name < ?))", [root, *below]))
    if where.origin is not None:
        tests.append(Sql("' ' || l.origins || ' ' LIKE ?", [f"% {where.origin} %"]))
    return tests


def _listed(lists: dict[str, Collection[str] | None]) -> list[Sql]:
    return [one_of(column, allowed) for column, allowed in lists.items() if allowed is not None]


def one_of(column: str, allowed: Collection[str]) -> Sql:
    return Sql(f"{column} IN {marks(len(allowed))}", [storable(str(one)) for one in allowed])


def has_tags(rows: str, tags: Sequence[str], dialect: Dialect) -> Sql:
    """One parameter holds all the tags, so that planning takes no longer for a thousand than for one."""
    missing = f"(SELECT 1 FROM {rows} AND tag = wanted.value) IS NULL"
    return Sql(f"NOT EXISTS (SELECT 1 FROM {dialect.each} wanted WHERE {missing})", [json.dumps(list(tags))])


def has_words(column: str, words: Sequence[str], dialect: Dialect) -> list[Sql]:
    return [Sql(f"{dialect.find}({column}, ?) > 0", [word]) for word in words]


def spaced(names: Sequence[str]) -> str:
    """Names as one text, in which a search for one of them, also spaced, finds no part of another."""
    return f" {' '.join(names)} " if names else ""


def _may_vote(voter: Voter, dialect: Dialect) -> list[Sql]:
    # A list has no limit on its length, as a chain of ORs has.
    ways = ", ".join(["w.roles = ''", *[f"{dialect.find}(w.roles, ?) > 0"] * len(voter.roles)])
    return [
        Sql(f"true IN ({ways})", [spaced([role]) for role in voter.roles]),
        Sql(f"{dialect.find}(w.barred, ?) = 0", [spaced([voter.name])]),
    ]
