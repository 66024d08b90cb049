"""Writing the audit's rows, for commits and for the upgrade alike."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from .._core.format.audit_rows import AuditRow
from ._sql import Dialect, Execute, chunks, insert, marks

_SET_RESULT = """
    SELECT (SELECT a.position FROM audit a WHERE a.log = v.column1 AND a.seq = v.column2) FROM (VALUES {}) v"""


@attrs.define
class AuditWrites:
    """They are gathered so that each table takes one statement. A `log` is a log's number."""

    _rows: list[tuple[object, ...]] = attrs.field(factory=list)
    _tags: list[tuple[object, ...]] = attrs.field(factory=list)
    _results: dict[tuple[int, int], str] = attrs.field(factory=dict)

    def add(self, position: int, log: int, row: AuditRow) -> None:
        self._rows.append((position, log, row.seq, row.at, row.result, row.text, row.data))
        self._tags += [(position, tag, row.at) for tag in row.tags]

    def set_result(self, log: int, seq: int, result: str) -> None:
        self._results[log, seq] = result

    def write(self, execute: Execute, dialect: Dialect) -> None:
        insert(execute, "audit", self._rows)
        insert(execute, "audit_tags", self._tags)
        for result in set(self._results.values()):
            for chunk in chunks(key for key, its_result in self._results.items() if its_result == result):
                keys = ",".join(["(CAST(? AS bigint), CAST(? AS bigint))"] * len(chunk))
                execute(
                    f"UPDATE audit SET result = ? WHERE position {dialect.among.format(_SET_RESULT.format(keys))}",
                    [result, *(one for key in chunk for one in key)],
                )


def delete_audit(execute: Execute, dialect: Dialect, logs: Sequence[int]) -> None:
    theirs = f"audit WHERE log IN {marks(len(logs))}"
    execute(
        f"DELETE FROM audit_tags WHERE position {dialect.among.format(f'SELECT position FROM {theirs}')}",
        logs,
    )
    execute(f"DELETE FROM {theirs}", logs)
