"""What is deleted from a SQLite journal is gone from its files, and damage to the audit's index is found."""

import contextlib
import random
import re
import sqlite3

import pytest

import actors
from actors import journals
from actors.abc import ANY_LENGTH, Append, Commit
from actors.journals import _sqlite_file, _threaded
from actors.testing import ScriptedModel, call
from actors.testing._conformance.bench import add


@actors.tool(approval=True)
async def pay(to: str) -> str:
    """Pay."""
    return "paid"


clerk = actors.Agent("clerk", model=ScriptedModel(call("pay", to="secret"), "Paid."), tools=[pay])


def stored(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


async def paid(runtime, run_id):
    run = await runtime.start(clerk, "Pay", run_id=run_id)
    await runtime.approve(*(await run.settle()).pending, by="ann")
    await run.wait()


async def test_no_copy_is_left_of_rows_that_sqlite_has_moved_between_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(_sqlite_file, "_SCRUBBED_AT_ONCE", 1 << 20)
    path, chance, lengths = tmp_path / "runs.db", random.Random(1), [0] * 1000
    commits, gone = [], chance.sample(range(1000), 600)
    for step in range(10_000):
        log = (step // 10 + chance.randint(-10, 10)) % 1000
        data = b"SECRET%04d" % log + b"x" * chance.choice([20, 100, 300, 900, 6000])
        commits.append(Commit(step, [add(str(log), lengths[log], events=[("kind", data)])]))
        lengths[log] += 1

    def found():
        return set(map(int, re.findall(rb"SECRET(\d{4})", stored(path))))

    async with journals.SQLiteJournal(path).connect(lease=30) as connection:
        await connection.append(commits)
        for start in range(0, len(gone), 10):
            deletions = [Append(str(log), ANY_LENGTH, delete=True) for log in gone[start : start + 10]]
            await connection.append([Commit(start, deletions)])
        await connection.scrub()
        assert found() == set(range(1000)) - set(gone)
        assert len(await connection.feed(0, 10_000)) == 10_000 - sum(lengths[log] for log in gone)
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_a_plain_deletion_erases_too_while_another_runtime_is_open(tmp_path):
    path = tmp_path / "runs.db"
    async with actors.open_runtime(path) as runtime, actors.open_runtime(path, claim="none") as other:
        await paid(runtime, "r")
        assert b"secret" in stored(path)
        await other.delete_session("r")
        await runtime.run(actors.Agent("talker", model=ScriptedModel("Hello.")), "Hi")
        assert b"secret" not in stored(path)


async def test_a_backup_that_is_in_the_way_is_reported_and_the_next_deletion_catches_up(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(_threaded, "_SCRUB_PATIENCE", 0)
    path = tmp_path / "runs.db"
    async with actors.open_runtime(path) as runtime:
        await paid(runtime, "r")
        await runtime.run(actors.Agent("talker", model=ScriptedModel("Hello.")), "Hi", run_id="other")
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as backup:
            backup.execute("BEGIN")
            backup.execute("SELECT count(*) FROM events").fetchall()
            await runtime.delete_session("r", keep_audit=True)
            assert "may stay in the journal's files" in caplog.text
            assert backup.execute("SELECT count(*) FROM runs").fetchall() == [(2,)]
        await runtime.delete_session("other")
        assert b"secret" not in stored(path)


@pytest.mark.parametrize(
    ("damage", "logs", "said"),
    [
        ("DELETE FROM audit", {"live", "~~~~gone"}, "audit"),
        ("UPDATE audit SET result = 'failed'", {"live", "~~~~gone"}, "differs from its events"),
        (
            "UPDATE audit SET data = CAST(replace(data, 'ann', 'eve') AS BLOB)",
            {"live", "~~~~gone"},
            "differs",
        ),
        ("UPDATE audit SET text = ''", {"live", "~~~~gone"}, "audit"),
        ("UPDATE audit SET seq = 1 WHERE seq > 0", {"live"}, "audit"),
        ("UPDATE events SET data = x'00' WHERE kind = 'decision_kept'", {"~~~~gone"}, "cannot be read"),
        ("UPDATE waiting SET text = ''", {"waits"}, "a search does not find"),
    ],
)
async def test_check_finds_an_index_that_disagrees_with_the_events(tmp_path, damage, logs, said):
    path = tmp_path / "runs.db"
    async with actors.open_runtime(path) as runtime:
        for run_id in "live", "gone":
            await paid(runtime, run_id)
        await runtime.delete_session("gone", keep_audit=True)
        await (await runtime.start(clerk, "Pay", run_id="waits")).settle()
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(damage)
    problems = (await journals.check(path)).problems
    assert {problem.run_id for problem in problems} == logs
    assert all(said in problem.message for problem in problems)


async def test_the_decisions_of_a_damaged_run_are_kept_all_the_same(tmp_path):
    path = tmp_path / "runs.db"
    async with actors.open_runtime(path) as runtime:
        await paid(runtime, "r")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE events SET data = x'00' WHERE seq = 1")
    async with actors.open_runtime(path) as runtime:
        await runtime.delete_session("r", keep_audit=True)
        assert [(one.by, one.result, one.erased) for one in await runtime.audit()] == [
            (("ann",), "succeeded", True)
        ]
