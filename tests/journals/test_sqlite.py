"""The SQLite file itself: how it is kept, and what its real faults do."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile

import pytest
import trio

import actors
from actors.journals import SQLiteJournal
from actors.journals._sql import FORMAT_VERSION
from actors.journals._sqlite_file import SQLiteFile
from actors.testing import call
from tests.outside import ROOT
from tests.runtime.kit import Bank


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql).fetchall()


async def test_many_runs_share_a_synced_commit_off_the_event_loop(tmp_path, monkeypatch):
    commits, execute, syncs = [], SQLiteFile.execute, ("synchronous", "fullfsync")

    def watch(store, sql, values=()):
        if sql == "COMMIT":
            commits.append((trio.lowlevel.in_trio_run(), *(execute(store, f"PRAGMA {one}") for one in syncs)))
        return execute(store, sql, values)

    path, agent = tmp_path / "runs.db", Bank().agent()
    async with actors.open_runtime(path) as runtime, trio.open_nursery() as nursery:
        monkeypatch.setattr(SQLiteFile, "execute", watch)
        for _ in range(200):
            nursery.start_soon(runtime.run, agent, "Go")
    assert 0 < len(commits) < 100
    assert all(commit == (False, [(2,)], [(1,)]) for commit in commits)
    assert (query(path, "PRAGMA journal_mode"), query(path, "PRAGMA user_version")) == (
        [("wal",)],
        [(FORMAT_VERSION,)],
    )
    assert [file.name for file in tmp_path.iterdir()] == ["runs.db"]


async def other_database(path):
    query(path, "CREATE TABLE mine (x)")


async def later_format(path):
    async with actors.open_runtime(path):
        pass
    query(path, "PRAGMA user_version = 99")


async def text(path):
    path.write_text("not a database, and long enough to have a header " * 9)


async def one_byte(path):
    path.write_text("\n")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (other_database, "not a journal"),
        (text, "not a journal"),
        (one_byte, "not a journal"),
        (later_format, "upgrade"),
    ],
)
async def test_a_file_that_is_not_ours_is_refused_and_left_untouched(tmp_path, make, cause):
    path = tmp_path / "runs.db"
    await make(path)
    before = path.read_bytes()
    with pytest.raises(actors.JournalError, match=cause):
        async with actors.open_runtime(path):
            pass
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


async def test_a_file_with_a_second_hard_link_is_refused_under_both_names(tmp_path):
    path, link = tmp_path / "runs.db", tmp_path / "link.db"
    async with actors.open_runtime(path):
        pass
    link.hardlink_to(path)
    for name in path, link:
        with pytest.raises(actors.JournalError, match=r"2 hard links.*remove the other"):
            async with actors.open_runtime(name):
                pass
    link.unlink()
    link.symlink_to(path)
    async with actors.open_runtime(link) as runtime:
        await runtime.run(Bank().agent(), "Go")


@pytest.mark.skipif(sys.platform == "win32", reason="it uses POSIX permissions")
@pytest.mark.parametrize("touched", [False, True])
async def test_a_new_journal_and_its_side_files_are_for_their_owner_alone(tmp_path, touched, request):
    umask = os.umask(0)
    request.addfinalizer(lambda: os.umask(umask))
    if touched:
        (tmp_path / "runs.db").touch()
    async with actors.open_runtime(tmp_path / "runs.db") as runtime:
        await runtime.run(Bank().agent(), "Go")
        assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600] * 4


async def test_runtimes_that_open_a_new_file_at_once_all_get_it(tmp_path):
    async def use():
        async with actors.open_runtime(tmp_path / "runs.db", claim="own") as runtime:
            await runtime.run(Bank().agent(), "Go")

    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(use)
    assert query(tmp_path / "runs.db", "SELECT count(*) FROM logs WHERE status = 'completed'") == [(6,)]


async def test_a_locked_file_refuses_a_decision_and_takes_it_once_unlocked(tmp_path):
    path, bank = tmp_path / "runs.db", Bank()
    async with actors.open_runtime(SQLiteJournal(path, busy_timeout=0.05)) as runtime:
        run = await runtime.start(bank.agent(call("pay", cents=5)), "Go")
        [record] = (await run.settle()).pending
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(actors.JournalError, match="write lock"):
                await runtime.approve(record)
            assert (await runtime.pending(), bank.paid) == ([record], [])
        await runtime.approve(record)
        await run.wait()
    assert bank.paid == [5]


APPROVE_UNDER_A_FAULT = """
import os, resource, signal, sys, trio, actors
from tests.runtime.kit import Bank

async def main(path, fault):
    bank = Bank()
    async with actors.open_runtime() as runtime:  # loads every module while they can be read
        await runtime.run(bank.agent(actors.testing.call("look")), "Go")
    if fault == "read-only" and os.geteuid() == 0:
        os.seteuid(65534)
    async with actors.open_runtime(path, agents=[bank.agent("unused", "done")]) as runtime:
        if fault == "full":
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
        try:
            await runtime.approve("approval_r_c1")
        except actors.JournalError as error:
            print(error, bank.paid)

trio.run(main, *sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it uses POSIX limits and permissions")
@pytest.mark.parametrize(("fault", "cause"), [("full", "disk"), ("read-only", "writable")])
async def test_a_file_that_cannot_be_written_acknowledges_nothing_and_loses_nothing(fault, cause):
    bank = Bank()
    agent = bank.agent(call("pay", cents=5))
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "runs.db")
        async with actors.open_runtime(path) as runtime:
            await runtime.start(agent, "Go", run_id="r")
        os.chmod(folder, 0o777)
        os.chmod(path, 0o444 if fault == "read-only" else 0o644)
        command = [sys.executable, "-c", APPROVE_UNDER_A_FAULT, path, fault]
        done = await trio.run_process(command, cwd=ROOT, capture_stdout=True, stderr=subprocess.DEVNULL)
        assert cause in done.stdout.decode()
        assert done.stdout.decode().endswith(" []\n")
        for name in os.listdir(folder):
            os.chmod(os.path.join(folder, name), 0o644)
        async with actors.open_runtime(path, agents=[agent]) as runtime:
            await runtime.approve("approval_r_c1")
    assert bank.paid == [5]
