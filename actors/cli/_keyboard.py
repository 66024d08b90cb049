"""Lines from stdin, read so that waiting for one can be cancelled."""

from __future__ import annotations

import contextlib
import os
import sys
import threading

import anyio.to_thread

# A blocked read cannot be interrupted, so it has a daemon thread, and the wait for it is cut in slices.
_SLICE = 0.5
_MAX_LINE = 8 * 1024 * 1024


class Keyboard:
    def __init__(self) -> None:
        self._buffer = b""
        self._chunk = b""
        self._reading: threading.Thread | None = None
        try:
            self._descriptor = sys.stdin.fileno()
        except (AttributeError, OSError, ValueError):
            self._descriptor = -1
        self._ended = self._descriptor < 0
        self.is_terminal = not self._ended and os.isatty(self._descriptor)

    def _read(self) -> None:
        try:
            self._chunk = os.read(self._descriptor, 65_536)
        except OSError:
            self._chunk = b""

    def _collect(self) -> None:
        if self._reading is not None and not self._reading.is_alive():
            self._buffer += self._chunk
            self._reading, self._ended = None, not self._chunk
            if len(self._buffer) > _MAX_LINE:
                self._buffer, self._ended = b"", True

    async def line(self) -> str | None:
        """The next line, or None once stdin has ended. Cancelling this loses nothing."""
        while b"\n" not in self._buffer and not self._ended:
            if self._reading is None:
                self._reading = threading.Thread(target=self._read, name="actors stdin", daemon=True)
                self._reading.start()
            await anyio.to_thread.run_sync(self._reading.join, _SLICE, abandon_on_cancel=True)
            self._collect()
        if not self._buffer:
            return None
        line, _, self._buffer = self._buffer.partition(b"\n")
        return line.decode(sys.stdin.encoding or "utf-8", "replace").removesuffix("\r")

    def forget(self) -> None:
        """Drop what a person typed before a prompt was shown: it was not a reply to that prompt."""
        if self.is_terminal:
            self._collect()
            self._buffer = b""
            if sys.platform != "win32":
                import termios

                with contextlib.suppress(termios.error):
                    termios.tcflush(self._descriptor, termios.TCIFLUSH)
