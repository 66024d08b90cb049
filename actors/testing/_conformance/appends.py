"""Checks of storing and reading events."""

from __future__ import annotations

import trio

from ..._core.fold.need import Need
from ..._core.format.rows import ANY_LENGTH, Append, Commit, Fence, Outcome
from .bench import ALL, Bench, Client, add, expect, run_row, wait_row

COMMITTED, CONFLICT = Outcome.COMMITTED, Outcome.CONFLICT


async def a_new_journal_is_empty(bench: Bench) -> None:
    one = bench.one
    expect(
        [await one.feed(), await one.runs(), await one.waiting(), await one.claim()], [[]] * 4, "its lists"
    )
    due = await one.connection.due(10)
    expect((list(due.run_ids), due.next_at), ([], None), "what is due")
    expect(await one.length("unknown"), 0, "the events of an unknown log")


async def events_come_back_as_they_were_stored(bench: Bench) -> None:
    events = [("first", bytes(range(256))), ("second", b""), ("third", b"x" * 2_000_000)]
    name = "it's \"%_é😀\\; --"
    await bench.one.connection.append([Commit(2**47 + 1, [add(name, events=events)])])
    rows = (await bench.other.connection.read({name: 0}))[name]
    wanted = [(name, seq, kind, data, 2**47 + 1) for seq, (kind, data) in enumerate(events)]
    expect([row[:5] for row in rows], wanted, "the rows")
    expect({type(row.data) for row in rows}, {bytes}, "the type of their data")
    expect(list(await bench.other.connection.feed(0, 10)), list(rows), "the feed")


async def commits_outlast_their_connections(bench: Bench) -> None:
    await bench.one.store(add("r", opened=[wait_row("w", "r", 0)]))
    await bench.one.close()
    await bench.other.close()
    later = await bench.connect()
    expect(
        [await later.feed(), await later.runs(), await later.waiting()], [[("r", 0)], ["r"], ["w"]], "rows"
    )


async def each_log_is_read_from_its_own_seq(bench: Bench) -> None:
    await bench.one.store(add("a", 0, 3), add("b", 0, 2), add("c"), add("A", 0, 2))
    found = await bench.other.connection.read({"a": 1, "b": 0, "c": 1, "unknown": 4})
    seqs = {log: [row.seq for row in rows] for log, rows in found.items()}
    expect(seqs, {"a": [1, 2], "b": [0, 1], "c": [], "unknown": []}, "the events read")


async def an_append_at_another_number_conflicts(bench: Bench) -> None:
    await bench.one.refused(CONFLICT, "an append past the start of an unknown log", add("r", 1))
    await bench.one.store(add("r", 0, 2))
    for expected in (0, 1, 3):
        await bench.other.refused(CONFLICT, f"an append at {expected} to 2 events", add("r", expected))
    await bench.other.store(add("r", 2))


async def an_append_with_no_events_only_checks(bench: Bench) -> None:
    one = bench.one
    await one.store(add("r"))
    await one.store(add("r", 1, 0), add("unknown", 0, 0))
    expect(await one.attempt([]), [COMMITTED], "a commit with no appends")
    expect([await one.feed(), await one.runs()], [[("r", 0)], ["r"]], "the feed and the runs")
    await one.refused(CONFLICT, "a stale check", add("s"), add("r", 0, 0))
    await one.refused(
        Outcome.FENCED, "a check of a lease", add("s"), add("r", 1, 0, fence=Fence.HOLD, token=1)
    )


async def a_commit_is_stored_whole_or_not_at_all(bench: Bench) -> None:
    one = bench.one
    await one.store(add("old"))
    new = add("new", opened=[wait_row("w", "new", 0)], deadline=5, fence=Fence.TAKE, token=1)
    await one.refused(CONFLICT, "a commit whose last append conflicts", new, add("old", 0))
    await one.refused(
        Outcome.FENCED, "one whose last is fenced", new, add("old", 1, fence=Fence.HOLD, token=1)
    )
    due = list((await one.connection.due(10)).run_ids)
    expect([await one.runs(), await one.waiting(), due], [["old"], [], []], "the indexes")


async def the_commits_of_one_call_are_judged_in_order(bench: Bench) -> None:
    opening = add(
        "r", opened=[wait_row("w", "r", 0), wait_row("x", "r", 1)], count=2, fence=Fence.TAKE, token=1
    )
    closing = add("r", 2, closed=["w"], fence=Fence.RELEASE, token=1)
    late = add("r", 3, fence=Fence.HOLD, token=1)
    outcomes = await bench.one.attempt([opening], [add("r", 0)], [closing], [late], [add("s")])
    expect(outcomes, [COMMITTED, CONFLICT, COMMITTED, Outcome.FENCED, COMMITTED], "the outcomes")
    expect(await bench.other.feed(), [("r", 0), ("r", 1), ("r", 2), ("s", 0)], "the feed")
    expect(await bench.other.waiting(), ["x"], "the waiting records")


async def one_call_takes_thousands_of_commits(bench: Bench) -> None:
    names = [f"r{number}" for number in range(2100)]
    outcomes = await bench.one.attempt(*([add(name, opened=[wait_row(name, name, 0)])] for name in names))
    expect(outcomes, [COMMITTED] * len(names), "the outcomes")
    found = await bench.other.connection.read(dict.fromkeys(names, 0))
    expect([len(found[name]) for name in names], [1] * len(names), "the lengths of the logs")
    expect(await bench.other.waiting(), names, "the waiting records")
    expect(len(await bench.other.claim(limit=len(names))), len(names), "the number of leases")


async def one_of_many_racing_appends_wins(bench: Bench) -> None:
    outcomes: list[Outcome] = []

    async def race(client: Client, seq: int) -> None:
        outcomes.extend(await client.attempt([add("r", seq)]))

    for seq in range(5):
        async with trio.open_nursery() as nursery:
            for client in [bench.one, bench.other] * 3:
                nursery.start_soon(race, client, seq)
        expect(
            (outcomes.count(COMMITTED), await bench.one.length("r")), (seq + 1, seq + 1), "wins and events"
        )


async def the_loser_of_a_race_reads_the_winners_commit(bench: Bench) -> None:
    lengths: list[tuple[int, int]] = []

    async def race(client: Client, seq: int) -> None:
        await client.length("r")
        if await client.attempt([add("r", seq)]) == [CONFLICT]:
            lengths.append((await client.length("r"), seq + 1))

    for seq in range(10):
        async with trio.open_nursery() as nursery:
            for client in [bench.one, bench.other] * 2:
                nursery.start_soon(race, client, seq)
    expect(
        [pair for pair in lengths if pair[0] != pair[1]], [], "lengths read after a conflict, and the true"
    )


async def an_append_of_any_length_amends_or_deletes_a_log(bench: Bench) -> None:
    one = bench.one
    await one.refused(CONFLICT, "such an append to an unknown log", Append("r", ANY_LENGTH))
    waits = [wait_row("w", "r", 0), wait_row("x", "r", 1)]
    await one.store(add("r", 0, 3, opened=waits, deadline=5, fence=Fence.TAKE, token=1))
    await one.refused(CONFLICT, "one for another identity", Append("r", ANY_LENGTH, delete=True, identity=1))
    failed = run_row("r", status="failed", need=Need.NOTHING)
    await bench.other.store(Append("r", ANY_LENGTH, run=failed, closed=["w"], ended=True))
    entries = [row for _, row in await one.connection.runs(ALL, 0, 10)]
    left = [entries, await one.waiting(), list((await one.connection.due(10)).run_ids), await one.length("r")]
    expect(left, [[failed], ["x"], [], 3], "the entry, the records, what is due and the length")
    await one.refused(Outcome.FENCED, "the former holder's append", add("r", 3, fence=Fence.HOLD, token=1))
    await one.store(add("r", 3))
    await bench.other.store(Append("r", ANY_LENGTH, delete=True))
    expect([await one.feed(), await one.runs(), await one.waiting()], [[]] * 3, "what a delete leaves")


async def a_read_is_of_one_moment(bench: Bench) -> None:
    async def write() -> None:
        for seq in range(30):
            await bench.one.store(add("a", seq), add("b", seq))
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write)
        lengths = [(0, 0)]
        while lengths[-1][0] < 30:
            await trio.sleep(0.001 * (len(lengths) % 20 == 0))
            found = await bench.other.connection.read({"a": 0, "b": 0})
            lengths.append((len(found["a"]), len(found["b"])))
    expect([pair for pair in lengths if pair[0] != pair[1]], [], "unequal lengths of logs that grow together")


async def a_cancelled_append_is_settled_before_the_next_call(bench: Bench) -> None:
    one = bench.one

    async def cancel_soon(scope: trio.CancelScope, checkpoints: int) -> None:
        for _ in range(checkpoints):
            await trio.lowlevel.checkpoint()
        scope.cancel()

    seen = {}
    for turn in range(12):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_soon, nursery.cancel_scope, turn * turn // 4)
            await one.attempt([add(f"a{turn}", 0, 2), add(f"b{turn}", 0, 2)])
        seen[f"a{turn}"] = seen[f"b{turn}"] = await one.length(f"a{turn}")
    await one.outlast(0)
    expect({log: await one.length(log) for log in seen}, seen, "the lengths, some time after each was read")
    expect(set(seen.values()) - {0, 2}, set(), "lengths of logs that were stored in part")


async def the_feed_is_in_the_order_of_commits(bench: Bench) -> None:
    await bench.one.store(add("z", 0, 2))
    await bench.other.store(Append("~session", 0, [("kind", b"")]), add("a"))
    await bench.one.store(add("z", 2))
    expect(await bench.one.feed(), [("z", 0), ("z", 1), ("~session", 0), ("a", 0), ("z", 2)], "the feed")
    rows = list(await bench.one.connection.feed(0, 10))
    positions = [row.position for row in rows]
    expect(positions, sorted(set(positions)), "the positions")
    expect(list(await bench.one.connection.feed(positions[0], 2)), rows[1:3], "a page")
    expect(list(await bench.one.connection.feed(positions[-1], 2)), [], "the page past the end")


async def the_last_position_parts_the_past_from_what_comes(bench: Bench) -> None:
    connection = bench.other.connection
    expect(await connection.position(), 0, "the position of a new journal")
    await bench.one.store(add("old"), add("gone", 0, 2))
    last = (await connection.feed(0, 10))[-1].position
    expect(await connection.position(), last, "the position after a commit")
    await bench.one.store(Append("gone", ANY_LENGTH, delete=True))
    position = await connection.position()
    expect(position >= last, True, f"whether the position {position} is still {last} or more after a delete")
    await bench.one.store(add("new"))
    expect([row.log for row in await connection.feed(position, 10)], ["new"], "the feed past it")


async def the_feed_never_skips_a_commit(bench: Bench) -> None:
    followed: list[tuple[str, int]] = []
    reader, after, writing = await bench.connect(), 0, {"a", "b", "c", "d"}

    async def write(client: Client, log: str) -> None:
        for seq in range(10):
            await client.store(add(log, seq))
            await trio.lowlevel.checkpoint()
        writing.remove(log)

    async with trio.open_nursery() as nursery:
        for client, log in zip([bench.one, bench.other] * 2, sorted(writing), strict=True):
            nursery.start_soon(write, client, log)
        done = False
        while not done:
            await trio.lowlevel.checkpoint()
            done = not writing
            for row in await reader.connection.feed(after, 100):
                followed.append((row.log, row.seq))
                after = row.position
    expect(followed, await reader.feed(), "what a reader saw while others wrote")


async def a_log_that_takes_a_deleted_ones_name_has_an_identity_of_its_own(bench: Bench) -> None:
    one, old, new = bench.one, 2**46 + 1, 2**46 + 2
    await one.store(add("r", identity=old))
    await one.store(Append("r", 1, delete=True, identity=old))
    await one.store(add("r", identity=new, run=run_row("r", identity=new, owner="north")))
    for stale in (add("r", 1, identity=old), Append("r", 1, delete=True, identity=old)):
        await one.refused(CONFLICT, "an append that is meant for the deleted log", stale)
    await one.store(Append("r", 1, [("kind", b"")], identity=new))
    rows = [*(await one.connection.read({"r": 0}))["r"], *await one.connection.feed(0, 10)]
    expect({row.identity for row in rows}, {new}, "the identity of its events")
    [(_, entry)] = await one.connection.runs(ALL, 0, 10)
    expect((entry.identity, entry.owner), (new, "north"), "its index entry")


async def retired_names_are_counted(bench: Bench) -> None:
    for retire in (1, 3, 0, 2):
        await bench.one.store(add("r"))
        await bench.one.store(Append("r", 1, delete=True, retire=retire))
    expect([await bench.other.connection.reuses(name) for name in ("r", "other")], [3, 0], "their reuses")


async def a_name_is_taken_only_by_one_who_knows_how_often_it_was_retired(bench: Bench) -> None:
    one, (first, second) = bench.one, (Append("r", 1, delete=True, retire=times) for times in (1, 2))
    await one.store(add("r", reuses=0))
    await one.store(first)
    await bench.other.refused(CONFLICT, "an append whose `reuses` is out of date", add("r", reuses=0))
    outcomes = await one.attempt([add("r", reuses=1)], [second], [add("r", reuses=1)], [add("r", reuses=3)])
    expect(outcomes, [COMMITTED, COMMITTED, CONFLICT, COMMITTED], "a group that retires a name and takes it")


async def a_deleted_log_leaves_nothing(bench: Bench) -> None:
    one = bench.one
    await one.store(add("kept", need=0))
    doomed = add("r", opened=[wait_row("w", "r", 0)], deadline=5, fence=Fence.TAKE, token=1)
    await one.store(doomed, Append("~r", 0, [("kind", b"")]))
    last = (await one.connection.feed(0, 10))[-1].position
    await one.refused(CONFLICT, "a stale delete", Append("r", 0, delete=True))
    await one.store(Append("r", 1, delete=True), Append("~r", 1, delete=True))
    due = list((await one.connection.due(10)).run_ids)
    left = [await one.feed(), await one.runs(), await one.waiting(), due, await one.length("r")]
    expect(left, [[("kept", 0)], ["kept"], [], [], 0], "what is left")
    await one.store(add("r"))
    expect(
        [row.log for row in await one.connection.feed(last, 10)], ["r"], "the feed past the deleted events"
    )
    expect(await bench.other.claim(), [("r", 1, False)], "the lease of a new run with the same id")
