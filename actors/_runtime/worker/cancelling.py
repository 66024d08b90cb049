"""Cancelling a run from any process, with no lease and none of the agent's code."""

from __future__ import annotations

import contextlib
import operator

import trio

from ..._core.data.events import CancelRequested
from ..._core.data.log_names import session_log
from ..._core.decide.calls import Orphaned
from ..._core.decide.ending import Stop
from ..._core.fold.stages import RUNNING
from ..._core.fold.state import State
from ..store.store import Fenced, Store
from .supervisor import Supervisor

# How long a run's worker has to end it before the canceller checks again that there is one.
_PATIENCE = 0.5


has_ended = operator.attrgetter("end")


async def cancel(
    store: Store, supervisor: Supervisor, run_id: str, identity: int, reason: str | None
) -> State:
    """Return once the run has ended. If this is cancelled after the request is stored, a worker ends the run."""
    request = CancelRequested(reason=reason)

    def unattended(state: State) -> bool:
        # A provider's turn is best closed by a worker that has the agent, so one is given the chance.
        return state.run_id not in supervisor.actors and not state.turn_open

    for stop in (Stop(request, unattended), Stop(request, unattended, orphaned=True), Stop(request)):
        with contextlib.suppress(Fenced):
            await store.decide(run_id, stop, identity)
            break
    while True:
        # An actor of this runtime needs no watching: it ends the run or exits.
        state = await store.until(
            run_id, identity, lambda state: has_ended(state) or not _is_here(supervisor, state)
        )
        if has_ended(state):
            return state
        with trio.move_on_after(_PATIENCE):
            return await store.until(run_id, identity, has_ended)
        for each in await live_tree(store, run_id, identity):
            if each.run_id not in supervisor.actors:
                with contextlib.suppress(Fenced):
                    await store.decide(
                        each.run_id,
                        Stop(request, lambda state: state.run_id == each.run_id, orphaned=True),  # noqa: B023
                        each.identity,
                    )


async def surface_doubts(store: Store, supervisor: Supervisor, session_id: str) -> None:
    """Record the doubt of each write that a dead worker left running, before a new prompt can replace its run."""
    session, own = await store.load([session_log(session_id), session_id])
    first = session.active[:1] if session is not None and session.runs else [session_id] if own else []
    for state in [each for run_id in first for each in await live_tree(store, run_id)]:
        if state.run_id not in supervisor.actors and state.at_stage(RUNNING):
            with contextlib.suppress(Fenced):
                await store.decide(state.run_id, Orphaned())


def _is_here(supervisor: Supervisor, state: State) -> bool:
    return state.run_id in supervisor.actors and not state.children


async def live_tree(store: Store, run_id: str, identity: int | None = None) -> list[State]:
    """A run's descendants that have not ended, children first, and then the run."""
    state = await store.state(run_id, identity)
    return [*[each for child in state.live_children() for each in await live_tree(store, child)], state]
