"""Checks of the audit's index."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from ..._core.format.audit_rows import AuditFilter, AuditRow
from ..._core.format.rows import Append, Outcome
from .bench import Bench, Client, add, expect

_EVERY = AuditFilter()
# They are stored in this order, which is not that of time.
_DECISIONS = {
    "c": (30, ["lead", "pay"], "order 17"),
    "a": (10, ["lead", "mail"], "order 170 é"),
    "d": (30, ["chief", "pay"], "100%"),
    "b": (20, [], ""),
    "e": (2**42, ["lead", "chief", "pay"], "17 orders"),
}
_FILTERS = [
    (_EVERY, "abcde"),
    (AuditFilter(tags=["lead"]), "ace"),
    (AuditFilter(tags=["pay", "lead"]), "ce"),
    (AuditFilter(tags=["chief", "mail"]), ""),
    (AuditFilter(tags=["lead", "unknown"]), ""),
    (AuditFilter(since=20), "bcde"),
    (AuditFilter(until=30), "ab"),
    (AuditFilter(since=30, until=31, tags=["pay"]), "cd"),
    (AuditFilter(since=30, until=10), ""),
    (AuditFilter(words=["17", "order"]), "ace"),
    (AuditFilter(words=["é"], tags=["lead"]), "a"),
    (AuditFilter(words=["%"]), "d"),
]


def _decided(log: str, seq: int, at: int = 1, tags: Sequence[str] = (), text: str = "") -> AuditRow:
    return AuditRow(log, seq, at, "pending", b"\0\xff" + log.encode(), tags, text)


async def _results(client: Client, where: AuditFilter = _EVERY) -> list[tuple[str, int, str]]:
    return [(row.log, row.seq, row.result) for _, row in await client.connection.audit(where, None, 100)]


async def a_decision_comes_back_with_the_position_of_its_event(bench: Bench) -> None:
    await bench.one.store(add("r"))
    await bench.one.store(add("r", 1, 3, decided=[_decided("r", 2, 5, ["tag"], "text")]))
    await bench.one.store(Append("~~~~s", 0, [("kind", b"")], decided=[_decided("~~~~s", 0, 6)]))
    connection = bench.other.connection
    events = await connection.read({"r": 2, "~~~~s": 0})
    wanted = [
        (events["r"][0].position, _decided("r", 2, 5)),
        (events["~~~~s"][0].position, _decided("~~~~s", 0, 6)),
    ]
    expect(list(await connection.audit(_EVERY, None, 10)), wanted, "the audit")
    expect(list(await connection.audit(_EVERY, None, 10, 3)), wanted[:1], "a page of three bytes")


async def the_audit_is_filtered_and_paged_by_time_either_way(bench: Bench) -> None:
    async def walk(where: AuditFilter, limit: int) -> str:
        found, after = "", None
        while len(found) <= len(_DECISIONS) and (
            page := await bench.other.connection.audit(where, after, limit)
        ):
            expect(len(page) <= limit, True, "whether a page keeps to its limit")
            found, after = found + "".join(row.log for _, row in page), (page[-1][1].at, page[-1][0])
        return found

    await bench.one.attempt(
        *([add(log, decided=[_decided(log, 0, *rest)])] for log, rest in _DECISIONS.items())
    )
    for where, wanted in _FILTERS:
        for limit in 1, 10:
            backwards = attrs.evolve(where, newest_first=True)
            expect(await walk(where, limit), wanted, f"the audit for {where}")
            expect(await walk(backwards, limit), wanted[::-1], f"the audit for {backwards}")


async def a_decision_gets_its_result_later(bench: Bench) -> None:
    await bench.one.attempt(
        [add("r", 0, 3, decided=[_decided("r", 1), _decided("r", 2)])],
        [add("s", 0, 2, decided=[_decided("s", 1)])],
        [add("r", 3, results=[(1, "in_doubt"), (0, "failed")])],
        [add("r", 4, results=[(1, "failed")])],
    )
    wanted = [("r", 1, "failed"), ("r", 2, "pending"), ("s", 1, "pending")]
    expect(await _results(bench.other), wanted, "the results that came in the same call")
    await bench.other.store(add("r", 5, results=[(2, "succeeded")]), add("s", 2, results=[(1, "not_run")]))
    wanted = [("r", 1, "failed"), ("r", 2, "succeeded"), ("s", 1, "not_run")]
    expect(await _results(bench.one), wanted, "the results that came later")


async def a_decision_is_stored_and_deleted_with_its_log(bench: Bench) -> None:
    one = bench.one
    await one.store(*(add(log, decided=[_decided(log, 0, tags=["tag"])]) for log in "rs"))
    await one.refused(Outcome.CONFLICT, "a late decision", add("r", decided=[_decided("r", 0, tags=["tag"])]))
    await one.store(Append("r", 1, delete=True))
    await one.connection.scrub()
    for where in _EVERY, AuditFilter(tags=["tag"]):
        expect(await _results(bench.other, where), [("s", 0, "pending")], "the audit after a deletion")
