"""Starting `actors worker` processes, and reading what their tools did."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import trio

from . import clerk

ACTORS = [sys.executable, "-m", "actors"]


class Workers:
    """The processes on one journal. Their output and their effects go to `folder`."""

    def __init__(self, journal, folder):
        self.journal = str(journal)
        self.folder = Path(folder)
        self._processes = []
        self._effects = []
        self._read = 0

    async def spawn(self, *command, **options):
        environment = {**os.environ, clerk.FOLDER: str(self.folder)}
        process = await trio.lowlevel.open_process(command, env=environment, **options)
        self._processes.append(process)
        return process

    async def start(self, *, lease):
        """A worker, once it is at work or has exited."""
        log = self.folder / f"worker-{len(self._processes)}-{id(trio.lowlevel.current_task())}.log"
        arguments = [f"{clerk.__file__}:clerk", "--journal", self.journal, "--lease", str(lease)]
        with log.open("wb") as output:
            process = await self.spawn(*ACTORS, "worker", *arguments, stdout=output, stderr=output)
        await until(lambda: process.poll() is not None or b"Working on" in log.read_bytes())
        return process

    def effects(self, tool=None):
        with contextlib.suppress(FileNotFoundError), open(self.folder / "effects", "rb") as file:
            file.seek(self._read)
            whole, newline, _ = file.read().rpartition(b"\n")
            self._read += len(whole + newline)
            self._effects += map(json.loads, whole.splitlines())
        return [effect for effect in self._effects if tool in (None, effect["tool"])]

    def allow(self, name):
        """Let the tools that wait `until` this name go on."""
        (self.folder / name).touch()

    async def check(self):
        """What `actors check` has against the journal: nothing, if it is sound."""
        command = [*ACTORS, "check", "--journal", self.journal]
        done = await trio.run_process(command, capture_stdout=True, stderr=subprocess.STDOUT, check=False)
        return [f"actors check: {done.stdout.decode()}"] if done.returncode else []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *failure):
        for process in self._processes:
            process.kill()
        with trio.move_on_after(60, shield=True):
            for process in self._processes:
                await process.wait()


async def until(holds):
    """For what another process does, of which no event tells."""
    while not holds():
        await trio.sleep(0.01)


async def stop(process):
    """SIGTERM a worker, paused or not, and give its exit code."""
    process.send_signal(signal.SIGCONT)
    process.terminate()
    return await process.wait()
