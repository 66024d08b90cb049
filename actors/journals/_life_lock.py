"""How a worker shows that it lives: a lock on an empty file, which the system drops when its process dies.

`flock` belongs to the open file, so a tool that happens to read the file does not drop it. Where there is
no `flock`, nobody is known to be dead before their lease runs out.
"""

from __future__ import annotations

import contextlib
import glob
import os
import sys
from pathlib import Path

if sys.platform != "win32":
    import fcntl


def _is_held(path: Path) -> bool | None:
    """None if that cannot be known."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            try:
                with path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            except FileNotFoundError:
                pass
            return False
    return None


class LifeLock:
    def __init__(self, journal: Path, worker: str) -> None:
        self._path = journal.with_name(f"{journal.name}-worker-{worker}")
        self._descriptor: int | None = None
        self.held = False

    def hold(self) -> None:
        """Take the lock, again if something has removed its file."""
        if sys.platform != "win32" and (self._descriptor is None or not self._path.exists()):
            self._close()
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        self.held = True

    def is_dead(self) -> bool:
        return _is_held(self._path) is False

    @staticmethod
    def any_held(journal: Path) -> bool:
        """Whether some worker of the journal is known to live."""
        return any(map(_is_held, journal.parent.glob(f"{glob.escape(journal.name)}-worker-*")))

    def drop(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        self._close()

    def _close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
