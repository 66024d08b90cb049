"""Seeing an order to stop a tree through: each run gets the stop in its own log, and then the order is deleted.

The runtime that stores an order does this. The order is also due at once in the journal's index, so any other
runtime that is open, or the next to open, does it too. All of it may be done twice, and by several at once.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
from collections import deque
from collections.abc import Callable, Container
from typing import TypeVar

from ..._core.data.events import StopRequested
from ..._core.data.lifecycle import LIVE
from ..._core.data.log_names import session_log, stop_log
from ..._core.decide.change import Change
from ..._core.decide.ending import RUNS_AT_ONCE, Stop
from ..._core.decide.orders import UNREADABLE, from_above, order_stop
from ..._core.decide.trees import do_without, stop_some
from ..._core.fold.state import State
from ..._core.fold.stop_log import StopLog
from ..._core.format.rows import Filter
from ..store.deleting import indexed, write_off
from ..store.store import Fenced, Store

logger = logging.getLogger("actors")
T = TypeVar("T")


async def with_each_fence(
    store: Store, stop: Stop, unattended: Callable[[State], bool], decide: Callable[[Change, Stop], T]
) -> T:
    """Decide a stop that also ends the runs which no worker holds, or only a dead one. Failing that, only stop them."""

    def deciding(stop: Stop) -> Callable[[Change], T]:
        return lambda change: decide(change, stop)

    for orphaned in (False, True):
        with contextlib.suppress(Fenced):
            return await store.transact(deciding(Stop(stop.request, unattended, None, orphaned)))
    return await store.transact(deciding(stop))


class TreeStopper:
    """`awake` holds the runs that have an actor here, and `set_aside` those that an actor could not read."""

    def __init__(self, store: Store, awake: Container[str], set_aside: Container[str]) -> None:
        self._store = store
        self._awake = awake
        self._set_aside = set_aside

    def is_unattended(self, state: State) -> bool:
        # A provider's turn is best closed by a worker that has the agent, so one is given the chance.
        return state.run_id not in self._awake and not state.turn_open

    async def carry_out(self, run_id: str) -> None:
        store = self._store
        while (log := (await store.load([stop_log(run_id)]))[0]) is not None:
            rows = await store.connection.runs(Filter(run_ids=[run_id]), 0, 1)
            if not rows or log.order.target in (None, rows[0][1].identity):
                await self.walk(run_id, log.order, self.is_unattended, is_ordered=True)
            await store.transact(functools.partial(_withdraw, run_id, log))

    async def walk(
        self,
        run_id: str,
        stop: StopRequested | None,
        unattended: Callable[[State], bool],
        *,
        is_ordered: bool,
    ) -> None:
        """Go through a tree from the top, a few runs at a time. `stop` is the top run's."""
        store, runs = self._store, deque([run_id])
        while runs:
            group = list(itertools.islice(runs, RUNS_AT_ONCE))
            done, children, unreadable = await with_each_fence(
                store,
                Stop(from_above(stop)),
                unattended,
                lambda change, below: stop_some(change, group, below),  # noqa: B023
            )
            for each in [runs.popleft() for _ in range(done)]:
                if is_ordered and (each in unreadable or each in self._set_aside):
                    children += await self._do_without(each)
            runs += dict.fromkeys(children)
            await store.pace.pause()

    async def _do_without(self, run_id: str) -> list[str]:
        """Gives the run's children, which only the index still knows."""
        store = self._store
        own = [run for _, run in await store.connection.runs(Filter(run_ids=[run_id]), 0, 1)]
        [state] = await store.load([run_id], or_damage=True)
        if own and isinstance(state, State) and not await store.is_cut_short(run_id):
            return []
        if own and own[0].status in LIVE:
            logger.error("run %s is damaged, and is given up as failed", run_id)
            await write_off(store, own[0])
        await store.transact(lambda change: do_without(change, run_id, own[0].session_id if own else None))
        below = await indexed(store, Filter(tree=run_id, statuses=LIVE)) if own else []
        return [run.run_id for run in below if run.parent_id == run_id]

    async def free_relatives(self, run_id: str) -> None:
        """Order a run that was set aside to stop, if another waits for it."""
        store = self._store
        for _, run in await store.connection.runs(Filter(run_ids=[run_id]), 0, 1):
            [session] = await store.load([session_log(run.session_id)], or_damage=True)
            if run.parent_id is not None or len(getattr(session, "active", ())) > 1:
                await store.transact(lambda change: order_stop(change, run_id, UNREADABLE))


def _withdraw(run_id: str, carried_out: StopLog, change: Change) -> None:
    log = change.stop_log(run_id)
    if (log.state.identity, log.state.next_seq) == (carried_out.identity, carried_out.next_seq):
        log.delete()
