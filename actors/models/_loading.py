"""Slow imports, made in a thread so that the event loop goes on.

An SDK takes seconds to import, and the price list a good part of one.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import gc
import threading
from collections.abc import Callable, Iterator
from typing import Any

import trio

from .._pacing import in_thread
from ._per_loop import this_loop

_FROZEN_BY_PYTHON = 1_000

_done: set[Callable[[], object]] = set()
# Two threads that import the same packages can be handed each other's unfinished modules.
_importing = threading.Lock()


async def once(load: Callable[[], object]) -> None:
    """Call `load` in a thread, unless this process has done so. Cancelling this leaves the thread to finish."""
    backend = _LOAD_ANYIO["trio" if trio.lowlevel.in_trio_task() else "asyncio"]
    if backend not in _done:
        await in_thread(lambda: _unless_done(backend))
    if load not in _done:
        # A thousand runs that start together wait here, and not each in a thread.
        async with this_loop(_queue):
            if load not in _done:
                await in_thread(lambda: _unless_done(load))


def is_loaded(load: Callable[[], object]) -> bool:
    return load in _done


def _unless_done(load: Callable[[], object]) -> None:
    with _importing:
        if load not in _done:
            with _no_collections():
                load()
            _done.add(load)


def _load_anyio(backend: str) -> None:
    """anyio, on which the SDKs run, imports its support for a kind of loop when it first meets one."""
    import anyio

    contextvars.Context().run(lambda: anyio.run(anyio.sleep, 0, backend=backend))


_LOAD_ANYIO = {backend: functools.partial(_load_anyio, backend) for backend in ("trio", "asyncio")}


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    """An SDK's import makes so many objects that the garbage collector would stop every thread for 0.1 s."""
    if not gc.isenabled() or gc.get_freeze_count() > _FROZEN_BY_PYTHON:
        yield  # The host tunes the collector itself.
        return
    gc.disable()
    try:
        yield
    finally:
        # Together these move the new objects to the oldest generation, without looking at each.
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def _queue() -> Any:
    import anyio

    return anyio.Lock()
