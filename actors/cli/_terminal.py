"""All that is printed goes through here, so that no text can move the cursor, hide or turn around."""

from __future__ import annotations

import contextlib
import json
import logging
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from .._escaping import visible, visible_prose

_BAR_WIDTH = 30
_BAR_INTERVAL = 0.1


def _write(stream: TextIO | None, text: str) -> None:
    if stream is not None:
        encoding = stream.encoding or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


def out_lines(lines: Iterable[str]) -> None:
    """Print what the command is for."""
    _write(sys.stdout, "".join(f"{visible(line)}\n" for line in lines))


def out(line: str) -> None:
    out_lines([line])


def out_prose(text: str) -> None:
    """Print a piece of a model's text, which keeps its lines and tabs."""
    _write(sys.stdout, visible_prose(text))


def out_bytes(data: bytes) -> None:
    """Print a file's content, which has escaped its own control characters and has line ends of its own."""
    if sys.stdout is not None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def out_json(value: object) -> None:
    out(json.dumps(value, default=list))


def _aside(text: str) -> None:
    # A terminal that has gone away must not stop a shutdown.
    with contextlib.suppress(OSError):
        _write(sys.stderr, text)


def note_lines(lines: Iterable[str]) -> None:
    """Tell the person something, on stderr."""
    _aside("".join(f"{visible(line)}\n" for line in lines))


def note(line: str, *, end: str = "\n") -> None:
    _aside(visible(line) + end)


class _Handler(logging.Handler):
    def __init__(self, verbose: bool) -> None:
        super().__init__(logging.WARNING)
        self._verbose = verbose

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = "" if error is None else f": {type(error).__name__}: {error}"
        note(f"{record.name}: {record.getMessage()}{cause}")
        if error is not None and self._verbose:
            note_lines("".join(traceback.format_exception(error)).splitlines())


@contextlib.contextmanager
def logging_to_stderr(*, verbose: bool) -> Iterator[None]:
    """Print warnings a line each, unless the agent's own code sets logging up."""
    before, logging.lastResort = logging.lastResort, _Handler(verbose)
    try:
        yield
    finally:
        logging.lastResort = before


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A `progress(done, total)` that draws a bar if stderr is a terminal. The bar is wiped afterwards."""
    shown = sys.stderr is not None and sys.stderr.isatty()
    due = 0.0

    def draw(done: int, total: int) -> None:
        nonlocal due
        if shown and time.monotonic() >= due:
            due = time.monotonic() + _BAR_INTERVAL
            share = min(done / total, 1) if total else 0
            _aside(f"\r{label} [{'#' * round(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:4.0%}")

    try:
        yield draw
    finally:
        if due:
            _aside("\r" + " " * (len(label) + _BAR_WIDTH + 8) + "\r")
