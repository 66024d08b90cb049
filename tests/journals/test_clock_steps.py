"""A step of the wall clock takes no run from a healthy worker, and leaves none with a silent one."""

import pytest
import trio

from actors.abc import Fence, Filter, Lease, Need
from actors.journals import MemoryJournal, memory
from actors.testing._conformance.bench import Client, add

HOUR = 3600
either_way = pytest.mark.parametrize("seconds", [HOUR, -HOUR], ids=["forwards", "back"])


def steppable(monkeypatch, module):
    """Gives a function that steps the wall clock of the module's connections."""
    real, steps = module.wall_clock, []

    def wall_clock():
        clock = real()
        return lambda: clock() + sum(steps)

    monkeypatch.setattr(module, "wall_clock", wall_clock)
    return steps.append


@pytest.fixture(params=["memory"])
def place(request, monkeypatch, autojump_clock):
    """A journal, and a function that steps its clock."""
    return MemoryJournal(), steppable(monkeypatch, memory)


async def hold(connection, run_id, **fields):
    await Client(connection, None).store(add(run_id, fence=Fence.TAKE, token=1, **fields))


async def claim(connection):
    return await connection.claim(Filter(), Need.WORK, 10)


@either_way
async def test_a_healthy_worker_keeps_its_run(place, seconds):
    journal, step = place
    async with journal.connect(lease=600) as holder, journal.connect(lease=600) as other:
        await hold(holder, "r")
        step(seconds)
        async with journal.connect(lease=600) as newcomer:
            assert [await claim(other), await claim(newcomer)] == [[], []]
            await holder.heartbeat()
            step(-seconds)
            assert [await claim(other), await claim(newcomer)] == [[], []]
            assert 500 < (await other.due(1)).next_at / 1000 - other.now() < 601


@either_way
async def test_a_silent_worker_loses_its_run_and_the_others_hear_of_it(place, seconds):
    journal, step = place
    async with journal.connect(lease=0.3) as silent, journal.connect(lease=600) as other:
        await hold(silent, "r")
        step(seconds)
        with trio.fail_after(60):
            while not (leases := await claim(other)):
                await other.changes()
        assert leases == [Lease("r", 2, True)]
