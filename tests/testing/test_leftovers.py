import asyncio
import os
import signal
import subprocess
import sys
import threading

import anyio
import pytest
import trio

from actors.testing._leftovers import watch_leftovers

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="they use a POSIX shell")


async def test_a_child_is_left_until_it_is_killed():
    with watch_leftovers() as leftovers, subprocess.Popen(["sleep", "60"], env={}) as child:
        left = await leftovers.find()
        child.kill()
        assert left == [f"a process was left running: 'sleep 60' (pid {child.pid})"]
        assert await leftovers.find() == []


async def test_a_process_whose_shell_has_gone_is_found():
    with watch_leftovers() as leftovers:
        pid = int(subprocess.check_output("sleep 60 >/dev/null & echo $!", shell=True))
        left = await leftovers.find()
        os.kill(pid, signal.SIGKILL)
    assert left == [f"a process was left running: 'sleep 60' (pid {pid})"]


async def test_a_thread_and_a_file_are_named_until_they_are_accepted(tmp_path, autojump_clock):
    stop = threading.Event()
    with watch_leftovers() as leftovers, open(tmp_path / "log", "w"):
        threading.Thread(target=lambda: stop.wait(60), name="poller").start()
        thread, file = await leftovers.find()
        leftovers.accept()
        assert await leftovers.find() == []
        stop.set()
    assert thread.startswith(f"a thread was left running: 'poller', at {__file__}:")
    assert file == f"1 file descriptor was left open: '{tmp_path / 'log'}'"


async def test_a_file_that_only_the_garbage_collector_closes_is_left():
    with watch_leftovers() as leftovers:
        cycle = [open(__file__)]  # noqa: SIM115
        cycle.append(cycle)
        del cycle
        [left] = await leftovers.find()
    assert left.startswith("left to the garbage collector: unclosed file") and __file__ in left


def test_the_idle_threads_of_pools_are_not_left():
    async def main():
        with watch_leftovers() as leftovers:
            await anyio.to_thread.run_sync(int)
            await (trio.to_thread.run_sync if trio.lowlevel.in_trio_task() else asyncio.to_thread)(int)
            return await leftovers.find()

    assert trio.run(main) == asyncio.run(main()) == []


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psutil", None)
    with pytest.raises(ImportError, match=r"trio-actors\[testing\]"), watch_leftovers():
        pass
