"""A function as the subject of a sweep, with no agent and no runtime."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import anyio
import attrs
import trio

from ..._define.context import ToolContext
from ..._define.tool import Tool
from .._context import tool_context
from .bodies import Raises, crash_in, run_body
from .checkpoints import Body
from .points import Course
from .results import FunctionTrial
from .sweeping import Findings, Plan
from .worker import watching_spawns

# Under Trio a function may be called in a scope that is already cancelled, and runs until its first checkpoint.
_AT_THE_START = "before it starts"


@attrs.frozen(kw_only=True)
class FunctionSubject:
    function: Callable[..., Any]
    raises: Raises
    timeout: float

    async def run(self, plan: Plan, given: tuple[object, ...]) -> Findings[FunctionTrial]:
        course = Course(plan.targets[0] if plan.targets else None, self.timeout)
        findings, body = Findings[FunctionTrial]([course], checked=given), Body(course, "")
        awaitable = self.function(*self._arguments(given))
        if not inspect.isawaitable(awaitable):
            raise TypeError(f"cancel_points needs an async function, and this one gave {awaitable!r:.80}")
        is_trio, cancelled, value = trio.lowlevel.in_trio_task(), False, None
        body.is_struck = is_trio and course.target == _AT_THE_START and course.passes(_AT_THE_START)
        with anyio.move_on_after(self.timeout) as scope, watching_spawns(course, findings.tasks):
            try:
                finished = await run_body(body, awaitable)
                cancelled, value = finished is None, finished and finished.value
            except Exception as error:
                findings.error = crash_in(error, self.raises)
        if scope.cancel_called:
            findings.broken.append(
                f"it did not {'stop' if course.hit else 'end'} in {self.timeout:g} s (timeout=)"
            )
        elif findings.error is not None:
            findings.broken.append("it raised. If that is expected, pass raises=")
        elif not course.points:
            findings.broken.append("it never gave way to the event loop, so there is nowhere to cancel it")
        if is_trio:
            # It comes last, since a failure at a line says more.
            course.passes(_AT_THE_START)
        deps = given[0] if given else None
        findings.trial = FunctionTrial(point=plan.name([course]), cancelled=cancelled, value=value, deps=deps)
        return findings

    def _arguments(self, given: tuple[object, ...]) -> tuple[object, ...]:
        """A tool that takes a context gets one, with what `setup` gave as its `deps`."""
        function, deps = self.function, given[0] if given else None
        if isinstance(function, functools.partial) and not function.args:
            function = function.func
        if isinstance(function, Tool) and function.takes_context and not isinstance(deps, ToolContext):
            return (tool_context(deps=deps),)
        return given
