"""Choosing a sweep's trials, setting each up and judging it. This runs on the user's loop: Trio or asyncio."""

from __future__ import annotations

import contextlib
import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import trio

from ..._core.data.events import Event
from ..._core.data.promises import CANCEL
from ..._core.fold.view import RunState
from ..._define.agent import Agent
from ..._define.host import Host
from .._journals import JournalFactory, fresh_journal
from .._promises import listing
from .._waiting import pause
from .checkpoints import has_ended
from .trial import RUN_ID, Proceedings, Scenario

_UNDISTURBED = "undisturbed"
_THEN = ", then "
# There is no run to cancel yet.
_TOO_EARLY = "before committing run_started"


@attrs.frozen(kw_only=True, eq=False)
class Trial:
    """One run of a sweep, once it has ended and its runtime is closed.

    Attributes:
        point: Where it was cancelled or killed, as `only=` takes it, or `undisturbed`.
        state: The run's last state.
        histories: The events of the run and of its sub-agents' runs, by run id.
        entered: How often each tool's body was entered, by the tool's name.
        agent: The agent.
        deps: What `setup` gave.
    """

    point: str
    state: RunState[Any]
    histories: Mapping[str, Sequence[Event]] = attrs.field(repr=False)
    entered: Counter[str]
    agent: Agent[Any] = attrs.field(repr=False)
    deps: Any = attrs.field(repr=False)

    @property
    def history(self) -> Sequence[Event]:
        """The run's own events."""
        return self.histories[self.state.run_id]


@attrs.frozen(kw_only=True)
class Sweep:
    scenario: Scenario
    agent: Agent[Any] | Callable[..., Agent[Any]]
    setup: Callable[[], object] | None
    check: Callable[[Trial], object] | None
    journal: JournalFactory

    async def explore(self, blows: int, plan: tuple[str, ...] = ()) -> list[Trial]:
        """The trial of this plan, and those that add up to `blows` more to it."""
        trial, done = await self._try(plan)
        if not all(life.hit for life in done.lives[: len(plan)]) or len(done.lives) < len(plan):
            return []
        last, trials = done.lives[-1], [trial]
        for point in last.points[: last.recovery if plan else None] if blows else ():
            if point != _TOO_EARLY or self.scenario.blow == "crash":
                trials += await self.explore(blows - 1, (*plan, point))
        return trials

    async def replay(self, only: str) -> list[Trial]:
        if trials := await self.explore(0, () if only == _UNDISTURBED else tuple(only.split(_THEN))):
            return trials
        _, done = await self._try(())
        raise ValueError(
            "\n".join([f"the run never came to {only!r}. Its points are:", *done.lives[0].points])
        )

    async def _try(self, plan: tuple[str, ...]) -> tuple[Trial, Proceedings]:
        point, earlier, trial = _THEN.join(plan) or _UNDISTURBED, _asyncio_tasks(), None
        async with contextlib.AsyncExitStack() as stack:
            given = () if self.setup is None else (await _set_up(self.setup, stack),)
            agent = self.agent if isinstance(self.agent, Agent) else await _result(self.agent(*given))
            if not isinstance(agent, Agent):
                raise TypeError(f"the function that makes the agent gave {agent!r:.80}")
            journal = await fresh_journal(self.journal)
            done = Proceedings(self.scenario, plan, agent, given[0] if given else None, journal)
            await _under_trio(done)
            if not done.broken and done.error is None:
                trial = await self._checked(point, done)
        if left := await _tasks_left(done, earlier):
            done.broken.append(f"{CANCEL}: tasks were left running: {', '.join(left)}")
        if trial is None or done.broken or done.error is not None:
            raise AssertionError(self._report(point, done)) from done.error
        return trial, done

    async def _checked(self, point: str, done: Proceedings) -> Trial:
        assert done.state is not None
        trial = Trial(
            point=point,
            state=done.state,
            histories=done.histories,
            entered=done.witness.entered,
            agent=done.agent,
            deps=done.deps,
        )
        try:
            if self.check is not None and await _result(self.check(trial)) is False:
                done.broken.append("check= gave False")
        except Exception as error:
            done.error = error
        return trial

    def _report(self, point: str, done: Proceedings) -> str:
        lines = [f"{self.scenario.blow}_sweep failed: {point}", *done.broken]
        if done.error is not None:
            lines.append(f"{type(done.error).__name__}: {done.error}")
        lines.append(f"To replay it, pass only={point!r}")
        for run_id, history in done.histories.items():
            lines += ["", "The run:" if run_id == RUN_ID else f"The run {run_id}:", listing(history)]
        return "\n".join(lines)


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def _set_up(setup: Callable[[], object], stack: contextlib.AsyncExitStack) -> object:
    made = await _result(setup())
    if isinstance(made, contextlib.AbstractAsyncContextManager):
        return await stack.enter_async_context(made)
    return stack.enter_context(made) if isinstance(made, contextlib.AbstractContextManager) else made


async def _under_trio(done: Proceedings) -> None:
    if trio.lowlevel.in_trio_task():
        await done.run(Host())
    else:
        from ...aio import run_trio

        await run_trio(done.run)


def _asyncio_tasks() -> set[Any]:
    if trio.lowlevel.in_trio_task():
        return set()
    import asyncio

    return asyncio.all_tasks()


async def _tasks_left(done: Proceedings, earlier: set[Any]) -> list[str]:
    """Tasks that are on their way out get a moment."""
    for _ in range(50):
        left = [task.name for task in done.witness.tasks if not has_ended(task)]
        left += [task.get_coro().__qualname__ for task in _asyncio_tasks() - earlier]
        if not left:
            break
        await pause(0.01)
    return sorted(left)
