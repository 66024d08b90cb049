"""A read that is stuck in the database holds up no write, and a list that is stuck holds up no read of a log."""

import threading

import pytest
import trio

from actors.abc import AuditFilter, Filter, Lease, Need
from actors.journals import PostgresJournal, SQLiteJournal
from actors.journals._sqlite_file import SQLiteFile
from actors.testing._conformance.bench import Client, add
from tests.postgres import fresh_url, shared_server
from tests.postgres_proxy import Proxy, cut
from tests.processes.workers import until

MARKER = "the slow read"
LISTS = {
    "runs": lambda connection: connection.runs(Filter(agents=[MARKER]), 0, 10),
    "waiting": lambda connection: connection.waiting(Filter(), [MARKER], 0, 10, 1000),
    "audit": lambda connection: connection.audit(AuditFilter(tags=[MARKER]), None, 10),
}
READS = LISTS | {
    "read": lambda connection: connection.read({MARKER: 0}),
    "feed": lambda connection: connection.feed(0, 10, None, [MARKER]),
    "snapshot": lambda connection: connection.snapshot(MARKER),
}


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, monkeypatch, tmp_path):
    """A journal in which a query that names `MARKER` sets the first event, and is stuck until the second is set."""
    stuck, freed = threading.Event(), threading.Event()

    def stick():
        stuck.set()
        freed.wait()

    if request.param == "sqlite":
        connect = SQLiteFile._connect

        def traced(file):
            db = connect(file)
            db.set_trace_callback(lambda sql: MARKER in sql and stick())
            return db

        monkeypatch.setattr(SQLiteFile, "_connect", traced)
        yield SQLiteJournal(tmp_path / "runs.db"), stuck, freed
    else:
        with fresh_url() as url, Proxy(url, shared_server().port) as proxy:
            proxy.spoil(MARKER.encode(), lambda client, server, request: (stick(), cut(client)))
            yield PostgresJournal(proxy.url, timeout=3600), stuck, freed


@pytest.mark.parametrize("name", READS)
async def test_the_rest_goes_on_while_a_read_is_stuck(place, name):
    journal, stuck, freed = place
    async with journal.connect(lease=30) as connection, trio.open_nursery() as nursery:
        try:
            nursery.start_soon(READS[name], connection)
            await until(stuck.is_set)
            client = Client(connection, None)
            await client.store(add("r"))
            await connection.heartbeat()
            assert await connection.claim(Filter(), Need.WORK, 1) == [Lease("r", 1)]
            await connection.release(())
            if name in LISTS:
                assert (await client.length("r"), await client.runs(Filter(tree="r"))) == (1, ["r"])
        finally:
            freed.set()
