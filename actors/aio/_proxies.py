"""A runtime, its runs and its cursors as asyncio sees them: each method crosses to Trio and calls the real one."""

from __future__ import annotations

import functools
import inspect
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import trio

from .. import Cursor, Run, Runtime
from ..abc import Host
from ._guest import Waker
from ._host import AsyncioHost
from ._in_place import InPlace

T = TypeVar("T")


class _Proxy:
    """A subclass takes every public method of its last base, so one that is added there is here too."""

    def __init__(self, real: object, host: Host) -> None:
        self._real = real
        self._host = host

    def __init_subclass__(cls) -> None:
        for name, member in inspect.getmembers(cls.__bases__[-1]):
            if (not name.startswith("_") or name == "__aexit__") and name not in vars(cls):
                setattr(cls, name, _forwarded(name, member))

    def __repr__(self) -> str:
        return repr(self._real)

    def _outward(self, value: object) -> object:
        if isinstance(value, Run):
            return RunProxy(value, self._host)
        return CursorProxy(value, self._host) if isinstance(value, Cursor) else value


def _forwarded(name: str, member: Callable[..., Any]) -> object:
    if not inspect.isfunction(member):
        return property(lambda self: getattr(self._real, name))

    async def cross(self: _Proxy, /, *args: object, **options: object) -> object:
        method = functools.partial(member, self._real, *args, **options)
        return self._outward(await self._host.call_back(method))

    def call(self: _Proxy, /, *args: object, **options: object) -> object:
        return self._outward(member(self._real, *args, **options))

    return functools.wraps(member)(cross if inspect.iscoroutinefunction(member) else call)


class RuntimeProxy(_Proxy, Runtime):
    @functools.wraps(Runtime.guard)
    async def guard(self, agent: Any, call: Any, body: Any, **options: Any) -> Any:
        guard = functools.partial(Runtime.guard, self._real, agent, call, **options)
        if not callable(body) or trio.lowlevel.in_trio_task():
            return await self._host.call_back(guard, body)
        assert isinstance(self._host, AsyncioHost)
        self._host.check_loop()
        return await InPlace(guard, body).result()


class RunProxy(_Proxy, Run[Any]):
    async def __aenter__(self) -> Self:
        """It does not cross: a cancel on the way would skip `__aexit__`, and leave the run going."""
        return self


@Cursor.register
class CursorProxy(Generic[T]):
    """asyncio can cancel a step that has already fetched its item. That item is held for the next step."""

    def __init__(self, real: Cursor[T], host: Host) -> None:
        self._real = real
        self._host = host
        self._closed = False
        #: Each item with the cursor that comes before it.
        self._held: deque[tuple[str, T]] = deque()

    @property
    def cursor(self) -> str:
        return self._held[0][0] if self._held else self._real.cursor

    def __repr__(self) -> str:
        return f"<Cursor after {self.cursor}>"

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._closed:
            if self._held:
                return self._held.popleft()[1]
            if (item := await self._next_without_crossing()) is not None:
                return item
            if not self._held:
                await self._host.call_back(self._fetch)
        raise StopAsyncIteration

    async def _next_without_crossing(self) -> T | None:
        """A crossing costs several times as much as a chunk of text does."""
        if trio.lowlevel.in_trio_task():
            return None
        assert isinstance(self._host, AsyncioHost)
        self._host.check_loop()
        waker = Waker()
        return await self._real._next_in_memory(waker.wake, waker.woken)

    async def _fetch(self) -> None:
        self._held.append((self._real.cursor, await anext(self._real)))

    async def aclose(self) -> None:
        self._closed = True
        await self._host.call_back(self._real.aclose)
