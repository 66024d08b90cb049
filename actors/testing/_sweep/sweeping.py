"""Choosing a sweep's trials, setting each up and judging it. This runs on the user's loop: Trio or asyncio.

It is the same for an agent and for a function. What differs between them is behind `Subject`.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar

import anyio
import attrs
import trio

from ..._core.data.promises import CANCEL
from .._leftovers import Leftovers, watch_leftovers
from .._setup import result_of, set_up
from .._stacks import own_line, shown
from .._tasks import asyncio_tasks, tasks_left
from .bodies import watching_tasks
from .points import Course, thinned
from .results import SweepResult

# pytest leaves this module's frames out of a failure.
__tracebackhide__ = True

T = TypeVar("T")

_UNDISTURBED = "undisturbed"
_THEN = ", then "
# Whether an `await` waits at all can depend on a pipe or a socket, so a trial that misses its line is tried again.
_ATTEMPTS_AT_A_LINE = 3


@attrs.frozen
class Plan:
    """What one trial does: a target for each fault, and the number of a seeded order, or 0."""

    targets: tuple[str, ...] = ()
    order: int = 0
    is_replay: bool = False

    def __str__(self) -> str:
        return (_THEN.join(self.targets) or _UNDISTURBED) + f", in order {self.order}" * bool(self.order)

    def name(self, courses: Sequence[Course]) -> str:
        """What a trial is called. Unless the caller named it, a checkpoint goes by its count."""
        counted = [
            course.points[-1].counted if course.hit and not self.is_replay else "" for course in courses
        ]
        names = (count or target for count, target in zip(counted, self.targets, strict=False))
        return str(Plan((*names, *self.targets[len(courses) :]), self.order))

    @classmethod
    def parse(cls, text: str) -> Plan:
        ordered = re.fullmatch(r"(.*), in order (\d+)", text)
        text, order = (ordered[1], int(ordered[2])) if ordered else (text, 0)
        return cls(() if text == _UNDISTURBED else tuple(text.split(_THEN)), order, is_replay=True)


@attrs.define
class Findings(Generic[T]):
    """What came of one trial."""

    courses: Sequence[Course] = ()
    #: The record for the sweep's result, and the arguments for `check`.
    trial: T | None = None
    checked: tuple[object, ...] = ()
    broken: list[str] = attrs.Factory(list)
    error: BaseException | None = None
    #: The Trio tasks that it started, and what a report of its failure should end with.
    tasks: set[trio.lowlevel.Task] = attrs.Factory(set)
    details: Iterable[str] = ()

    @property
    def has_failed(self) -> bool:
        return bool(self.broken) or self.error is not None


class Subject(Protocol[T]):
    async def run(self, plan: Plan, given: tuple[object, ...]) -> Findings[T]:
        """Carry out a plan. `given` holds what `setup` gave, if there is one."""


@attrs.define(kw_only=True)
class Sweep(Generic[T]):
    name: str
    subject: Subject[T]
    setup: Callable[[], object] | None
    check: Callable[..., object] | None
    timeout: float
    repeats: int
    checks_leftovers: bool
    #: The most faults in one trial.
    faults: int = 1
    orders: int = 0
    _result: SweepResult[T] = attrs.field(init=False, factory=SweepResult)
    _leftovers: Leftovers | None = attrs.field(init=False, default=None)
    _is_warm: bool = attrs.field(init=False, default=False)

    async def run(self, only: str | None) -> SweepResult[T]:
        watching = watch_leftovers() if self.checks_leftovers else contextlib.nullcontext()
        with watching as self._leftovers, watching_tasks():
            if only is not None:
                await self._replay(Plan.parse(only))
            for order in range(self.orders + 1) if only is None else ():
                await self._explore(Plan((), order), self.faults)
        return self._result

    async def _explore(self, plan: Plan, faults: int, attempts: int = 1) -> bool:
        """Make the trial of this plan, and those that add up to `faults` more to it. False if it missed a target."""
        for _ in range(attempts):
            findings = await self._try(plan)
            if sum(course.hit for course in findings.courses) == len(plan.targets):
                break
        else:
            return False
        assert findings.trial is not None
        self._result.append(findings.trial)
        points = findings.courses[-1].worth_trying(is_first=not plan.targets) if faults else []
        self._result.found += len(points)
        sites = set[object]([None])
        for point in thinned(points, self.repeats):
            further = Plan((*plan.targets, point.name), plan.order)
            if await self._explore(further, faults - 1, 1 if point.site in sites else _ATTEMPTS_AT_A_LINE):
                self._result.tried += 1
            else:
                self._result.unreached.append(str(further))
            sites.add(point.site)
        return True

    async def _replay(self, plan: Plan) -> None:
        if not await self._explore(plan, 0, _ATTEMPTS_AT_A_LINE):
            points = thinned((await self._try(Plan((), plan.order))).courses[0].points, self.repeats)
            names = [point.name for point in points]
            raise ValueError("\n".join([f"it never came to {str(plan)!r}. Its points are:", *names]))
        self._result.found = self._result.tried = int(bool(plan.targets))

    async def _try(self, plan: Plan) -> Findings[T]:
        earlier, is_warm, self._is_warm = asyncio_tasks(), self._is_warm, True
        findings = await self._set_up_and_run(plan)
        # What would end by itself in a moment is looked for first.
        tasks = _forgotten_tasks(findings)
        left = [] if self._leftovers is None else await self._leftovers.find()
        if tasks := tasks or await tasks_left(findings.tasks, earlier):
            findings.broken.append(f"{CANCEL}: tasks were left running: {', '.join(tasks)}")
        if left and self._leftovers is not None and not is_warm and not findings.has_failed:
            # A log file or a shared pool is opened on first use and then kept. A leak happens again.
            self._leftovers.accept()
            return await self._try(plan)
        findings.broken += left
        if findings.has_failed:
            raise AssertionError("\n".join(self._report(plan, findings))) from findings.error
        return findings

    async def _set_up_and_run(self, plan: Plan) -> Findings[T]:
        findings, doing = None, "check= did not return"
        try:
            with anyio.CancelScope() as scope:
                async with contextlib.AsyncExitStack() as stack:
                    given = await set_up(self.setup, stack)
                    findings = await self.subject.run(plan, given)
                    # To take a lock that was left held, or to close a pool that lost a connection, can hang.
                    scope.deadline = anyio.current_time() + self.timeout
                    await self._check(findings)
                    doing = "the set-up did not close"
        except Exception as error:
            if findings is None:
                raise
            findings.error = findings.error or error
        assert findings is not None
        if scope.cancelled_caught:
            findings.broken.append(f"{doing} in {self.timeout:g} s (timeout=)")
        return findings

    async def _check(self, findings: Findings[T]) -> None:
        if self.check is None or findings.has_failed:
            return
        try:
            if await result_of(self.check(*findings.checked)) is False:
                findings.broken.append("check= gave False")
        except Exception as error:
            findings.error = error

    def _report(self, plan: Plan, findings: Findings[T]) -> Iterator[str]:
        yield f"{self.name} failed: {plan.name(findings.courses)}"
        yield from findings.broken
        if findings.error is not None:
            yield f"{type(findings.error).__name__}: {findings.error}"
        for course in findings.courses:
            yield from _awaits(course)
        yield f"To replay it, pass only={str(plan)!r}"
        yield from findings.details


def _awaits(course: Course) -> Iterator[str]:
    """Where the fault fell, and the first few other lines at which that raised a cancel."""
    if not course.hit:
        return
    point = course.points[-1]
    if line := own_line(point.stack):
        yield "Cancelled as it woke from:" if point.name.startswith("waking") else "Cancelled at:"
        yield shown(point.stack)
    others = {own_line(stack): stack for stack in course.cancelled_at if own_line(stack) not in (line, None)}
    for stack in list(others.values())[:3]:
        yield "The cancel was raised at:"
        yield shown(stack)


def _forgotten_tasks(findings: Findings[Any]) -> list[str]:
    """The asyncio tasks that the user's code started, and neither waited for nor cancelled."""
    tasks = (task for course in findings.courses for task in course.own_tasks)
    return sorted(task.get_coro().__qualname__ for task in tasks if not task.done() and not task.cancelling())
