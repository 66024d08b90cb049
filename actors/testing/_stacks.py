"""Where a coroutine is waiting, and which of those lines are the user's own."""

from __future__ import annotations

import functools
import gc
import os
import site
import sysconfig
import traceback
from types import AsyncGeneratorType, CoroutineType, GeneratorType, TracebackType
from typing import Any, NamedTuple, TypeAlias


class Line(NamedTuple):
    file: str
    number: int
    function: str
    package: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"


#: The lines that await one another, the outermost first.
Stack: TypeAlias = tuple[Line, ...]

_PLUMBING = {"actors", "anyio", "asyncio", "contextlib", "outcome", "trio"}
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
)
# What `async for` and `__await__()` await has no frame of its own. It only refers to the object that has.
_WRAPPERS = {"async_generator_asend", "async_generator_athrow", "anext_awaitable", "coroutine_wrapper"}


def stack_of(awaitable: Any) -> Stack:
    """The lines at which a suspended coroutine waits."""
    lines: list[Line] = []
    while True:
        if isinstance(awaitable, CoroutineType):
            frame, awaitable = awaitable.cr_frame, awaitable.cr_await
        elif isinstance(awaitable, AsyncGeneratorType):
            frame, awaitable = awaitable.ag_frame, awaitable.ag_await
        elif isinstance(awaitable, GeneratorType):
            frame, awaitable = awaitable.gi_frame, awaitable.gi_yieldfrom
        elif type(awaitable).__name__ in _WRAPPERS:
            frame, awaitable = None, gc.get_referents(awaitable)[0]
        else:
            return tuple(lines)
        if frame is not None:
            lines.append(line_of(frame, frame.f_lineno))


def stack_in(trace: TracebackType | None) -> Stack:
    """The lines through which an exception came."""
    return tuple(line_of(frame, number) for frame, number in traceback.walk_tb(trace))


def line_of(frame: Any, number: int) -> Line:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return Line(frame.f_code.co_filename, number, frame.f_code.co_name, package)


@functools.lru_cache(maxsize=4096)
def is_users(file: str) -> bool:
    return not file.startswith(_INSTALLED)


def telling_lines(stack: Stack) -> Stack:
    """The stack without the event loop's lines and ours, unless it has no others."""
    return (
        tuple(line for line in stack if line.package not in _PLUMBING)
        or tuple(line for line in stack if line.package != "actors")[:1]
    )


def own_line(stack: Stack) -> Line | None:
    """The innermost line of the user's code, or the outermost if all of it is in installed packages."""
    lines = telling_lines(stack)
    return next((line for line in reversed(lines) if is_users(line.file)), lines[0] if lines else None)


def shown(stack: Stack) -> str:
    """As in a traceback: the user's lines, and of a library's only the outermost and the last two."""
    lines = telling_lines(stack)
    kept = [line for at, line in enumerate(lines) if is_users(line.file) or at == 0 or at >= len(lines) - 2]
    frames = [traceback.FrameSummary(line.file, line.number, line.function) for line in kept]
    return "".join(traceback.format_list(frames)).rstrip()
