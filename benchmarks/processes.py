"""A process for each contender. Only one works at a time; the rest wait on their input."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path


class WorkerFailed(Exception):
    """The worker ended without its figures. Its own traceback has gone to the terminal."""


class Worker:
    """One contender's process, started when it is first needed and again after a failure."""

    def __init__(self, contender: str, *, folder: Path, postgres: str | None) -> None:
        self._command = [sys.executable, "-m", "benchmarks.worker", contender, f"--folder={folder.resolve()}"]
        # Not on the command line, where a password would show.
        self._environment = os.environ | {"BENCHMARK_POSTGRES": postgres or ""}
        self._process = None

    def measure(self, case: str, sizes: dict, *, timeout: float) -> dict[str, float]:
        process = self._process = self._process or self._start()
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.start()
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps([case, sizes]).encode() + b"\n")
            line = process.stdout.readline()
        finally:
            watchdog.cancel()
        if not line:
            self.close()
            raise WorkerFailed(f"exit code {process.returncode}, with a limit of {timeout:g} s")
        return json.loads(line)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=10)
            process.kill()
            process.wait()

    def _start(self):
        root, pipe = Path(__file__).parent.parent, subprocess.PIPE
        return subprocess.Popen(
            self._command, cwd=root, env=self._environment, stdin=pipe, stdout=pipe, bufsize=0
        )
