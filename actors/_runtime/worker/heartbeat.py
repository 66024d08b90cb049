"""A runtime's two standing ties to the other processes: it hears of their commits, and shows that it lives."""

from __future__ import annotations

import logging

import trio

from ..._core.data.limits import Limits
from ..store.store import Store
from .supervisor import RETRY_AFTER, Supervisor

logger = logging.getLogger("actors")


@trio.lowlevel.enable_ki_protection
async def watch(store: Store, supervisor: Supervisor) -> None:
    while True:
        try:
            logs = await store.connection.changes()
        except Exception as error:
            logger.warning("the journal could not be watched: %r", error)
            await trio.sleep(RETRY_AFTER)
            logs = None
        store.invalidate(logs)
        supervisor.look()


@trio.lowlevel.enable_ki_protection
async def beat(store: Store, supervisor: Supervisor, limits: Limits) -> None:
    """One heartbeat for all of the runtime's leases, and none while it holds none."""
    while True:
        while not supervisor.actors and not supervisor.cursors:
            await supervisor.activity.next().wait()
        await trio.sleep(limits.lease / 3)
        try:
            with trio.fail_after(limits.journal_timeout):
                await store.connection.heartbeat()
        except Exception as error:
            logger.warning("the heartbeat failed: %r", error)
