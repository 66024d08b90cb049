"""Checks of searching and counting: what a queue of records and a journal's figures rest on."""

from __future__ import annotations

from ..._core.fold.need import Need
from ..._core.format.rows import ANY_LENGTH, Append, Figures, Filter, Outcome, Voter, WaitRow
from .bench import ALL, SHORT, Bench, add, expect, run_row, wait_row

_RECORDS = [
    WaitRow("a", "a", "approval", 0, None, b"", tool="pay", text="order 17 é"),
    WaitRow(
        "b",
        "b",
        "approval",
        0,
        50,
        b"",
        tool="pay",
        text="order 170",
        roles=["cfo", "clerk"],
        barred=["lead"],
    ),
    WaitRow("c", "c", "input", 0, 51, b"", tool="ask", text="100%", barred=["chief", "leader"]),
]
_FILTERS = [
    (ALL, "abc"),
    (Filter(tools=["pay"]), "ab"),
    (Filter(tools=[]), ""),
    (Filter(words=["17", "order"]), "ab"),
    (Filter(words=["é"]), "a"),
    (Filter(words=["%"]), "c"),
    (Filter(words=["17"], session_id="b"), "b"),
    (Filter(words=["0"], metadata={"tenant": "x"}, agents=["agent"]), "bc"),
    (Filter(unexpired_at=50), "ac"),
    (Filter(voter=Voter("lead", ["cfo"])), "ac"),
    (Filter(voter=Voter("chief", ["other", "clerk"])), "ab"),
    (Filter(voter=Voter("le", ["cf"])), "ac"),
    (Filter(voter=Voter("le")), "ac"),
]


async def records_are_searched_and_counted(bench: Bench) -> None:
    await bench.one.store(*(add(row.run_id, opened=[row], metadata={"tenant": "x"}) for row in _RECORDS))
    other = bench.other
    for where, wanted in _FILTERS:
        expect("".join(await other.waiting(where)), wanted, f"the records for {where}")
        for kinds, left in (None, wanted), (["approval", "timer"], wanted.replace("c", "")), ([], ""):
            expect(
                await other.connection.count_waiting(where, kinds),
                len(left),
                f"the count of {kinds} for {where}",
            )


async def runs_are_searched_by_their_text(bench: Bench) -> None:
    await bench.one.store(add("a", prompt="Refund order 17"), add("b", metadata={"order": 170}), add("c"))
    for words, wanted in (["17", "order"], "ab"), (["refund"], "a"), (["_"], ""):
        expect("".join(await bench.other.runs(Filter(words=words))), wanted, f"the runs with {words}")
    expect(
        await bench.other.runs(Filter(words=["17"], statuses=["running"], tree="b")),
        ["b"],
        "the runs of a tree",
    )


async def a_record_that_changes_keeps_its_place_and_is_listed_by_that_change_too(bench: Bench) -> None:
    one, connection = bench.one, bench.other.connection
    await one.attempt(
        [
            add(
                "r",
                0,
                3,
                opened=[wait_row(name, "r", seq) for seq, name in enumerate("abc")],
                metadata={"n": 1},
            )
        ],
        [add("r", 3, opened=[wait_row("b", "r", 3)], metadata={"n": 1})],
    )
    await one.store(add("r", 4, opened=[wait_row("a", "r", 4)._replace(text="new")], metadata={"n": 1}))
    positions = [row.position for row in (await connection.read({"r": 0}))["r"]]
    for where, wanted in (
        (ALL, zip(positions[:3], "abc", strict=True)),
        (Filter(metadata={"n": 1}, words=["new"]), [(positions[0], "a")]),
        (Filter(by_change=True), zip(positions[2:], "cba", strict=True)),
    ):
        places = list(wanted)
        for kinds in None, ["approval"]:
            found = [(at, row.id) for at, row in await connection.waiting(where, kinds, 0, 10)]
            expect(found, places, f"the records for {where}")
    later = await connection.waiting(Filter(by_change=True), ["approval"], positions[2], 1)
    expect([row.id for _, row in later], ["b"], "the next change")


async def figures_follow_runs_and_records_and_totals_outlast_them(bench: Bench) -> None:
    one, connection = bench.one, bench.other.connection
    expect(await connection.figures(), Figures({}, {}, (0, None), {}), "the figures of an empty journal")
    waits = [wait_row(name, "w", seq)._replace(created_at=9 - seq) for seq, name in enumerate("ab")]
    await one.attempt(
        [add("w", 0, 2, opened=waits, status="awaiting_approval", need=Need.NOTHING)],
        *([add(name, need=Need.NOTHING, counted={"n": 2})] for name in "xyz"),
        [add("x", 1, status="completed", need=Need.NOTHING, counted={"n": 1, "m": 2**40})],
    )
    await one.store(add("y", 1, status="completed", need=Need.NOTHING))
    await one.refused(Outcome.CONFLICT, "a late commit", add("z", status="failed", counted={"n": 1}))
    runs, totals = {"awaiting_approval": 1, "running": 1, "completed": 2}, {"n": 7, "m": 2**40}
    expect(await connection.figures(), Figures(runs, {"approval": (2, 8)}, (0, None), totals), "the figures")
    await one.store(
        Append("x", 2, delete=True),
        Append("w", 2, delete=True),
        Append("y", ANY_LENGTH, run=run_row("y", status="failed", need=Need.NOTHING)),
    )
    wanted = Figures({"running": 1, "failed": 1}, {}, (0, None), totals)
    expect(await connection.figures(), wanted, "the figures after deletions")


async def a_run_with_work_and_no_live_holder_is_unattended(bench: Bench) -> None:
    one, silent = bench.one, await bench.connect(SHORT)
    await one.store(
        add("held", updated_at=1), add("dropped", updated_at=2), add("free", updated_at=3, need=Need.FINISH)
    )
    await one.claim(Filter(run_ids=["held"]))
    expect((await bench.other.connection.figures()).unattended, (2, 2), "the unattended runs")
    await silent.claim(Filter(run_ids=["dropped"]))
    await one.outlast(SHORT)
    expect((await bench.other.connection.figures()).unattended, (2, 2), "those runs once a holder is silent")
