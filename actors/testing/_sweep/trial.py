"""One trial, under Trio: a run from its start to its end, through as many workers as it takes."""

from __future__ import annotations

import contextlib
import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import trio

from ..._core.data import events as ev
from ..._core.data.errors import NotFound
from ..._core.data.limits import Limits
from ..._core.data.messages import Prompt
from ..._core.data.promises import CANCEL, SLEEP
from ..._core.fold.view import RunState
from ..._core.format.rows import Filter
from ..._define.agent import Agent
from ..._define.host import Host
from ..._define.journal import Journal
from ..._runtime.api.handle import Run
from ..._runtime.api.opening import open_runtime
from ..._runtime.api.runtime import Runtime
from ..._runtime.run.actor import RunActor
from .._deciding import Decide, offer
from .._tasks import has_ended
from .._waiting import idle
from .commits import WatchedJournal
from .effects import Wiring
from .life import Blow, Life, from_the_living, watching_spawns
from .orders import Order
from .witness import Witness

RUN_ID = "sweep"


@attrs.frozen(kw_only=True)
class Scenario:
    """What all of a sweep's trials have in common."""

    blow: Blow
    prompt: Prompt
    start_options: dict[str, Any]
    decide: Decide
    in_doubt: Decide
    limits: Limits
    timeout: float


@attrs.define
class Proceedings:
    """One trial as it goes. `plan` has a target for each worker but the last."""

    scenario: Scenario
    plan: Sequence[str]
    #: The number of the seeded order, or 0 for none.
    order: int
    agent: Agent[Any]
    deps: object
    journal: Journal
    witness: Witness = attrs.Factory(Witness)
    lives: list[Life] = attrs.Factory(list)
    state: RunState[Any] | None = None
    histories: dict[str, list[ev.Event]] = attrs.Factory(dict)
    broken: list[str] = attrs.Factory(list)
    error: Exception | None = None
    #: What it means if the time runs out now.
    _if_late: str = "the run did not end"

    async def run(self, host: Host) -> None:
        with trio.move_on_after(self.scenario.timeout) as scope:
            for target in [*self.plan, None]:
                order, blow = Order(self.order) if self.order else None, self.scenario.blow
                life = Life(target, self.scenario.timeout, order, blow=blow, witness=self.witness, host=host)
                self.lives.append(life)
                await self._live(life)
                await self._until(lambda: not self.witness.running, f"{CANCEL}: a tool's body did not stop")
                if not life.dead:
                    break
        await self._read_histories()
        if scope.cancelled_caught:
            self.broken.append(f"{self._if_late} in {self.scenario.timeout:g} s (timeout=)")
        elif self.error is None:
            self.broken += self.witness.broken(self.histories)

    async def _live(self, life: Life) -> None:
        agent, journal = Wiring(life).agent(self.agent), WatchedJournal(self.journal, life)
        logging.getLogger("actors").addFilter(from_the_living)
        with watching_spawns(life, self.witness.tasks), life.scope:
            async with (
                open_runtime(
                    journal, agents=[agent], deps=self.deps, limits=self.scenario.limits, host=life.host
                ) as runtime,
                trio.open_nursery() as nursery,
            ):
                nursery.start_soon(self._cancel_when_struck, life, runtime)
                try:
                    self.state = await self._see_through(life, runtime, await self._find(runtime, agent))
                except Exception as error:
                    self.error = None if life.dead else error
                    life.scope.cancel()
                if not life.struck.is_set():
                    nursery.cancel_scope.cancel()

    async def _find(self, runtime: Runtime, agent: Agent[Any]) -> Run[Any]:
        try:
            run = await runtime.get(RUN_ID)
        except NotFound:
            return await runtime.start(
                agent, self.scenario.prompt, run_id=RUN_ID, **self.scenario.start_options
            )
        if len(self.lives) == 1:
            raise ValueError("journal= must give a new, empty journal each time that it is called")
        return run

    async def _see_through(self, life: Life, runtime: Runtime, run: Run[Any]) -> RunState[Any]:
        """Waits are decided one at a time, each once nothing else can happen, so that trials are alike."""
        offered, feed = set[tuple[str, int]](), runtime.events()
        while not (state := await run.settle()).status.is_terminal:
            if not self.scenario.limits.sleep_after:
                await self._until(self._is_asleep, f"{SLEEP}: the waiting run did not let go of its task")
            waiting = await runtime.pending(run_id=RUN_ID, limit=self.scenario.limits.page)
            if not (fresh := [one for one in waiting if (one.id, one.revision) not in offered]):
                await anext(feed)
            else:
                record = fresh[0] if life.order is None else life.order.pick(fresh)
                offered.add((record.id, record.revision))
                await offer(life.host, runtime, record, self.scenario.decide, self.scenario.in_doubt)
        return state

    def _is_asleep(self) -> bool:
        """A question that a tool asks from inside its body is the one wait that keeps its task."""
        tasks = (task for task in self.witness.tasks if not has_ended(task))
        return bool(self.witness.running) or not any(_is_run_actor(task) for task in tasks)

    async def _until(self, holds: Callable[[], bool], if_late: str) -> None:
        usual, self._if_late, cushion = self._if_late, if_late, 0.0
        while not holds():
            await idle(cushion)
            cushion = 0.002
        self._if_late = usual

    async def _cancel_when_struck(self, life: Life, runtime: Runtime) -> None:
        try:
            await life.struck.wait()
            if life.dead:
                return
            async with contextlib.AsyncExitStack() as stack:
                if life.in_commit:
                    # The worker's writer is held at the point, so this cancel comes from another process.
                    runtime = await stack.enter_async_context(open_runtime(self.journal, claim="none"))
                await _cancel(await runtime.get(RUN_ID), life.landed)
        finally:
            life.landed.set()

    async def _read_histories(self) -> None:
        limits = self.scenario.limits
        async with self.journal.connect(lease=limits.lease) as connection:
            runs = await connection.runs(Filter(tree=RUN_ID), 0, limits.page)
            found = await connection.read({row.run_id: 0 for _, row in runs})
        self.histories = {row.run_id: [one.event() for one in found[row.run_id]] for _, row in runs}


async def _cancel(run: Run[Any], stored: trio.Event) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run.cancel, "cancelled by the sweep")
        async for event in run.events():
            if isinstance(event, ev.StopRequested | ev.RunEnded):
                break
        stored.set()


def _is_run_actor(task: trio.lowlevel.Task) -> bool:
    return getattr(task.coro, "cr_code", None) is inspect.unwrap(RunActor.run).__code__
