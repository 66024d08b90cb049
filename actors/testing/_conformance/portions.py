"""Checks of what lets a long log be read a little at a time: limits, sizes and snapshots."""

from __future__ import annotations

from ..._core.format.rows import Append, Outcome, WaitRow
from .bench import ALL, Bench, add, expect

#: The bytes of data in each of five rows.
_SIZES = (10, 0, 300_000, 5, 5)
#: A `limit`, a `size`, and how many of those rows they give.
_BOUNDS = [
    (9, None, 5),
    (2, None, 2),
    (9, 1, 1),
    (9, 10, 1),
    (9, 11, 3),
    (9, 300_011, 4),
    (9, 10**10, 5),
    (2, 300_011, 2),
]
_EVENTS = [(f"kind{seq}", b"x" * size) for seq, size in enumerate(_SIZES)]


async def a_limit_and_a_size_hold_for_each_log_that_is_read(bench: Bench) -> None:
    await bench.one.store(add("a", events=_EVENTS), add("b", events=[("kind", b"y" * 99), *_EVENTS]))
    for limit, size, count in [*_BOUNDS, (None, 11, 3)]:
        found = await bench.other.connection.read({"a": 0, "b": 1, "unknown": 0}, limit, size)
        events = {log: [(row.kind, row.data) for row in rows] for log, rows in found.items()}
        wanted = {"a": _EVENTS[:count], "b": _EVENTS[:count], "unknown": []}
        expect(events, wanted, f"the events for limit={limit}, size={size}")


async def a_size_ends_a_page_of_the_feed(bench: Bench) -> None:
    await bench.one.store(add("a", events=_EVENTS[:2]), add("b", events=_EVENTS[2:]))
    for limit, size, count in _BOUNDS:
        rows = await bench.other.connection.feed(0, limit, size)
        expect([(row.kind, row.data) for row in rows], _EVENTS[:count], f"limit={limit}, size={size}")


async def a_size_ends_a_page_of_waiting_records(bench: Bench) -> None:
    records = [WaitRow(kind, "r", "input", seq, None, data) for seq, (kind, data) in enumerate(_EVENTS)]
    await bench.one.store(add("r", 0, len(records), opened=records))
    for limit, size, count in _BOUNDS:
        rows = await bench.other.connection.waiting(ALL, None, 0, limit, size)
        expect([row for _, row in rows], records[:count], f"limit={limit}, size={size}")


async def the_feed_leaves_out_the_data_of_other_kinds(bench: Bench) -> None:
    await bench.one.store(add("r", events=_EVENTS))
    feed = bench.other.connection.feed
    whole = await feed(0, 9)
    for kinds in ([], ["kind2"], ["kind0", "kind4", "no\0such"]):
        wanted = [row if row.kind in kinds else row._replace(data=b"") for row in whole]
        expect(list(await feed(0, 9, None, kinds)), wanted, f"the feed of {kinds}")
    expect(len(await feed(0, 9, 5, ["kind3"])), 4, "the rows of a page whose size counts one kind")


async def a_snapshot_is_the_latest_or_none(bench: Bench) -> None:
    one = bench.one

    async def check(log: str, latest: bytes | None, when: str) -> None:
        if (found := await bench.other.connection.snapshot(log)) is not None:
            expect((type(found), found), (bytes, latest), f"the snapshot {when}")

    await one.store(add("r", snapshot=bytes(range(256))), add("plain"))
    await check("r", bytes(range(256)), "that was stored")
    for log in ("plain", "unknown"):
        await check(log, None, "of a log that was given none")
    await one.attempt([add("r", 1, snapshot=b"second")], [add("r", 2, snapshot=b"third")], [add("r", 3)])
    await check("r", b"third", "after two more, and an append with none")
    await one.refused(Outcome.CONFLICT, "a stale append", add("r", 4, snapshot=b"refused"), add("plain", 0))
    await check("r", b"third", "after a refused commit")
    await one.store(add("r", 4, 0, snapshot=b"alone"))
    await check("r", b"alone", "of an append with no events")
    await one.attempt([Append("r", 4, delete=True)], [add("r")])
    await check("r", None, "of a log that took a deleted one's name")
