"""The runs of a load test, under Trio: starting them, deciding their waits and cancelling some.

The seed chooses which runs are cancelled, and how far through each. How far is a share of the mean length of the runs
so far. Until one has come to its end that length is unknown, so the first moments are spread over every scale from a
millisecond to some seconds. A run may still get to its answer before its moment. It is then cancelled as that answer
arrives, before it is stored, so that the share which is cancelled is the one that was asked for.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
import random
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import attrs
import trio

from ..._core.data import events as ev
from ..._core.data.errors import ActorsError
from ..._core.data.limits import Limits
from ..._core.data.messages import Prompt, ToolCall
from ..._core.fold.view import RunState
from ..._define.agent import Agent
from ..._define.host import Host, Observer
from ..._define.journal import Journal
from ..._define.model import Model, Reply
from ..._define.remote import RemoteLoop, RemoteStep
from ..._runtime.api.opening import open_runtime
from ..._runtime.api.runtime import Runtime
from .._deciding import Decide, give_up, offer
from .holding import Holder, Meter

T = TypeVar("T")

# The seconds between which a run is cancelled while the length of a run is unknown.
_EARLIEST, _LATEST = 0.001, 5.0


@attrs.frozen(kw_only=True)
class Plan:
    """What the user asked for."""

    prompt: Prompt
    runs: int
    at_once: int
    cancel: float
    seed: int
    decide: Decide
    limits: Limits
    timeout: float
    progress: Callable[[int, int], object] | None


@attrs.define
class TimedRun:
    """One run. Its times are by Trio's clock."""

    id: str
    #: How far through it is to be cancelled, from 0 to 1, or None if it is to be left alone.
    moment: float | None
    began: float
    ended: float = 0
    #: When it was cancelled, at its moment or for taking too long.
    cancelled_at: float = math.inf
    has_timed_out: bool = False


class _Work(NamedTuple):
    run_id: str
    holder: Holder


#: The tool call or model call that the current task of the runtime is making.
_WORK: contextvars.ContextVar[_Work | None] = contextvars.ContextVar("actors.testing.work", default=None)


class Traffic(Host, Observer):
    """It is its runtime's observer, to hear of starts and waits, and its host, to stand around the user's code."""

    def __init__(self, plan: Plan, host: Host, meter: Meter) -> None:
        self.ended: list[TimedRun] = []
        #: The id of every run that was started, a sub-agent's too.
        self.run_ids: list[str] = []
        #: How many background calls, and runs that those started, were cancelled for taking too long.
        self.overdue = 0
        self._plan = plan
        self._host = host
        self._meter = meter
        self._going: dict[str, tuple[TimedRun, trio.CancelScope]] = {}
        self._length_sum, self._length_count = 0.0, 0
        self._live: set[str] = set()
        self._none_live = trio.Event()
        self._offer: Callable[[Any], None] | None = None
        self._error: Exception | None = None

    def runtime(
        self, journal: Journal, agent: Agent[Any], deps: object
    ) -> contextlib.AbstractAsyncContextManager[Runtime]:
        """It claims only its own runs, so those that the journal already holds are left as they are."""
        return open_runtime(
            journal,
            agents=[agent],
            deps=deps,
            claim="own",
            limits=self._plan.limits,
            observer=self,
            host=self,
        )

    async def drive(self, runtime: Runtime, agent: Agent[Any]) -> None:
        """Return when all runs have ended. If this is cancelled or raises, those under way are cancelled."""
        plan, chance, prefix = self._plan, random.Random(self._plan.seed), f"load-{secrets.token_hex(4)}"
        chosen = chance.sample(range(plan.runs), round(plan.cancel * plan.runs))
        moments = {number: chance.random() for number in chosen}
        to_start = ((f"{prefix}-{number}", moments.get(number)) for number in range(plan.runs))

        async def one_after_another() -> None:
            for run_id, moment in to_start:
                await self._run(runtime, agent, TimedRun(run_id, moment, trio.current_time()))

        async def until_an_error(function: Callable[..., Awaitable[None]], *args: object) -> None:
            """The first error stops everything, and then comes out as itself and not in a group."""
            try:
                await function(*args)
            except Exception as error:
                self._error = self._error or error
                deciding.cancel_scope.cancel()

        async with trio.open_nursery() as deciding:
            self._offer = lambda record: deciding.start_soon(
                until_an_error, offer, self._host, runtime, record, plan.decide, give_up
            )
            try:
                async with trio.open_nursery() as running:
                    for _ in range(plan.at_once):
                        running.start_soon(until_an_error, one_after_another)
                await self._wait_for_the_rest()
            finally:
                self._offer = None
                deciding.cancel_scope.cancel()
                await self._cancel_the_rest(runtime)
        if self._error is not None:
            raise self._error

    async def _wait_for_the_rest(self) -> None:
        """Background calls outlive the runs that made them, and their outcomes start further runs."""
        with trio.move_on_after(self._plan.timeout):
            while self._live:
                self._none_live = trio.Event()
                await self._none_live.wait()

    async def _cancel_the_rest(self, runtime: Runtime) -> None:
        limits, self.overdue = self._plan.limits, len(self._live)
        with trio.move_on_after(limits.cancel_grace + limits.journal_timeout, shield=True):
            while self._live:
                # If the journal has failed, that error is already on its way out.
                with contextlib.suppress(ActorsError):
                    await (await runtime.get(self._live.pop())).cancel("the load test is over")

    async def _run(self, runtime: Runtime, agent: Agent[Any], run: TimedRun) -> None:
        with trio.CancelScope() as scope:
            self._going[run.id] = run, scope
            try:
                state = await runtime.run(agent, self._plan.prompt, run_id=run.id)
            finally:
                del self._going[run.id]
        run.ended = trio.current_time()
        if scope.cancelled_caught:
            run.cancelled_at, run.has_timed_out = (
                scope.deadline,
                scope.deadline >= run.began + self._plan.timeout,
            )
        elif state.status == "completed":
            self._note_length(run)
        self.ended.append(run)
        if self._plan.progress is not None:
            self._plan.progress(len(self.ended), self._plan.runs)

    def _note_length(self, run: TimedRun) -> None:
        self._length_sum += trio.current_time() - run.began
        self._length_count += 1

    def _time_allowed(self, run: TimedRun) -> float:
        if run.moment is None:
            return self._plan.timeout
        if self._length_count:
            return run.moment * self._length_sum / self._length_count
        return min(float(_EARLIEST * (_LATEST / _EARLIEST) ** run.moment), run.moment * self._plan.timeout)

    def committed(self, state: RunState[Any], events: Sequence[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.RunStarted):
                self.run_ids.append(state.run_id)
                self._live.add(state.run_id)
                # Only now is there a run to cancel.
                if state.run_id in self._going:
                    run, scope = self._going[state.run_id]
                    scope.deadline = max(run.began + self._time_allowed(run), trio.current_time())
            elif isinstance(event, ev.RunEnded):
                self._live.discard(state.run_id)
                if not self._live:
                    self._none_live.set()
            elif (
                isinstance(event, ev.WaitOpened | ev.RecordAmended | ev.VoteCast) and self._offer is not None
            ):
                for record in state.pending:
                    # To offer a timer is to amend it, so an amended one is not offered again.
                    if record.id == event.record_id and (record.kind != "timer" or record.revision == 1):
                        self._offer(record)

    @contextlib.contextmanager
    def working(self, state: RunState[Any], work: ToolCall | Model | RemoteLoop) -> Iterator[None]:
        holder = Holder("tool" if isinstance(work, ToolCall) else "model", work.name)
        token = _WORK.set(_Work(state.run_id, holder))
        try:
            yield
        finally:
            _WORK.reset(token)

    async def call(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        work = _WORK.get()
        holder = (
            work.holder if work else Holder("function", getattr(function, "__qualname__", repr(function)))
        )
        value: T = await self._host.call(self._meter.charged, holder, function, *args)
        if work is not None and work.run_id in self._going and _is_answer(value):
            await self._cancel_if_chosen(*self._going[work.run_id])
        return value

    async def call_back(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        return await self._host.call_back(function, *args)

    async def _cancel_if_chosen(self, run: TimedRun, scope: trio.CancelScope) -> None:
        if run.moment is not None:
            self._note_length(run)
            scope.deadline = min(scope.deadline, trio.current_time())
            await trio.sleep_forever()


def _is_answer(value: object) -> bool:
    if isinstance(value, RemoteStep):
        return value.status == "completed"
    return isinstance(value, Reply) and not any(isinstance(part, ToolCall) for part in value.content)
