"""Slow imports, made in a thread so that the event loop goes on.

An SDK takes seconds to import, and the price list a good part of one. A thread is enough for an SDK, which is
thousands of small modules. The price list is one module of megabytes, and Python's compiler lets no other
thread run. So where that module has no cached bytecode, as in many containers, a child process compiles it.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import gc
import importlib.util
import marshal
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from typing import Any, TypeVar, cast

import trio

from .._pacing import in_thread

T = TypeVar("T")

_COMPILE = "import marshal, sys; marshal.dump(compile(sys.stdin.buffer.read(), sys.argv[1], 'exec'), sys.stdout.buffer)"
_COMPILE_SECONDS = 60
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


def this_loop(make: Callable[[], T]) -> T:
    """What `make` gave when it was first called on the running event loop."""
    variable = _variable(make)
    if variable.get(None) is None:
        variable.set(make())
    return cast("T", variable.get())


@functools.cache
def _variable(make: Callable[[], object]) -> Any:
    from anyio.lowlevel import RunVar

    return RunVar[object](f"actors.models.{make.__name__}")


def _queue() -> Any:
    import anyio

    return anyio.Lock()


def import_large(name: str) -> None:
    """Import a module of megabytes. Whatever goes wrong is left for an ordinary import of it to meet."""
    import subprocess

    with contextlib.suppress(ImportError, OSError, EOFError, ValueError, subprocess.SubprocessError):
        spec = importlib.util.find_spec(name)
        if name not in sys.modules and spec and isinstance(spec.loader, SourceFileLoader):
            module = importlib.util.module_from_spec(spec)
            _CompiledByChild(spec.name, spec.loader.path).exec_module(module)
            sys.modules.setdefault(name, module)


class _CompiledByChild(SourceFileLoader):
    def source_to_code(self, data: Any, path: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        import subprocess

        command = [sys.executable or "", "-ISc", _COMPILE, path]
        done = subprocess.run(command, input=data, capture_output=True, check=True, timeout=_COMPILE_SECONDS)
        return marshal.loads(done.stdout)
