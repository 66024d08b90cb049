"""The points inside a body, which is one call of a tool or function, with the tasks that it starts.

A task has a point wherever it gives way to the event loop. If it really waits there, it has a second as it wakes:
by then it has been handed the lock, connection or item that it waited for, and a cancel can make it lose that.

A point has two names. The count of its task's checkpoints holds when the file is edited. Its line holds when a loop
before it has more or fewer rounds, as one that reads a pipe has, so that is the name by which a trial aims at it.
"""

from __future__ import annotations

import contextvars
import types
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, Generic, Protocol, TypeVar

import attrs

from .._stacks import Line, own_line, stack_of
from .points import Course, Point

T = TypeVar("T")

#: The body that the current task works for.
BODY: contextvars.ContextVar[Body | None] = contextvars.ContextVar("actors.testing.body", default=None)


@attrs.frozen
class Finished(Generic[T]):
    """A body returned, whether or not it had been cancelled."""

    value: T


@attrs.define(eq=False)
class Body:
    course: Course
    #: The tool and call. A function that is swept alone needs no name.
    name: str
    cancel: Callable[[], object] = attrs.field(init=False)
    is_struck: bool = False
    is_over: bool = False
    _tasks: int = 0

    def adopt(self, coroutine: object) -> TaskPoints:
        self._tasks += 1
        return TaskPoints(self, f"task {self._tasks}{self.name and f' of {self.name}'}", coroutine)

    def passes(self, point: Point) -> bool:
        """At the target the body is cancelled at once, before the runtime can have stored anything."""
        if self.is_over or not self.course.passes(point):
            return False
        self.is_struck = True
        self.cancel()
        self.course.strike()
        return True


class TaskPoints:
    """Names the points of one of a body's tasks. Each method says whether that point was the target."""

    def __init__(self, body: Body, name: str, coroutine: object) -> None:
        self._body = body
        self._name = name
        self._coroutine = coroutine
        self._count = 0
        #: One line may wait in several places: inside a library, or under several callers.
        self._sites: defaultdict[str, dict[frozenset[Line], int]] = defaultdict(dict)
        self._repeats = Counter[frozenset[Line]]()
        self._last: Point | None = None

    def gives_way(self) -> bool:
        self._last = None
        if self._body.is_over or self._body.course.hit:
            return False
        stack = stack_of(self._coroutine)
        # As a set, the stack of a function that calls itself is the same at every depth, like that of a loop.
        site, line = frozenset(stack), str(own_line(stack) or "an await")
        number = self._sites[line].setdefault(site, len(self._sites[line]) + 1)
        self._repeats[site] += 1
        self._count += 1
        name = f"at {line}" + f" (await {number})" * (number > 1) + (self._name and f" in {self._name}")
        name += f" #{self._repeats[site]}" * (self._repeats[site] > 1)
        counted = f"at checkpoint {self._count}{self._name and f' of {self._name}'}"
        self._last = Point(name, stack, (self._body.name, site), counted)
        return self._body.passes(self._last)

    def wakes(self) -> bool:
        last = self._last
        return last is not None and self._body.passes(
            Point(f"waking {last.name}", last.stack, ("waking", last.site), f"waking {last.counted}")
        )


class Hooks(Protocol):
    """What is done around each step of a coroutine. An exception from either is thrown into it."""

    def before_step(self) -> Awaitable[object]: ...

    def after_step(self, yielded: Any) -> Awaitable[object]: ...


@types.coroutine
def stepped(coroutine: Coroutine[Any, Any, T], hooks: Hooks) -> Generator[Any, Any, T]:
    """Await a coroutine on either loop, passing on what it and the loop say to one another."""
    sent: Any = None
    error: BaseException | None = None
    while True:
        try:
            if error is None:
                yield from hooks.before_step().__await__()
        except BaseException as thrown:
            error = thrown
        try:
            yielded = coroutine.send(sent) if error is None else coroutine.throw(error)
        except StopIteration as stop:
            value: T = stop.value
            return value
        finally:
            error = None
        try:
            yield from hooks.after_step(yielded).__await__()
            sent = yield yielded
        except BaseException as thrown:
            error = thrown
