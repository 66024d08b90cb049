"""Cancelling a run from any process, with no lease and none of the agent's code."""

from __future__ import annotations

import contextlib
import operator

import trio

from ..._core.data.errors import DamagedLog, NotFound
from ..._core.data.events import CancelRequested
from ..._core.data.log_names import session_log
from ..._core.decide.calls import Orphaned
from ..._core.decide.ending import Stop
from ..._core.fold.stages import DELEGATED, RUNNING
from ..._core.fold.state import State
from ..store.store import Fenced, Store
from .stopping_trees import with_each_fence
from .supervisor import Supervisor

# How long a run's worker has to end it before the canceller checks again that there is one.
_PATIENCE = 0.5


has_ended = operator.attrgetter("end")


async def record(
    store: Store, supervisor: Supervisor, run_id: str, identity: int, request: CancelRequested
) -> None:
    """Once this returns the cancel holds, whether or not anyone waits for the run's end."""
    await with_each_fence(
        store,
        Stop(request),
        supervisor.trees.is_unattended,
        lambda change, stop: stop.from_outside(change, run_id, identity),
    )


async def see_to_its_end(store: Store, supervisor: Supervisor, run_id: str, identity: int) -> State:
    """Wait for a stopped run to end, and the background calls that were stopped with it. Its state may be brief."""
    state = await _see_one_to_its_end(store, supervisor, run_id, identity)
    for call in await store.load(state.stopped_with_it(), whole=False, or_damage=True):
        if isinstance(call, State) and call.end is None:
            with contextlib.suppress(NotFound, DamagedLog):
                await _see_one_to_its_end(store, supervisor, call.run_id, call.identity)
    return state


async def _see_one_to_its_end(store: Store, supervisor: Supervisor, run_id: str, identity: int) -> State:
    """Those in its tree that have lost their worker are ended from here."""

    def is_looked_after(state: State) -> bool:
        # An actor of this runtime needs no watching: it ends the run or exits.
        return run_id in supervisor.actors and not state.calls.having(DELEGATED)

    while True:
        state = await store.until(
            run_id, identity, lambda one: one.end or not is_looked_after(one), whole=False
        )
        if has_ended(state):
            return state
        with trio.move_on_after(_PATIENCE):
            return await store.until(run_id, identity, has_ended, whole=False)
        if run_id not in supervisor.orders:
            await supervisor.trees.walk(
                run_id, state.stop, lambda one: one.run_id not in supervisor.actors, is_ordered=False
            )


async def surface_doubts(store: Store, supervisor: Supervisor, session_id: str) -> str | None:
    """Record the doubt of each write that a dead worker left running, before a new prompt can replace its run.

    Gives the session's run at work if it, or a run below it, has a call in doubt.
    """
    session, own = await store.load([session_log(session_id), session_id], whole=False, or_damage=True)
    for run_id in session.active[:1] if getattr(session, "runs", None) else [session_id] if own else []:
        tree = await live_tree(store, run_id)
        orphans = [one for one in tree if one.run_id not in supervisor.actors and one.calls.having(RUNNING)]
        for state in orphans:
            with contextlib.suppress(Fenced):
                await store.decide(state.run_id, Orphaned())
        tree = await live_tree(store, run_id) if orphans else tree
        if any(wait.in_doubt for state in tree for wait in state.open_waits()):
            return str(run_id)
    return None


async def live_tree(store: Store, run_id: str) -> list[State]:
    """A run and its descendants that have not ended, from the top, but for any that is damaged. They may be brief."""
    tree, generation = [], [run_id]
    while generation:
        found = [
            one for one in await store.load(generation, whole=False, or_damage=True) if isinstance(one, State)
        ]
        tree += found
        generation = [child for state in found for child in state.live_children()]
    return tree
