"""A SQLite file stays whole although this process reads its files at the worst moments.

Each test stops a connection at one such moment, reads every file as a search tool would, and then lets
another process try what SQLite's own locks should have prevented.
"""

import contextlib
import os
import sqlite3
import subprocess
import sys
import threading

import pytest

import actors
from actors.journals import _sqlite_file, _sqlite_locks
from actors.journals._sqlite_file import WAL_CEILING, WAL_LIMIT, SQLiteFile
from actors.journals._sqlite_locks import Busy
from tests.outside import ROOT
from tests.processes.clerk import read_every_file
from tests.runtime.kit import Bank

pytestmark = pytest.mark.skipif(sys.platform not in ("linux", "darwin"), reason="it needs OFD locks")

#: Any program that uses SQLite, such as its shell.
STRANGER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None)
try:
    print(eval(sys.argv[2]))
except sqlite3.OperationalError:
    print("busy")
db.close()
"""
#: Another runtime's connection.
PEER = """
import os, pathlib, signal, sys
from actors.journals._sqlite_file import SQLiteFile, Busy
file = SQLiteFile(pathlib.Path(sys.argv[1]), "", 0)
try:
    file.open(lambda db: None)
    exec(sys.argv[2])
except Busy:
    print("busy")
file.close()
"""
WRITE = "with file.writing(): file.execute('UPDATE notes SET version = version + 1')"
CHECKPOINT = "db.execute('PRAGMA wal_checkpoint(TRUNCATE)').fetchone()[0]"


def elsewhere(program, path, code):
    command = [sys.executable, "-c", program, path, code]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def connect(path):
    file = SQLiteFile(path, "", 0)
    file.open(lambda db: db.execute("PRAGMA journal_mode = WAL").fetchall())
    return file


def write(file, sql):
    with file.writing():
        file.execute(sql)


def wal_size(path):
    return os.path.getsize(f"{path}-wal")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def file(path):
    """It has a table of one row, and one to fill the WAL with."""
    file = connect(path)
    write(file, "CREATE TABLE notes AS SELECT 1 AS version")
    write(file, "CREATE TABLE filler (data)")
    yield file
    file.close()


def fill(file, size):
    write(file, f"INSERT INTO filler VALUES (zeroblob({size}))")


def before(monkeypatch, moment, action):
    """Connections made from now on call `action` before a statement that holds `moment`, or before "close"."""

    class Watched(sqlite3.Connection):
        def execute(self, sql, *values):
            if moment in sql:
                action()
            return super().execute(sql, *values)

        def close(self):
            if moment == "close":
                action()
            super().close()

    real = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *args, **options: real(*args, factory=Watched, **options))


@pytest.mark.parametrize("reader", ["a tool", "a second runtime"])
async def test_a_backup_takes_no_later_commit_away(path, reader):
    agent = Bank().agent()
    count = "db.execute('SELECT count(*) FROM runs').fetchone()[0]"
    async with actors.open_runtime(path) as runtime:
        await runtime.run(agent, "Go")
        if reader == "a tool":
            read_every_file(path.parent)
        else:
            async with actors.open_runtime(path):
                read_every_file(path.parent)
        elsewhere(STRANGER, path, "db.backup(sqlite3.connect(sys.argv[1] + '.copy'))")
        await runtime.run(agent, "Go")
        assert [elsewhere(STRANGER, name, count) for name in (f"{path}.copy", path)] == ["1", "2"]
    assert sorted(os.listdir(path.parent)) == ["runs.db", "runs.db.copy"]


def test_nobody_empties_the_index_that_is_in_use(file, path):
    with open(f"{path}-shm", "ab") as index:
        index.truncate(size := index.tell() * 2)
    elsewhere(STRANGER, path, "db.execute('SELECT * FROM notes').fetchall()")
    assert os.path.getsize(f"{path}-shm") == size


def test_nobody_writes_or_checkpoints_in_the_middle_of_a_commit(file, path):
    with file.writing():
        file.execute("UPDATE notes SET version = 10")
        read_every_file(path.parent)
        assert elsewhere(PEER, path, WRITE) == "busy"
        assert elsewhere(STRANGER, path, "db.execute('PRAGMA wal_checkpoint').fetchone()[0]") == "1"
    elsewhere(PEER, path, WRITE)
    assert file.execute("SELECT * FROM notes") == [(11,)]


@pytest.mark.parametrize(
    "checkpoint", [(PEER, "file._checkpoint()"), (STRANGER, CHECKPOINT)], ids=["ours", "a stranger's"]
)
def test_a_read_sees_one_moment_whoever_checkpoints(file, path, checkpoint):
    elsewhere(STRANGER, path, CHECKPOINT)
    with file.reading():
        file.execute("SELECT * FROM filler")
        read_every_file(path.parent)
        elsewhere(PEER, path, WRITE)
        elsewhere(checkpoint[0], path, checkpoint[1])
        assert file.execute("SELECT * FROM notes") == [(1,)]
    assert file.execute("SELECT * FROM notes") == [(2,)]


def test_nobody_writes_or_starts_to_read_in_the_middle_of_a_checkpoint(file, path, monkeypatch):
    tries = []

    def intrude():
        # A commit that overlaps a checkpoint is what sets off SQLite's WAL-reset bug.
        tries.append(elsewhere(STRANGER, path, "db.execute('BEGIN IMMEDIATE')"))
        read_every_file(path.parent)
        tries.extend(elsewhere(PEER, path, code) for code in (WRITE, "file.execute('SELECT * FROM notes')"))

    before(monkeypatch, "wal_checkpoint", intrude)
    fill(file, 2 * WAL_LIMIT)
    assert file.execute("PRAGMA wal_autocheckpoint") == [(0,)]
    fill(file, 1)
    assert tries == ["busy"] * 3
    assert wal_size(path) <= WAL_LIMIT < path.stat().st_size


def test_nobody_joins_a_wal_while_a_connection_opens_or_closes(path, monkeypatch):
    tries = []

    def intrude():
        read_every_file(path.parent)
        tries.append(elsewhere(PEER, path, "pass"))

    before(monkeypatch, "close", intrude)
    connect(path).close()
    assert tries == ["busy"] * 2
    assert os.listdir(path.parent) == ["runs.db"]


def test_a_connection_that_closes_while_another_opens_leaves_the_wal(path):
    file, opener = connect(path), _sqlite_locks.Locks(path)
    write(file, "CREATE TABLE notes (version)")
    with contextlib.closing(opener), opener.at_the_door(0):
        file.close()
    assert wal_size(path)


def test_closing_leaves_the_hosts_own_connection_protected(path):
    file = connect(path)
    write(file, "CREATE TABLE notes AS SELECT 1 AS version")
    with contextlib.closing(sqlite3.connect(path)) as own:
        assert own.execute("SELECT * FROM notes").fetchall() == [(1,)]
        file.close()
        for version in 2, 3:
            elsewhere(STRANGER, path, f"db.execute('UPDATE notes SET version = {version}')")
            assert own.execute("SELECT * FROM notes").fetchall() == [(version,)]
    connect(path).close()
    assert os.listdir(path.parent) == ["runs.db"]


def test_the_wal_stays_bounded_although_some_read_is_always_under_way(file, path, monkeypatch):
    monkeypatch.setattr(_sqlite_file, "_READERS_PATIENCE", 60)
    reading, done = threading.Event(), threading.Event()

    def read_in_relay():
        """Each read ends only once the next has begun, or has been refused."""
        readers, earlier = [connect(path), connect(path)], contextlib.ExitStack()
        while not done.is_set():
            readers.reverse()
            with earlier:
                later = contextlib.ExitStack()
                with contextlib.suppress(Busy):
                    later.enter_context(readers[0].reading())
                    readers[0].execute("SELECT * FROM notes")
            earlier = later
            reading.set()
        earlier.close()
        for reader in readers:
            reader.close()

    thread, sizes = threading.Thread(target=read_in_relay), []
    thread.start()
    try:
        reading.wait()
        for _ in range(20):
            fill(file, WAL_CEILING // 8)
            sizes.append(wal_size(path))
    finally:
        done.set()
        thread.join()
    assert max(sizes) < 1.5 * WAL_CEILING


def test_a_read_that_does_not_end_stops_no_commit_and_the_wal_shrinks_after_it(file, path, monkeypatch):
    # No commit may wait for the read, so this is never spent.
    monkeypatch.setattr(_sqlite_file, "_READERS_PATIENCE", 3600)
    reader = connect(path)
    with reader.reading():
        reader.execute("SELECT * FROM notes")
        for _ in range(3):
            fill(file, WAL_LIMIT)
    reader.close()
    assert wal_size(path) > 3 * WAL_LIMIT
    for _ in range(4):
        fill(file, WAL_LIMIT // 2)
    assert wal_size(path) < 2 * WAL_LIMIT


DIE_BESIDE_A_FORKED_CHILD = """
with file.writing():
    if os.fork():
        os.kill(os.getpid(), signal.SIGKILL)
    print(flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_a_forked_child_does_not_keep_its_dead_parents_turn(file, path):
    command = [sys.executable, "-c", PEER, path, DIE_BESIDE_A_FORKED_CHILD]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline()
        parent.wait()
        write(file, "UPDATE notes SET version = 2")
