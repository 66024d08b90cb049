"""Checks of leases and fences."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import trio

from ..._core.fold.need import Need
from ..._core.format.rows import Append, Fence, Filter, Lease, Outcome
from .bench import SHORT, Bench, Client, add, expect

FENCED = Outcome.FENCED


def _take(log: str) -> Append:
    return add(log, fence=Fence.TAKE, token=1)


def _hold(log: str, expected: int, token: int) -> Append:
    return add(log, expected, fence=Fence.HOLD, token=token)


async def a_lease_is_held_by_one_connection_with_one_token(bench: Bench) -> None:
    one, other = bench.one, bench.other
    await one.store(_take("r"))
    expect([await one.claim(), await other.claim()], [[], []], "the claims of a held run")
    for fence in (Fence.HOLD, Fence.RELEASE):
        await other.refused(FENCED, f"another's {fence}", add("r", 1, fence=fence, token=1))
        await one.refused(FENCED, f"{fence} with the wrong token", add("r", 1, fence=fence, token=2))
        await one.refused(FENCED, f"{fence} of an unknown run", add("s", fence=fence, token=1))
    await one.store(_hold("r", 1, 1))


async def an_unfenced_append_leaves_the_lease(bench: Bench) -> None:
    await bench.one.store(_take("r"))
    await bench.other.store(add("r", 1))
    expect(await bench.other.claim(), [], "a claim")
    await bench.one.store(_hold("r", 2, 1))


async def a_conflict_is_reported_before_a_fence(bench: Bench) -> None:
    await bench.one.store(_take("r"), add("s"))
    await bench.other.refused(Outcome.CONFLICT, "a stale append with no lease", _hold("r", 0, 1))
    await bench.other.refused(
        Outcome.CONFLICT, "a fenced append, then a stale one", _hold("r", 1, 1), add("s")
    )


async def an_append_can_give_the_lease_up(bench: Bench) -> None:
    one, other = bench.one, bench.other
    await one.store(_take("r"))
    await one.store(add("r", 1, fence=Fence.RELEASE, token=1))
    await one.refused(FENCED, "an append after the release", _hold("r", 2, 1))
    expect(await other.claim(), [Lease("r", 2, False)], "a claim")
    await other.store(add("r", 2, 0, fence=Fence.RELEASE, token=2))
    expect(await one.claim(), [Lease("r", 3, False)], "a claim after a release with no events")
    await one.refused(FENCED, "an append with the connection's earlier token", _hold("r", 2, 1))


async def a_run_that_ends_loses_its_lease(bench: Bench) -> None:
    await bench.one.store(_take("r"))
    await bench.other.store(add("r", 1, ended=True, need=Need.NOTHING))
    await bench.one.refused(FENCED, "an append by the last holder", _hold("r", 2, 1))


async def a_vacant_append_needs_no_live_holder(bench: Bench) -> None:
    one, other = bench.one, bench.other
    await one.store(_take("held"), add("free"))
    await other.store(add("free", 1, fence=Fence.VACANT))
    for client in (one, other):
        await client.refused(FENCED, "a vacant append to a held run", add("held", 1, fence=Fence.VACANT))
    await one.close()
    await other.store(add("held", 1, fence=Fence.VACANT))


async def a_free_append_needs_no_holder_at_all(bench: Bench) -> None:
    await bench.one.store(_take("held"), add("free"))
    await bench.one.close()
    await bench.other.store(add("free", 1, fence=Fence.FREE))
    await bench.other.refused(
        FENCED, "a free append to a dead worker's run", add("held", 1, fence=Fence.FREE)
    )


async def a_cursors_lease_is_taken_by_an_append_unless_its_holder_lives(bench: Bench) -> None:
    def append(fence: Fence, place: bytes | None = None) -> Append:
        return Append("~~~reader", 1, fence=fence, token=1, snapshot=place)

    one, other = bench.one, bench.other
    await one.store(add("~~~reader", run=None))
    for _ in range(2):
        await one.store(append(Fence.TAKE))
    await other.refused(FENCED, "taking a lease that is held", append(Fence.TAKE))
    await one.store(append(Fence.RELEASE, b"7"))
    await other.store(append(Fence.TAKE))
    await one.refused(FENCED, "a save by the last holder", append(Fence.HOLD, b"8"))
    expect(await other.connection.snapshot("~~~reader"), b"7", "the cursor's place")
    await other.close()
    silent = await bench.connect(SHORT)
    await silent.store(append(Fence.TAKE))
    await silent.outlast(SHORT)
    await one.store(append(Fence.TAKE))
    await silent.refused(FENCED, "a save by a holder that went silent", append(Fence.HOLD, b"9"))


async def claims_take_the_oldest_runs_with_that_need(bench: Bench) -> None:
    needs = {"z": Need.WORK, "idle": Need.NOTHING, "y": Need.WORK, "a": Need.WORK, "end": Need.FINISH}
    for name, need in needs.items():
        await bench.one.store(add(name, need=need))
    await bench.one.store(add("z", 1, need=Need.NOTHING))
    await bench.one.store(add("z", 2), add("idle", 1, need=Need.SOLITUDE))
    other = bench.other
    expect(await other.claim(limit=2), [Lease("y", 1), Lease("z", 1)], "the first two leases")
    expect(await other.claim(), [Lease("a", 1)], "the next")
    expect(await other.claim(need=Need.FINISH), [Lease("end", 1)], "those of runs to finish")
    expect(await other.claim(need=Need.SOLITUDE), [Lease("idle", 1)], "those of runs that need solitude")
    expect(await bench.one.claim(), [], "another's claim")
    await other.store(_hold("a", 1, 1))


async def racing_claims_share_no_run(bench: Bench) -> None:
    names = [f"r{number:02}" for number in range(24)]
    await bench.one.store(*map(add, names))
    won: list[Lease] = []

    async def race(client: Client) -> None:
        for _ in names:
            won.extend(await client.claim(limit=2))

    async with trio.open_nursery() as nursery:
        for client in [bench.one, bench.other] * 2:
            nursery.start_soon(race, client)
    expect(sorted(won), [Lease(name, 1) for name in names], "the leases")


async def release_gives_up_all_own_leases_but_those_kept(bench: Bench) -> None:
    await bench.one.store(_take("kept"), _take("freed"))
    await bench.other.store(_take("theirs"))
    await bench.one.connection.release({"kept"})
    expect(await (await bench.connect()).claim(), [Lease("freed", 2, False)], "a claim")
    await bench.one.store(_hold("kept", 1, 1))
    await bench.other.store(_hold("theirs", 1, 1))


async def a_closed_connection_is_dead(bench: Bench) -> None:
    await bench.one.store(_take("r"))
    await bench.one.close()
    expect(await bench.other.claim(), [Lease("r", 2, True)], "a claim")


async def a_silent_connection_is_taken_over_and_fenced(bench: Bench) -> None:
    silent = await bench.connect(SHORT)
    await silent.store(_take("lost"), _take("kept"), _take("ended"))
    await silent.outlast(SHORT)
    expect(await silent.claim(), [], "its claim of its own leases")
    expect((await bench.one.connection.due(1)).next_at, None, "next_at once it is dead")
    await bench.other.store(add("ended", 1, fence=Fence.VACANT))
    expect(await bench.one.claim(Filter(run_ids=["lost"])), [Lease("lost", 2, True)], "a claim")
    await silent.connection.heartbeat()
    for token in (1, 2):
        await silent.refused(FENCED, "its append to the run that was taken over", _hold("lost", 1, token))
    await silent.refused(FENCED, "its append after another's vacant append", _hold("ended", 2, 1))
    await silent.store(_hold("kept", 1, 1))


async def _renews(bench: Bench, sign_of_life: Callable[[Client, str], Awaitable[object]]) -> None:
    lease = SHORT
    while True:
        name, holder = f"r{lease}", await bench.connect(lease)
        await holder.store(_take(name), add(f"{name}-free"))
        await holder.outlast(lease)
        before = holder.connection.now()
        await sign_of_life(holder, name)
        stolen = await bench.one.claim(Filter(run_ids=[name]))
        # On a slow machine the new term may have run out too, which shows nothing.
        if not stolen or holder.connection.now() < before + lease - 0.01:
            return expect(stolen, [], "a claim of its run just afterwards")
        lease *= 2


async def a_heartbeat_keeps_a_connection_alive(bench: Bench) -> None:
    await _renews(bench, lambda holder, name: holder.connection.heartbeat())


async def a_claim_keeps_a_connection_alive(bench: Bench) -> None:
    await _renews(bench, lambda holder, name: holder.claim(Filter(run_ids=[f"{name}-free"])))


async def taking_a_lease_keeps_a_connection_alive(bench: Bench) -> None:
    await _renews(bench, lambda holder, name: holder.store(_take(f"{name}-new")))


async def holding_a_lease_keeps_a_connection_alive(bench: Bench) -> None:
    await _renews(bench, lambda holder, name: holder.store(_hold(name, 1, 1)))
