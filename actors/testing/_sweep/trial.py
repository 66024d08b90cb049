"""One trial, under Trio: a run and all that follows from it, through as many workers as it takes.

Each worker opens a runtime on the trial's journal, drives the run and decides its waits until it reaches its target.
After a crash the next takes over. At the end the stored histories are held against what the `Witness` saw the tools do.
"""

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
from ..._core.data.lifecycle import Status
from ..._core.data.limits import Limits
from ..._core.data.log_names import session_log
from ..._core.data.messages import Prompt
from ..._core.data.promises import CANCEL, SLEEP
from ..._core.data.records import Record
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
from .orders import Order
from .outcomes import broken_outcomes
from .witness import Witness
from .worker import Fault, Worker, is_from_a_live_worker, watching_spawns

RUN_ID = "sweep"


@attrs.frozen(kw_only=True)
class Scenario:
    """What all of a sweep's trials have in common."""

    fault: Fault
    prompt: Prompt
    start_options: dict[str, Any]
    decide: Decide
    in_doubt: Decide
    limits: Limits
    timeout: float


@attrs.define
class RunningTrial:
    """One trial as it goes. `plan` has a target for each worker but the last."""

    scenario: Scenario
    plan: Sequence[str]
    #: The number of the seeded order, or 0 for none.
    order: int
    agent: Agent[Any]
    deps: object
    journal: Journal
    witness: Witness = attrs.Factory(Witness)
    workers: list[Worker] = attrs.Factory(list)
    state: RunState[Any] | None = None
    histories: dict[str, list[ev.Event]] = attrs.Factory(dict)
    broken: list[str] = attrs.Factory(list)
    error: Exception | None = None
    _session_log: list[ev.Event] = attrs.field(init=False, factory=list)
    #: What it means if the time runs out now.
    _if_late: str = "the run did not end"

    async def run(self, host: Host) -> None:
        with trio.move_on_after(self.scenario.timeout) as scope:
            for target in [*self.plan, None]:
                order, fault = Order(self.order) if self.order else None, self.scenario.fault
                worker = Worker(
                    target, self.scenario.timeout, order, fault=fault, witness=self.witness, host=host
                )
                self.workers.append(worker)
                await self._run_worker(worker)
                await self._until(lambda: not self.witness.running, f"{CANCEL}: a tool's body did not stop")
                if not worker.dead:
                    break
        await self._read_histories()
        if scope.cancelled_caught:
            self.broken.append(f"{self._if_late} in {self.scenario.timeout:g} s (timeout=)")
        elif self.error is None:
            self.broken += self.witness.broken(self.histories)
            self.broken += broken_outcomes(self.histories, self._session_log)

    async def _run_worker(self, worker: Worker) -> None:
        agent, journal = Wiring(worker).agent(self.agent), WatchedJournal(self.journal, worker)
        logging.getLogger("actors").addFilter(is_from_a_live_worker)
        with watching_spawns(worker, self.witness.tasks), worker.scope:
            async with (
                open_runtime(
                    journal, agents=[agent], deps=self.deps, limits=self.scenario.limits, host=worker.host
                ) as runtime,
                trio.open_nursery() as nursery,
            ):
                nursery.start_soon(self._cancel_when_struck, worker, runtime)
                try:
                    self.state = await self._see_through(worker, runtime, await self._find(runtime, agent))
                except Exception as error:
                    self.error = None if worker.dead else error
                    worker.scope.cancel()
                if not worker.struck.is_set():
                    nursery.cancel_scope.cancel()

    async def _find(self, runtime: Runtime, agent: Agent[Any]) -> Run[Any]:
        try:
            run = await runtime.get(RUN_ID)
        except NotFound:
            return await runtime.start(
                agent, self.scenario.prompt, run_id=RUN_ID, **self.scenario.start_options
            )
        if len(self.workers) == 1:
            raise ValueError("journal= must give a new, empty journal each time that it is called")
        return run

    async def _see_through(self, worker: Worker, runtime: Runtime, run: Run[Any]) -> RunState[Any]:
        """Waits are decided one at a time, each once nothing else can happen, so that trials are alike."""
        offered, feed = set[tuple[str, int, int]](), runtime.events()
        while await self._settle(runtime):
            if not self.scenario.limits.sleep_after:
                await self._until(self._is_asleep, f"{SLEEP}: the waiting run did not let go of its task")
            waiting = await runtime.pending(session=self._session, limit=self.scenario.limits.page)
            if not (fresh := [one for one in waiting if _version(one) not in offered]):
                await anext(feed)
            else:
                # Time passes last, and then to the earliest timer.
                fresh.sort(key=lambda one: (True, one.expires_at) if one.kind == "timer" else (False,))
                record = fresh[0] if worker.order is None else worker.order.pick(fresh)
                offered.add(_version(record))
                await offer(worker.host, runtime, record, self.scenario.decide, self.scenario.in_doubt)
        return await run.state()

    @property
    def _session(self) -> str:
        return self.scenario.start_options.get("session") or RUN_ID

    async def _unfinished(self, runtime: Runtime) -> list[str]:
        """The session's runs that have not ended: that of the conversation first, then those below any run."""
        statuses = [status for status in Status if not status.is_terminal]
        runs = await runtime.runs(session=self._session, status=statuses, limit=self.scenario.limits.page)
        return [run.run_id for run in sorted(runs, key=lambda run: run.parent_id is not None)]

    async def _settle(self, runtime: Runtime) -> bool:
        """Return once the session's runs have all ended, or with True once they can only wait."""
        settled: list[str] = []
        while (run_ids := await self._unfinished(runtime)) != settled:
            for run_id in (settled := run_ids):
                await (await runtime.get(run_id)).settle()
        return bool(settled)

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

    async def _cancel_when_struck(self, worker: Worker, runtime: Runtime) -> None:
        try:
            await worker.struck.wait()
            if worker.dead:
                return
            async with contextlib.AsyncExitStack() as stack:
                if worker.in_commit:
                    # The worker's writer is held at the point, so this cancel comes from another process.
                    runtime = await stack.enter_async_context(open_runtime(self.journal, claim="none"))
                for run_id in (await self._unfinished(runtime))[:1]:
                    await _cancel(await runtime.get(run_id), worker.landed)
        finally:
            worker.landed.set()

    async def _read_histories(self) -> None:
        limits, log = self.scenario.limits, session_log(self._session)
        async with self.journal.connect(lease=limits.lease) as connection:
            runs = await connection.runs(Filter(session_id=self._session), 0, limits.page)
            found = await connection.read({row.run_id: 0 for _, row in runs} | {log: 0})
        self._session_log = [one.event() for one in found.get(log, ())]
        self.histories = {row.run_id: [one.event() for one in found[row.run_id]] for _, row in runs}


def _version(record: Record) -> tuple[str, int, int]:
    """A wait is offered anew after an amendment or a vote, but for a timer, which the sweep amends."""
    return record.id, 0 if record.kind == "timer" else record.revision, len(record.metadata.get("votes", ()))


async def _cancel(run: Run[Any], stored: trio.Event) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run.cancel, "cancelled by the sweep")
        async for event in run.events():
            if isinstance(event, ev.StopRequested | ev.RunEnded):
                break
        stored.set()


def _is_run_actor(task: trio.lowlevel.Task) -> bool:
    return getattr(task.coro, "cr_code", None) is inspect.unwrap(RunActor.run).__code__
