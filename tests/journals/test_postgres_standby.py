"""With a real standby: a read shows nothing that a failover could take back, and hides no commit that won."""

import contextlib

import pytest
import trio

import actors
from actors.abc import Filter, Outcome
from actors.testing._conformance.bench import add
from tests.journals.test_postgres_faults import connect, length, store
from tests.postgres import Server
from tests.postgres_proxy import Proxy
from tests.processes.workers import until

WAITING_FOR_THE_STANDBY = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
READS = {
    "read": lambda connection: connection.read({"r": 0}),
    "feed": lambda connection: connection.feed(0, 10),
    "snapshot": lambda connection: connection.snapshot("r"),
    "runs": lambda connection: connection.runs(Filter(), 0, 10),
    "waiting": lambda connection: connection.waiting(Filter(), None, 0, 10),
}


@pytest.fixture(scope="module")
def servers():
    with Server() as primary, Server(primary=primary) as standby:
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        yield primary, standby


@pytest.fixture
async def url(servers, request):
    primary, _ = servers
    await until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
    return f"{primary.url}?schema=test_{abs(hash(request.node.name))}"


@pytest.fixture
def proxy(url, servers):
    with Proxy(url, servers[0].port) as proxy:
        yield proxy


@contextlib.contextmanager
def away(standby):
    standby.stop()
    try:
        yield
    finally:
        standby.start()


@pytest.mark.parametrize("how", ["pg_terminate_backend", "pg_cancel_backend"])
async def test_a_commit_that_only_the_primary_has_is_neither_acknowledged_nor_shown(how, url, servers):
    primary, standby = servers

    async def fails(call, *arguments, saying=None):
        with pytest.raises(actors.JournalError, match=saying):
            await call(*arguments)

    async with connect(url, timeout=2) as writer, connect(url, timeout=1) as other:
        await store(writer, add("r"))
        assert await length(other, "r") == 1
        with away(standby):
            # What is known to be replicated can be read all along.
            assert [await length(one, "r") for one in (writer, other)] == [1, 1]
            async with trio.open_nursery() as nursery:
                nursery.start_soon(fails, store, writer, add("r", 1))
                await until(lambda: primary.sql(WAITING_FOR_THE_STANDBY))
                primary.sql(f"SELECT {how}(pid) FROM ({WAITING_FOR_THE_STANDBY}) waiting")
            assert primary.sql(f"SELECT next_seq FROM {url.rpartition('=')[2]}.logs") == [(2,)]
            async with trio.open_nursery() as nursery:
                nursery.start_soon(lambda: fails(length, writer, "r", saying="no synchronous standby"))
                for read in READS.values():
                    nursery.start_soon(fails, read, other)
        await until(lambda: not primary.sql(WAITING_FOR_THE_STANDBY))
        await trio.sleep(0.15)
        assert [await length(one, "r") for one in (writer, other)] == [2, 2]


async def test_a_read_that_reaches_a_lagging_standby_fails_rather_than_hide_the_winner(url, servers, proxy):
    primary, standby = servers
    async with connect(url) as winner, connect(proxy.url, timeout=1) as loser:
        await store(winner, add("r"))
        await until(lambda: replayed(standby, url.rpartition("=")[2]))
        standby.sql("SELECT pg_wal_replay_pause()")
        await until(lambda: standby.sql("SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
        try:
            await store(winner, add("r", 1))
            assert await store(loser, add("r", 1)) is Outcome.CONFLICT
            proxy.port = standby.port
            with pytest.raises(actors.JournalError, match="lags behind"):
                await length(loser, "r")
            proxy.port = primary.port
            await trio.sleep(0.15)
            assert await length(loser, "r") == 2
        finally:
            standby.sql("SELECT pg_wal_replay_resume()")


def replayed(standby, schema):
    made = standby.sql("SELECT 1 FROM pg_tables WHERE schemaname = %s", [schema])
    return made and standby.sql(f"SELECT 1 FROM {schema}.logs")
