"""The processes, threads and file descriptors that some code has left behind.

What the process holds is noted before the code runs, and compared with what it holds afterwards. These belong to the
whole process, so whatever else it does meanwhile is counted too.
"""

from __future__ import annotations

import contextlib
import gc
import os
import secrets
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._waiting import Patience

if TYPE_CHECKING:
    from psutil import Process

# The module and function in which a pool's thread waits for work. Pools keep such threads on purpose.
_IDLE_WORKERS = {
    ("trio._core._thread_cache", "_work"),
    ("concurrent.futures.thread", "_worker"),
    ("anyio._backends._asyncio", "run"),
    # Up to Python 3.11, asyncio waits for each child in a thread. It is the child that is reported.
    ("asyncio.unix_events", "_do_waitpid"),
}


@contextlib.contextmanager
def watch_leftovers() -> Iterator[Leftovers]:
    """Note what the process holds now. Inside the block, `await leftovers.find()` says what it has gained."""
    # Garbage from earlier must neither be blamed on this block nor make up for a leak when it is collected.
    gc.collect()
    leftovers, show = Leftovers(), warnings.showwarning

    def note_unclosed(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if issubclass(category, ResourceWarning):
            leftovers.unclosed.append(f"left to the garbage collector: {message}")
        else:
            show(message, category, *where)

    with warnings.catch_warnings():
        warnings.simplefilter("always", ResourceWarning)
        warnings.showwarning = note_unclosed  # type: ignore[assignment]
        os.environ[leftovers.mark] = "1"
        try:
            yield leftovers
        finally:
            os.environ.pop(leftovers.mark, None)


class Leftovers:
    def __init__(self) -> None:
        try:
            import psutil
        except ImportError:
            raise ImportError(
                "looking for leftover processes needs its extra: pip install 'trio-actors[testing]'"
            ) from None
        self._psutil = psutil
        self._process = psutil.Process()
        #: An environment variable. By it a process is known as ours even after its parent, a shell say, was killed.
        self.mark = f"ACTORS_WATCH_{secrets.token_hex(8).upper()}"
        self.unclosed: list[str] = []
        self.accept()

    def accept(self) -> None:
        """Whatever the process holds now is no leftover."""
        self._pids = set(self._psutil.pids())
        self._threads = set(_busy_threads())
        self._descriptors = self._count_descriptors()
        self._files = {(file.fd, file.path) for file in self._process.open_files()}
        self.unclosed.clear()

    async def find(self) -> list[str]:
        """A line for each thing that is left. What is on its way out gets a moment to go."""
        asleep, patience = set[int](), Patience()
        while True:
            processes = self._new_processes()
            threads = [line for thread, line in _busy_threads().items() if thread not in self._threads]
            descriptors = self._count_descriptors() - self._descriptors
            if not processes and not threads and descriptors <= 0:
                return list(self.unclosed)
            # A process that was killed does not sleep. To wait for one that does would let a short command escape.
            earlier, asleep = asleep, {pid for pid, (status, _) in processes.items() if status == "sleeping"}
            if earlier & asleep:
                break
            if not await patience.wait():
                # What this closes is reported as left to the garbage collector, and by its name.
                gc.collect()
                descriptors = self._count_descriptors() - self._descriptors
                break
        lines = [line for _, line in processes.values() if line]
        return [*lines, *threads, *self._describe_descriptors(descriptors), *self.unclosed]

    def _new_processes(self) -> dict[int, tuple[str, str]]:
        """The status and description of each, by its id."""
        found: dict[int, tuple[str, str]] = {}
        for pid in set(self._psutil.pids()) - self._pids:
            with contextlib.suppress(self._psutil.Error):
                process = self._psutil.Process(pid)
                if (status := process.status()) in ("running", "disk-sleep") and not process.environ():
                    # In the middle of `exec` a process shows no environment, so it must be looked at again.
                    found[pid] = status, ""
                elif status == "zombie" or not self._is_ours(process):
                    self._pids.add(pid)
                else:
                    command = " ".join(process.cmdline())
                    found[pid] = status, f"a process was left running: {command!r:.200} (pid {pid})"
        return found

    def _is_ours(self, process: Process) -> bool:
        return self._process in process.parents() or self.mark in process.environ()

    def _count_descriptors(self) -> int:
        """They are counted, not told apart, so that a pool may replace a connection."""
        if sys.platform == "win32":
            return len(self._process.open_files()) + len(self._process.net_connections("all"))
        return self._process.num_fds()

    def _describe_descriptors(self, count: int) -> list[str]:
        if count <= 0:
            return []
        paths = [
            repr(file.path) for file in self._process.open_files() if (file.fd, file.path) not in self._files
        ]
        said = "1 file descriptor was" if count == 1 else f"{count} file descriptors were"
        return [f"{said} left open: {', '.join(paths[:10]) or 'pipes, sockets or the like'}"]


def _busy_threads() -> dict[threading.Thread, str]:
    """The other threads, each with its description, but for those of a pool that wait for work."""
    found, frames = {}, sys._current_frames()
    del frames[threading.get_ident()]
    for thread in threading.enumerate():
        stack = traceback.walk_stack(frames[thread.ident]) if thread.ident in frames else ()
        for frame, line in stack:
            module, code = frame.f_globals.get("__name__"), frame.f_code
            if module in ("threading", "queue") and frame.f_back is not None:
                continue
            if (module, code.co_name) not in _IDLE_WORKERS:
                found[thread] = f"a thread was left running: {thread.name!r}, at {code.co_filename}:{line}"
            break
    return found
