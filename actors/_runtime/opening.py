"""Opening a runtime, and leaving it. Shutdown is not cancel: every run stays resumable."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Iterable
from typing import Any

import trio

from .._core.limits import Limits
from .._define.agent import Agent
from .._define.host import Host, Observer
from .._define.journal import Journal
from ..journals import locate
from . import pulse
from .desk import Desk
from .environment import Environment
from .ledger import Ledger
from .runtime import Runtime
from .supervisor import Claim, Supervisor

logger = logging.getLogger("actors")

_DEFAULT_LIMITS = Limits()


@contextlib.asynccontextmanager
async def open_runtime(
    journal: Journal | str | os.PathLike[str] | None = None,
    *,
    agents: Iterable[Agent[Any]] = (),
    deps: object = None,
    claim: Claim = "all",
    limits: Limits = _DEFAULT_LIMITS,
    observer: Observer | None = None,
    host: Host | None = None,
) -> AsyncIterator[Runtime]:
    """Run the actors for as long as the block lasts.

    Leaving normally waits, for `Limits.drain_timeout` at most, until each run here has ended or waits.
    Leaving by an exception or a cancel starts nothing new and gives running tools `Limits.shutdown_grace`.
    Either way every run stays resumable, and an exception from the block comes out as itself.

    Args:
        journal: None for memory, a path for SQLite, a `postgresql://` URL, or an `abc.Journal`.
        agents: Those whose runs this runtime continues. An agent that it starts a run of is added.
        deps: Reaches every tool as `ctx.deps`. It is never stored.
        claim: `all` continues every run of those agents, `own` only those that this runtime starts or
            resumes by id, and `none` only records.
        observer: Is told of the work as it happens, as `actors.otel` needs to be.
        host: Awaits the user's coroutines, as `actors.aio` does on asyncio.
    """
    if not trio.lowlevel.in_trio_task():
        raise RuntimeError("actors.open_runtime needs Trio: on asyncio, use actors.aio.open_runtime")
    if claim not in ("all", "own", "none"):
        raise ValueError(f"claim= is 'all', 'own' or 'none', not {claim!r}")
    if not isinstance(limits, Limits) or isinstance(agents, Agent):
        raise TypeError("limits= is an actors.Limits, and agents= is a list")
    failure: BaseException | None = None
    async with locate(journal).connect(lease=limits.lease) as connection, trio.open_nursery() as outer:
        # The actors are shielded from the block's cancels, or Ctrl-C would stop the writer before the
        # cancel of a run was stored. `_shut_down` gives them their deadline.
        nursery = await _shielded_nursery(outer)
        env = Environment(Ledger(connection, limits), nursery, limits, deps, host or Host(), observer)
        supervisor = Supervisor(env, claim)
        try:
            runtime = _start_actors(env, supervisor, agents)
            await supervisor.sweep()
            env.spawn(supervisor.run)
            yield runtime
            with trio.move_on_after(limits.drain_timeout):
                await supervisor.drain(None)
        except BaseException as error:
            failure = error
        outer.cancel_scope.shield = True
        try:
            await _shut_down(env, supervisor)
        finally:
            env.ledger.close()
            nursery.cancel_scope.cancel()
    if failure is not None:
        raise failure


async def _shielded_nursery(outer: trio.Nursery) -> trio.Nursery:
    @trio.lowlevel.enable_ki_protection
    async def keep(task_status: trio.TaskStatus[trio.Nursery]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.cancel_scope.shield = True
            task_status.started(nursery)
            await trio.sleep_forever()

    with trio.CancelScope(shield=True):
        nursery: trio.Nursery = await outer.start(keep)
    return nursery


def _start_actors(env: Environment, supervisor: Supervisor, agents: Iterable[Agent[Any]]) -> Runtime:
    for agent in agents:
        env.register(agent)
    approvals, inputs = Desk(env.ledger, env.limits.mailbox), Desk(env.ledger, env.limits.mailbox)
    for actor in (env.ledger.writer.run, env.alarms.run, approvals.run, inputs.run):
        env.spawn(actor)
    env.spawn(pulse.watch, env.ledger, supervisor)
    env.spawn(pulse.beat, env.ledger, supervisor, env.limits)
    return Runtime(env, supervisor, approvals, inputs)


async def _shut_down(env: Environment, supervisor: Supervisor) -> None:
    limits = env.limits
    with trio.move_on_after(limits.shutdown_grace + limits.journal_timeout):
        await supervisor.drain(trio.current_time() + limits.shutdown_grace)
    with trio.move_on_after(limits.connect_timeout):
        for provider in env.providers.values():
            try:
                await env.host.call(provider.aclose)
            except Exception:
                logger.exception("the model %s could not be closed", provider.name)
