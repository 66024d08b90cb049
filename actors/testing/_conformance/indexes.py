"""Checks of the indexes of runs, waiting records and deadlines."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs

from ..._core.fold.need import Need
from ..._core.format.rows import Append, Filter, WaitRow
from .bench import ALL, Bench, Client, add, expect, run_row, wait_row

_RUNS: dict[str, dict[str, Any]] = {
    "r": {
        "agent": "a",
        "root_agent": "a",
        "metadata": {"n": 1, "o": {"x": 1, "y": 2}},
        "origins": ("o1", "o2"),
    },
    "r~c1": {"agent": "b", "root_agent": "a", "session_id": "r", "parent_id": "r", "metadata": {"n": True}},
    "r~c1~c2": {"agent": "c", "root_agent": "a", "session_id": "r", "metadata": {"n": "1", "none": None}},
    "r~c10": {"status": "failed", "origins": ("o11",)},
    "r2": {"agent": "b", "root_agent": "b", "status": "completed", "metadata": {"n": 1}},
    "R": {},
    "%": {},
}
_FILTERS: list[tuple[Filter, list[str]]] = [
    (ALL, list(_RUNS)),
    (Filter(agents=["b", "c"]), ["r~c1", "r~c1~c2", "r2"]),
    (Filter(root_agents={"a"}), ["r", "r~c1", "r~c1~c2"]),
    (Filter(statuses=("failed", "completed")), ["r~c10", "r2"]),
    (Filter(session_id="r"), ["r", "r~c1", "r~c1~c2"]),
    (Filter(run_ids=["r2", "r", "unknown"]), ["r", "r2"]),
    (Filter(tree="r"), ["r", "r~c1", "r~c1~c2", "r~c10"]),
    (Filter(tree="r~c1"), ["r~c1", "r~c1~c2"]),
    (Filter(tree="%"), ["%"]),
    (Filter(metadata={"n": 1}), ["r", "r2"]),
    (Filter(metadata={"n": True}), ["r~c1"]),
    (Filter(metadata={"n": 1, "o": {"y": 2, "x": 1}}), ["r"]),
    (Filter(metadata={"o": {"x": 1}}), []),
    (Filter(metadata={"none": None}), ["r~c1~c2"]),
    (Filter(metadata={}), list(_RUNS)),
    (Filter(origin="o1"), ["r"]),
    (Filter(origin="o2"), ["r"]),
    (Filter(agents=["b"], root_agents=["a"]), ["r~c1"]),
    (Filter(agents=["b", "b", *map(str, range(100))]), ["r~c1", "r2"]),
    (Filter(agents=["a", "b"], statuses=["running"], metadata={"n": 1}), ["r"]),
    (Filter(tree="r", statuses=["failed", "completed"]), ["r~c10"]),
    (Filter(tree="r~c1", session_id="r"), ["r~c1", "r~c1~c2"]),
    (Filter(session_id="r2"), ["r2"]),
    (Filter(session_id="r~c1"), []),
    (Filter(run_ids=["r"], metadata={"n": 1}), ["r"]),
    (Filter(agents=[]), []),
    (Filter(root_agents=[]), []),
    (Filter(statuses=[]), []),
    (Filter(run_ids=[]), []),
    (Filter(session_id="no\0such"), []),
]


async def _store_the_runs(client: Client) -> None:
    await client.attempt(*([add(name, opened=[wait_row(name, name, 0)], **_RUNS[name])] for name in _RUNS))


async def a_runs_entry_comes_back_and_its_last_five_fields_change(bench: Bench) -> None:
    fixed = {"agent": "a", "root_agent": "b", "session_id": "s", "parent_id": "p", "created_at": 2**42}
    first = run_row("r", **fixed, metadata={"é": [1, 2.5, None, {"t": True}], "nul": "\0"}, deadline=7)
    first = first._replace(prompt="nul \0, half \ud83d")
    later = first._replace(
        updated_at=2**42 + 1, status="failed", need=Need.FINISH, deadline=None, origins=("o2", "o1")
    )
    for seq, row in enumerate([first, later]):
        await bench.one.store(add("r", seq, run=row))
        [(_, found)] = await bench.other.connection.runs(ALL, 0, 10)
        expect(found, row, "the entry")
        expect(type(found.need), Need, "the type of its need")


async def a_sessions_log_is_not_a_run(bench: Bench) -> None:
    await bench.one.store(Append("~s", 0, [("kind", b"")]))
    expect([await bench.one.runs(), await bench.one.claim()], [[], []], "the runs and the leases")


async def runs_are_paged_in_the_order_of_their_making(bench: Bench) -> None:
    for name in "cadb":
        await bench.one.store(add(name))
    await bench.one.store(add("c", 1))
    connection = bench.other.connection
    first = await connection.runs(ALL, 0, 3)
    second = await connection.runs(ALL, first[-1][0], 3)
    expect(
        [[row.run_id for _, row in page] for page in (first, second)], [["c", "a", "d"], ["b"]], "the pages"
    )
    page = await connection.runs(Filter(run_ids=["b", "d"]), 0, 1)
    expect([row.run_id for _, row in page], ["d"], "a filtered page")


async def filters_choose_runs_records_and_leases(bench: Bench) -> None:
    one = bench.one
    await _store_the_runs(one)
    for where, wanted in _FILTERS:
        expect(await one.runs(where), wanted, f"the runs for {where}")
        expect(await one.waiting(where), wanted, f"the records for {where}")
        expect(await one.connection.count_waiting(where, None), len(wanted), f"their count for {where}")
        expect([lease.run_id for lease in await one.claim(where)], sorted(wanted), f"the leases for {where}")
        await one.connection.release(())


async def a_filtered_list_is_paged_either_way(bench: Bench) -> None:
    async def walk(list_page: Callable[..., Awaitable[Sequence[Any]]], *choice: object) -> list[str]:
        found, after = list[str](), 0
        while len(found) <= len(_RUNS) and (page := await list_page(*choice, after, 1)):
            [(after, row)] = page
            found.append(row.run_id)
        return found

    await _store_the_runs(bench.one)
    connection = bench.other.connection
    for where, wanted in _FILTERS:
        backwards = attrs.evolve(where, newest_first=True)
        expect(await walk(connection.runs, where), wanted, f"the runs for {where}")
        expect(await walk(connection.runs, backwards), wanted[::-1], f"the runs for {backwards}")
        expect(await walk(connection.waiting, where, ["approval"]), wanted, f"the records for {where}")


async def a_waiting_record_sorts_at_its_event(bench: Bench) -> None:
    early, late = WaitRow("z", "r", "input", 1, 2**42, bytes(range(256))), wait_row("a", "r", 2)
    await bench.one.store(add("r"))
    await bench.one.store(add("r", 1, 3, opened=[late, early]))
    connection = bench.other.connection
    events = (await connection.read({"r": 0}))["r"]
    wanted = [(events[1].position, early), (events[2].position, late)]
    expect(list(await connection.waiting(ALL, None, 0, 10)), wanted, "the records")
    expect(list(await connection.waiting(ALL, None, 0, 1)), wanted[:1], "the first page")
    expect(list(await connection.waiting(ALL, None, wanted[0][0], 1)), wanted[1:], "the second page")
    expect(list(await connection.waiting(ALL, ["approval"], 0, 1)), wanted[1:], "a page of one kind")
    expect(await bench.other.waiting(kinds=["input", "approval"]), ["z", "a"], "the records of two kinds")
    expect(await bench.other.waiting(kinds=[]), [], "the records of no kind")


async def a_waiting_record_is_replaced_and_removed(bench: Bench) -> None:
    await bench.one.store(add("r", 0, 2, opened=[wait_row("a", "r", 0), wait_row("b", "r", 1)]))
    amended = WaitRow("a", "r", "approval", 2, 9, b"amended")
    await bench.other.store(add("r", 2, opened=[amended]))
    rows = [row for _, row in await bench.one.connection.waiting(ALL, None, 0, 10)]
    expect(rows, [amended, wait_row("b", "r", 1)], "the records after one was replaced")
    await bench.other.store(add("r", 3, closed=["a"]))
    expect(await bench.one.waiting(), ["b"], "the records after one was removed")


async def the_time_is_in_unix_seconds_and_moves(bench: Bench) -> None:
    before = bench.one.connection.now()
    expect(1e9 < before < 1e10, True, f"whether {before} is a time in Unix seconds")
    await bench.one.outlast(0)
    expect(bench.other.connection.now() > before, True, "whether another connection's time is later")


async def runs_past_their_deadline_are_due_earliest_first(bench: Bench) -> None:
    one = bench.one
    now = round(one.connection.now() * 1000)
    deadlines = {"a": now - 1000, "b": now - 3000, "c": now - 2000, "d": now + 900_000, "e": now + 800_000}
    await one.store(add("never"), *(add(name, deadline=at) for name, at in deadlines.items()))
    due = await one.connection.due(10)
    expect((list(due.run_ids), due.next_at), (["b", "c", "a"], deadlines["e"]), "what is due")
    expect(list((await one.connection.due(2)).run_ids), ["b", "c"], "the first two that are due")
    await one.store(add("b", 1), add("e", 1), add("c", 1, deadline=now + 850_000))
    due = await one.connection.due(10)
    expect((list(due.run_ids), due.next_at), (["a"], now + 850_000), "what is due after deadlines changed")


async def any_log_is_due_from_the_time_that_it_was_given(bench: Bench) -> None:
    one, event = bench.one, [("kind", b"")]
    later = round(one.connection.now() * 1000) + 900_000
    await one.store(add("r", deadline=6), Append("~~r", 0, event, due_at=5))
    await one.store(Append("~~r", 1, event), Append("~~r2", 0, event, due_at=later))
    due = await bench.other.connection.due(10)
    expect((list(due.run_ids), due.next_at), (["~~r", "r"], later), "what is due")
    expect([await one.runs(), await one.claim()], [["r"], [("r", 1, False)]], "the runs and the leases")
    await one.store(Append("~~r", 2, delete=True), Append("~~r2", 1, event, due_at=7))
    due = await one.connection.due(10)
    expect((list(due.run_ids), due.next_at), (["r", "~~r2"], None), "what is due after a delete and a move")


async def the_next_time_to_ask_is_when_another_connection_would_die(bench: Bench) -> None:
    holder = await bench.connect(lease=600)
    before = holder.connection.now()
    await holder.connection.heartbeat()
    next_at = (await bench.one.connection.due(10)).next_at or 0
    on_time = before - 1 < next_at / 1000 - 600 < holder.connection.now() + 1
    expect(on_time, True, f"whether next_at={next_at} is 600 s after a heartbeat at {before}")
    expect((await holder.connection.due(10)).next_at, None, "next_at for that connection itself")
