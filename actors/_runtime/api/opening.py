"""Opening a runtime, and leaving it. Shutdown is not cancel: every run stays resumable.

The runtime's actors live in a nursery that is shielded from the host's block. If Ctrl-C or a timeout reached them
directly, the writer would be gone before the last results were stored. So leaving has an order: the supervisor
tells the run actors to go and waits for them, the providers are closed, and only then is that nursery cancelled.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import trio

from ..._core.data.limits import Limits
from ..._core.format.codec import load_codec
from ..._ctrl_c import protected_context
from ..._define.agent import Agent
from ..._define.host import Host, Observer
from ..._define.journal import Journal
from ...journals import locate
from ..effects.assignment import Services
from ..effects.toolbox import Toolbox
from ..effects.user_code import broke
from ..run.environment import Environment
from ..store.store import Store
from ..worker import heartbeat
from ..worker.decision_actors import DecisionActor
from ..worker.supervisor import Claim, Supervisor
from .runtime import Runtime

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
    load_codec()  # It takes a moment, which holds up no run if it comes before there are any.
    failure: BaseException | None = None
    async with (
        protected_context() as context,
        locate(journal).connect(lease=limits.lease) as connection,
        trio.open_nursery() as outer,
    ):
        # The actors are shielded from the block's cancels, or Ctrl-C would stop the writer before the
        # cancel of a run was stored. `_shut_down` gives them their deadline.
        nursery = await _shielded_nursery(outer)
        spawn = functools.partial(_spawn, nursery, context)
        services = Services(
            limits=limits,
            deps=deps,
            host=host or Host(),
            observer=observer,
            spawn=spawn,
            toolbox=Toolbox(limits, spawn),
            tool_slots=trio.CapacityLimiter(limits.concurrent_tools),
            model_slots=trio.CapacityLimiter(limits.concurrent_models),
        )
        env = Environment(Store(connection, limits, is_observed=observer is not None), services)
        supervisor = Supervisor(env, claim, spawn)
        try:
            runtime = _start_actors(env, supervisor, agents)
            await supervisor.sweep()
            spawn(supervisor.run, name="supervisor")
            yield runtime
            with trio.move_on_after(limits.drain_timeout):
                await supervisor.drain(None)
        except BaseException as error:
            failure = error
        outer.cancel_scope.shield = True
        try:
            await _shut_down(env, supervisor)
        finally:
            env.store.close()
            nursery.cancel_scope.cancel()
            for actor in supervisor.actors.values():
                actor.winding_down.cancel()
    if failure is not None:
        raise failure


def _spawn(
    nursery: trio.Nursery,
    context: contextvars.Context,
    function: Callable[..., Awaitable[object]],
    *args: object,
    name: str | None = None,
) -> None:
    """Start a task that has the context variables of `open_runtime`, whoever asks for it."""
    context.run(nursery.start_soon, function, *args, name=name)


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
    approvals, inputs = (DecisionActor(env.store, supervisor, env.limits.mailbox) for _ in range(2))
    supervisor.spawn(env.store.writer.run, name="journal writer")
    supervisor.spawn(approvals.run, name="approval actor")
    supervisor.spawn(inputs.run, name="input actor")
    supervisor.spawn(heartbeat.watch, env.store, supervisor, name="watcher of other processes")
    supervisor.spawn(heartbeat.beat, env.store, supervisor, env.limits, name="heartbeat")
    return Runtime(env, supervisor, approvals, inputs)


async def _shut_down(env: Environment, supervisor: Supervisor) -> None:
    limits = env.limits
    with trio.move_on_after(limits.shutdown_grace + limits.journal_timeout):
        await supervisor.drain(trio.current_time() + limits.shutdown_grace)
    with trio.move_on_after(limits.connect_timeout):
        for provider in env.services.providers.values():
            try:
                await env.services.host.call(provider.aclose)
            except BaseException as error:
                broke(f"closing the model {provider.name}", error)
