"""A step of the wall clock takes no run from a healthy worker, and leaves none with a silent one."""

import contextlib
import secrets

import pytest
import trio

from actors.abc import Fence, Filter, Lease, Need, Outcome
from actors.journals import MemoryJournal, PostgresJournal, SQLiteJournal, memory, sqlite
from actors.testing._conformance.bench import Client, add
from tests.postgres import shared_server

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


@contextlib.contextmanager
def steppable_database():
    """A scratch database on the tests' server, in which the function that tells the time can be set off."""
    server, name = shared_server(), f"clock_{secrets.token_hex(4)}"
    import psycopg

    server.sql(f"CREATE DATABASE {name}")
    url = f"{server.url.rpartition('/')[0]}/{name}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("""
            CREATE TABLE public.steps AS SELECT 0 AS seconds;
            ALTER FUNCTION pg_catalog.clock_timestamp RENAME TO true_time;
            CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz LANGUAGE sql
            AS $$ SELECT true_time() + make_interval(secs => sum(seconds)) FROM public.steps $$""")
        yield url, lambda seconds: admin.execute("INSERT INTO public.steps VALUES (%s)", [seconds])
    server.sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def place(request, monkeypatch, tmp_path):
    """A journal, and a function that steps its clock."""
    if request.param == "memory":
        yield MemoryJournal(), steppable(monkeypatch, memory)
    elif request.param == "sqlite":
        yield SQLiteJournal(tmp_path / "runs.db"), steppable(monkeypatch, sqlite)
    else:
        with steppable_database() as (url, step):
            yield PostgresJournal(url, poll_interval=0.1), step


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
async def test_a_healthy_worker_is_not_taken_for_absent_by_a_vacant_append(place, seconds):
    journal, step = place
    async with journal.connect(lease=600) as holder, journal.connect(lease=600) as other:
        await hold(holder, "r")
        before = other.now()
        step(seconds)
        assert await Client(other, None).attempt([add("r", 1, fence=Fence.VACANT)]) == [Outcome.FENCED]
        await other.due(1)
        assert other.now() - before == pytest.approx(seconds, abs=100)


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
