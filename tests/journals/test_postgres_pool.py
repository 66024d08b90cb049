"""A journal behind a real PgBouncer."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import actors
from actors.testing import call
from tests.outside import require
from tests.postgres import NOT_ROOT, free_port, shared_server, unmade_url
from tests.runtime.kit import Bank

CONFIGURATION = """
[databases]
postgres = host=127.0.0.1 port={server.port} user=actors password={server.password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
"""


@contextlib.contextmanager
def pooled(url, **settings):
    """Gives the URL by which the same journal is reached through a pool."""
    found = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    program = require(found, "PgBouncer is not installed: run .ci/install-pgbouncer")
    server, port = shared_server(), free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        lines = (f"{name} = {value}\n" for name, value in settings.items())
        Path(file.name).write_text(CONFIGURATION.format(server=server, port=port) + "".join(lines))
        if NOT_ROOT:
            shutil.chown(file.name, "nobody")
        with subprocess.Popen([program, file.name], **NOT_ROOT) as pool:
            try:
                while not listens(port):
                    assert pool.poll() is None, "PgBouncer did not start"
                    time.sleep(0.02)
                yield url.replace(f":{server.port}/", f":{port}/")
            finally:
                pool.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "default_pool_size": 1},
        {"pool_mode": "transaction", "server_round_robin": 1},
        {"pool_mode": "statement"},
    ],
    ids=["transaction", "one session", "round robin", "statement"],
)
async def test_a_pool_that_lends_its_sessions_is_refused_with_the_cure(settings):
    import psycopg

    url = unmade_url()
    with pooled(url, **settings) as through:
        # Other clients have left the pool with two sessions, unless it may have only one.
        if "server_round_robin" in settings:
            plain = through.partition("?")[0]
            with psycopg.connect(plain) as one, psycopg.connect(plain) as other:
                for client in one, other:
                    client.execute("SELECT 1")
        for _ in range(3):
            with pytest.raises(
                actors.JournalError, match=r"connect to the server directly.*pool_mode = session"
            ):
                async with actors.open_runtime(through):
                    pass
    assert not shared_server().sql("SELECT 1 FROM pg_namespace WHERE nspname = %s", [url.rpartition("=")[2]])


async def test_a_pool_in_session_mode_serves_two_runtimes_that_wake_each_other():
    bank = Bank()
    agent = bank.agent(call("pay", cents=5))
    with pooled(unmade_url(), pool_mode="session") as url:
        journal = actors.journals.PostgresJournal(url, poll_interval=1e9)
        async with (
            actors.open_runtime(journal, agents=[agent]),
            actors.open_runtime(journal, claim="none") as desk,
        ):
            run = await desk.start(agent, "pay")
            await run.settle()
            await desk.approve(*await desk.pending())
            assert ((await run.wait()).output, bank.paid) == ("done", [5])
