import contextlib
import time

import pytest
import trio
import trio.testing

import actors
from actors.abc import Commit, Fence, Filter, Lease, Need, Outcome
from actors.journals import PostgresJournal
from actors.testing import call
from actors.testing._conformance.bench import add
from tests.postgres import Server, fresh_url, shared_server
from tests.postgres_proxy import Proxy, cut
from tests.processes.workers import until
from tests.runtime.kit import Bank, kinds

NEVER = 1e9
MARKER = b"the marked request"


@pytest.fixture
def url():
    with fresh_url() as url:
        yield url


@pytest.fixture
def proxy(url):
    with Proxy(url, shared_server().port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def own_server():
    with Server() as server:
        yield server


@contextlib.contextmanager
def locking(url, name):
    """Hold a run's row, as a claim or an append does."""
    import psycopg

    server, _, schema = url.partition("?schema=")
    with psycopg.connect(server) as connection:
        connection.execute(f"SELECT FROM {schema}.logs WHERE name = %s FOR UPDATE", [name])
        yield lambda change: connection.execute(f"UPDATE {schema}.logs SET {change} WHERE name = %s", [name])


def someone_waits_for_a_lock():
    return shared_server().sql("SELECT 1 FROM pg_locks WHERE NOT granted")


def connect(url, lease=3600, **options):
    return PostgresJournal(url, **{"poll_interval": NEVER, **options}).connect(lease=lease)


async def store(connection, *appends):
    [outcome] = await connection.append([Commit(1, appends)])
    return outcome


async def length(connection, log):
    return len((await connection.read({log: 0}))[log])


def marked(log):
    return add(log, events=[("kind", MARKER)])


async def test_a_decision_whose_reply_was_lost_is_found_out_and_stored_once(url, proxy):
    bank = Bank()
    async with actors.open_runtime(proxy.url) as runtime:
        run = await runtime.start(bank.agent(call("pay", cents=5)), "pay")
        [approval] = (await run.settle()).pending
        proxy.spoil(MARKER, proxy.lose_the_reply)
        await runtime.approve(approval, by=MARKER.decode())
        assert proxy.spoiled.is_set()
        assert ((await run.wait()).output, bank.paid) == ("done", [5])
        assert (await kinds(run)).count("approval_decided") == 1


async def test_a_commit_that_was_found_missing_cannot_arrive_later(url, proxy):
    held = []

    def delay(client, server, request):
        cut(client)
        held.append((server, request))

    async with connect(proxy.url) as connection:
        proxy.spoil(MARKER, delay)
        with pytest.raises(actors.JournalError):
            await store(connection, marked("late"))
        assert await length(connection, "late") == 0
        [(server, request)] = held
        with contextlib.suppress(OSError):
            server.sendall(request)
        # This takes its turn after the delayed commit, if that is still alive.
        await store(connection, add("next"))
        assert await length(connection, "late") == 0


async def test_a_cut_before_the_commit_goes_unnoticed(proxy):
    async with connect(proxy.url) as connection:
        proxy.spoil(MARKER, lambda client, server, request: cut(client))
        assert await store(connection, add(MARKER.decode())) is Outcome.COMMITTED
        assert proxy.spoiled.is_set()


async def test_a_silent_server_is_given_up_on(proxy):
    async with connect(proxy.url, timeout=1) as connection:
        proxy.spoil(MARKER, lambda client, server, request: None)
        with pytest.raises(actors.JournalError, match="did not answer in 1 s"):
            await store(connection, marked("r"))
        assert await length(connection, "r") == 0


@pytest.mark.parametrize("where", ["between batches", "in a batch"])
async def test_a_writer_that_stalls_in_its_turn_does_not_hold_up_the_others(where, url, proxy):
    def stall(client, server, request):
        server.sendall(request[: request.index(MARKER) if where == "in a batch" else 0])

    async def stalled_append():
        with pytest.raises(actors.JournalError):
            await store(stalled, marked("stalled"))

    # A long lease would let the other wait longer before it steps in.
    async with connect(proxy.url, 3) as stalled, connect(url, 3) as other, trio.open_nursery() as nursery:
        proxy.spoil(MARKER, stall)
        nursery.start_soon(stalled_append)
        await until(proxy.spoiled.is_set)
        with trio.fail_after(15):
            assert await store(other, add("r")) is Outcome.COMMITTED
        assert await length(other, "stalled") == 0


async def test_a_claim_skips_a_run_that_is_being_claimed(url):
    async with connect(url) as connection:
        await store(connection, add("first"), add("second"))
        with locking(url, "first"):
            assert await connection.claim(Filter(), Need.WORK, 1) == [Lease("second", 1)]


async def test_an_append_is_fenced_by_a_claim_that_it_had_to_wait_for(url):
    async def append():
        assert await store(holder, add("r", 1, fence=Fence.HOLD, token=1)) is Outcome.FENCED

    async with connect(url) as holder:
        await store(holder, add("r", fence=Fence.TAKE, token=1))
        async with trio.open_nursery() as nursery:
            with locking(url, "r") as change:
                change("owner = 'another', token = 2")
                nursery.start_soon(append)
                await until(someone_waits_for_a_lock)


async def test_reads_that_queue_up_get_their_own_events_and_overtake_no_append(url):
    found = {}

    async def read(start):
        found[start] = [row.seq for row in (await connection.read({"r": start}))["r"]]

    async with connect(url) as connection, trio.open_nursery() as nursery:
        await store(connection, add("r", 0, 3))
        blocked, fourth = (store, connection, add("r", 3, 0)), (store, connection, add("r", 3))
        with locking(url, "r"):
            for task in blocked, (read, 2), (read, 0), fourth, (read, 1):
                nursery.start_soon(*task)
                await trio.testing.wait_all_tasks_blocked()
    assert (found[2][:1], found[0][:3], found[1]) == ([2], [0, 1, 2], [1, 2, 3])


async def test_polling_finds_what_no_notification_told_of(url):
    async with actors.open_runtime(url, claim="none") as runtime:
        run = await runtime.start(agent := Bank().agent(), "hello")
    with locking(url, run.id) as change:
        change("need = 0")
    async with actors.open_runtime(PostgresJournal(url, poll_interval=0.1), agents=[agent]) as runtime:
        await trio.sleep(0.3)
        with locking(url, run.id) as change:
            change(f"need = {Need.WORK.value}")
        assert (await (await runtime.get(run.id)).wait()).output == "done"


class TestOutages:
    @pytest.fixture
    def url(self, own_server):
        return f"{own_server.url}?schema=test_{time.monotonic_ns()}"

    async def test_work_and_notifications_go_on_after_a_restart(self, url, own_server):
        bank, journal = Bank(), PostgresJournal(url, poll_interval=NEVER)
        agent = bank.agent(call("pay", cents=5))
        async with (
            actors.open_runtime(journal, agents=[agent]),
            actors.open_runtime(journal, claim="none") as desk,
        ):
            run = await desk.start(agent, "pay")
            [approval] = (await run.settle()).pending
            own_server.stop()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(desk.approve, approval)
                await trio.to_thread.run_sync(own_server.start)
            assert ((await run.wait()).output, bank.paid) == ("done", [5])

    async def test_a_lease_that_ran_out_in_an_outage_is_not_taken_at_once(self, url, own_server):
        async with connect(url, lease=0.2) as holder, connect(url) as other:
            await store(holder, add("r", fence=Fence.TAKE, token=1))
            own_server.stop()
            await trio.sleep(0.3)
            own_server.start()
            assert await other.claim(Filter(), Need.WORK, 1) == []
            async with connect(url) as newcomer:
                await trio.sleep(0.6)
                for connection in (other, newcomer):
                    assert await connection.claim(Filter(), Need.WORK, 1) == []
            assert await store(holder, add("r", 1, fence=Fence.HOLD, token=1)) is Outcome.COMMITTED

    async def test_a_long_outage_is_an_error_that_passes(self, url, own_server):
        async with connect(url, timeout=1) as connection:
            own_server.stop()
            for _ in range(500):
                with pytest.raises(actors.JournalError, match="failed") as caught:
                    await store(connection, add("r"))
            assert own_server.password not in str(caught.value)
            own_server.start()
            await trio.sleep(0.15)
            assert await store(connection, add("r")) is Outcome.COMMITTED
