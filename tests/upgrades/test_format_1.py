import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import actors
from actors.journals import SQLiteJournal, check
from actors.journals._sql import FORMAT_VERSION
from tests.outside import ROOT
from tests.processes.workers import until

from . import shop

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it uses POSIX signals and permissions")
only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
A_DAY = "86400"


def on_postgres(database):
    return "://" in database.journal


async def await_listeners(database, count):
    """A session begins, and ends, a moment after its process says so."""
    if on_postgres(database):
        await until(lambda: len(database.listeners()) == count)


async def cut_off(database, process, *, listeners):
    """Pause the process and end its listening sessions, as a network that fails would."""
    await await_listeners(database, listeners)
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    database.listeners("pg_terminate_backend(pid)")
    await await_listeners(database, 0)


async def open_and_close(journal):
    async with actors.open_runtime(journal, claim="none"):
        pass


async def refusal(database):
    journal = database.journal if on_postgres(database) else SQLiteJournal(database.journal, busy_timeout=0)
    with pytest.raises(actors.JournalError, match=r"from format 1 .*: stop every process") as caught:
        await open_and_close(journal)
    return str(caught.value)


async def assert_its_runs_finish(journal):
    async with actors.open_runtime(journal, agents=[shop.shop]) as runtime:
        for run_id in "waiting", "first", "second":
            run = await runtime.get(run_id)
            await runtime.approve(*(await run.settle()).pending)
            assert (await run.wait()).output == "done"
    assert not (await check(journal)).problems


async def test_many_processes_upgrade_at_once_and_get_the_tables_of_a_new_journal(database, new):
    processes = [new.spawn("start", database.journal) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 3
    assert len(database.rows()["runs"]) == 7
    await open_and_close(database.spare)
    assert database.shape(database.journal) == database.shape(database.spare)
    await assert_its_runs_finish(database.journal)


async def test_the_decisions_of_format_1_are_in_the_audit_and_a_forks_copies_are_not(database, old):
    assert old.run(shop.__file__, "fork", database.journal) == 0
    await await_listeners(database, 0)
    async with actors.open_runtime(database.journal, claim="none") as runtime:
        assert [(one.run_id, one.by, one.via, one.result) for one in await runtime.audit()] == [
            ("ended", (), "cancel", "not_run"),
            ("waiting", ("ann",), "person", "succeeded"),
            ("early", ("bob",), "person", "not_run"),
        ]
    assert not (await check(database.journal)).problems


async def test_an_upgrade_that_is_killed_has_not_begun(database, new):
    before = database.shape(database.journal), database.rows()
    for last in "DROP TABLE", "PRAGMA user_version =|UPDATE actors_format":
        assert new.run(shop.__file__, "die", database.journal, last) == -signal.SIGKILL
        assert (database.shape(database.journal), database.rows()) == before
    await assert_its_runs_finish(database.journal)


async def test_an_idle_worker_holds_the_upgrade_off_until_it_has_stopped(database, old):
    worker, before = old.paused("idle", database.journal), database.shape(database.journal)
    await await_listeners(database, 1)
    assert database.rows()["workers"] == set()
    await refusal(database)
    assert database.shape(database.journal) == before
    worker.communicate()
    await await_listeners(database, 0)
    await assert_its_runs_finish(database.journal)


async def test_a_worker_whose_connection_cannot_be_seen_holds_the_upgrade_off_and_works_on(database, old):
    worker = old.paused("hold", database.journal, A_DAY)
    if on_postgres(database):
        await cut_off(database, worker, listeners=2)
    assert "alive" in await refusal(database)
    assert on_postgres(database) or os.path.exists(f"{database.journal}-wal")
    worker.send_signal(signal.SIGCONT)
    assert worker.communicate()[0].split()[1::2] == ["done"] * 5
    assert "ended" not in {name for _, name, *_ in database.rows()["logs"]}


@only_sqlite
async def test_a_killed_worker_does_not_hold_the_upgrade_off_and_its_run_is_recovered(database, old):
    worker = old.paused("hold", database.journal, A_DAY)
    worker.kill()
    worker.wait()
    await assert_its_runs_finish(database.journal)
    async with actors.open_runtime(database.journal) as runtime:
        history = await (await runtime.get("first")).history()
    assert any(isinstance(event, actors.events.RunRecovered) for event in history)
    assert [path.name for path in Path(database.journal).parent.iterdir()] == ["runs.db"]


async def test_a_process_that_the_upgrade_did_not_see_can_write_nothing(database, old):
    unseen = old.paused("hold", database.journal, "0")
    if on_postgres(database):
        await cut_off(database, unseen, listeners=2)
    else:
        [life_lock] = Path(database.journal).parent.glob("*-worker-*")
        life_lock.unlink()
    async with actors.open_runtime(database.journal, claim="none"):
        before = database.rows()
        unseen.send_signal(signal.SIGCONT)
        assert unseen.communicate()[0].split()[1::2] == ["refused"] * 5
        assert (unseen.returncode, database.rows()) == (0, before)
    await assert_its_runs_finish(database.journal)


@only_sqlite
async def test_an_export_of_format_1_is_imported_and_a_new_one_has_the_new_number(
    database, old, new, tmp_path
):
    first, second = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    assert old.run("-m", "actors", "export", first, "--journal", database.journal) == 0
    assert new.run("-m", "actors", "import", first, "--journal", database.spare) == 0
    await assert_its_runs_finish(database.spare)
    assert new.run("-m", "actors", "export", second, "--journal", database.spare) == 0
    versions = [json.loads(path.read_text().splitlines()[0])["version"] for path in (first, second)]
    assert versions == [1, FORMAT_VERSION]


OPEN_AS_A_USER = """
import os, sys, trio, actors
from actors.journals import SQLiteJournal

async def main():
    if os.geteuid() == 0:
        os.seteuid(65534)
    async with SQLiteJournal(sys.argv[1]).connect(lease=1):
        pass

try:
    trio.run(main)
except actors.JournalError as error:
    print(error)
"""


@only_sqlite
def test_a_read_only_file_is_refused_with_the_cure(database):
    # The golden file is not in WAL mode, as a journal in use is.
    for source in database.journal, ROOT / "tests/golden/format-1.sqlite":
        with tempfile.TemporaryDirectory() as folder:
            path = Path(shutil.copy(source, folder))
            os.chmod(folder, 0o777)
            path.chmod(0o444)
            said = subprocess.check_output([sys.executable, "-c", OPEN_AS_A_USER, path], cwd=ROOT, text=True)
            assert "from format 1" in said and "read-only: make it" in said
            assert path.read_bytes() == Path(source).read_bytes()
