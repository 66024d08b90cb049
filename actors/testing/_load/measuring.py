"""A load test from its set-up to its report. This runs on the user's loop: Trio or asyncio."""

from __future__ import annotations

import contextlib
import math
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import anyio

from ..._core.data.limits import Limits, check_number
from ..._core.data.messages import Prompt
from ..._define.agent import Agent
from ..._define.host import Host, Observer
from ..._define.journal import Journal
from ..._define.model import Model, Provider
from ..._runtime.api.opening import open_runtime
from ...journals import locate
from .._deciding import Decide, decide_by_default
from .._gauges import latency
from .._journals import JournalFactory, fresh_journal
from .._leftovers import watch_leftovers
from .._scripted import ScriptedModel, call
from .._setup import AgentSource, check_agent_source, check_functions, make_agent, set_up
from .._tasks import asyncio_tasks, tasks_left, under_trio
from .histories import Outcomes, read_outcomes
from .holding import Meter
from .report import LoadReport
from .traffic import Plan, Traffic
from .watchdog import Watchdog

_DEFAULT_LIMITS = Limits()


async def load(
    agent: AgentSource,
    prompt: Prompt,
    *,
    runs: int,
    at_once: int,
    cancel: float = 0.0,
    setup: Callable[[], object] | None = None,
    decide: Decide | None = None,
    journal: Journal | str | os.PathLike[str] | JournalFactory | None = None,
    seed: int = 0,
    limits: Limits = _DEFAULT_LIMITS,
    timeout: float = 60,
    progress: Callable[[int, int], object] | None = None,
) -> LoadReport:
    """Run the agent `runs` times in one runtime, `at_once` at a time, and report what that took.

    It calls the agent's real model and tools. Await it under Trio, or on asyncio for tools that need that.
    A history that breaks a promise raises `AssertionError`. Failed runs and leftovers are in the report.
    Cancelling this cancels the runs that are under way.

    Args:
        agent: An agent, or a function that makes one, from what `setup` gave if there is one.
        runs: How many runs there are in all.
        at_once: How many go on at a time. When one ends, the next starts.
        cancel: The share of the runs, from 0 to 1, that is cancelled part of the way through.
        setup: As for a sweep, but called once: all runs share the `deps` that it gives.
        decide: As for a sweep, so by default every approval is given. It is called as each wait opens.
        journal: A journal, its path or URL, or a function that gives one. The runs stay in it. None is memory.
        seed: Chooses the runs that are cancelled, and their moments.
        limits: The runtime's.
        timeout: Seconds after which a run is cancelled, and counts as failed.
        progress: A plain function that is given the number of runs that have ended, and `runs`.
    """
    check_number("runs=", runs, least=1, whole=True)
    check_number("at_once=", at_once, least=1, whole=True)
    check_number("seed=", seed, whole=True)
    check_number("timeout=", timeout, least=0.001)
    if isinstance(cancel, bool) or not isinstance(cancel, int | float) or not 0 <= cancel <= 1:
        raise ValueError(f"cancel= is the share of the runs to cancel, from 0 to 1, not {cancel!r:.80}")
    check_agent_source(agent)
    check_functions(setup=setup, decide=decide, progress=progress)
    plan = Plan(
        prompt=prompt,
        runs=runs,
        at_once=min(at_once, runs),
        cancel=cancel,
        seed=seed,
        decide=decide or decide_by_default,
        limits=limits,
        timeout=timeout,
        progress=progress,
    )
    place = await fresh_journal(journal) if callable(journal) else locate(journal)
    return await _measure(plan, agent, setup, place)


async def _measure(
    plan: Plan, source: AgentSource, setup: Callable[[], object] | None, journal: Journal
) -> LoadReport:
    meter, earlier = Meter(), asyncio_tasks()
    watchdog = Watchdog(meter)
    with watch_leftovers() as leftovers:
        async with contextlib.AsyncExitStack() as stack:
            given = await set_up(setup, stack)
            agent, deps = await make_agent(source, given), given[0] if given else None

            async def drive(host: Host) -> tuple[Traffic, Outcomes]:
                await _warm_up(host, agent)
                traffic = Traffic(plan, host, meter)
                async with traffic.runtime(journal, agent, deps) as runtime:
                    with watchdog.watching():
                        await traffic.drive(runtime, agent)
                return traffic, await read_outcomes(journal, plan, traffic)

            with meter.watching():
                traffic, outcomes = await under_trio(drive)
        left = await leftovers.find()
    for name, count in Counter(await tasks_left(meter.trio_tasks, earlier)).items():
        left.append(f"{'a task was' if count == 1 else f'{count:,} tasks were'} left running: {name}")
    return _report(plan, traffic, outcomes, watchdog, left)


async def _warm_up(host: Host, agent: Agent[Any]) -> None:
    """Load what is loaded on first use: anyio's backend, the model's SDK and the runtime's codecs.

    That would be the worst lag of a short test. The agent's model is asked nothing, and none of its tools is called.
    """
    await host.call(anyio.sleep, 0)
    for provider in agent.model.candidates if isinstance(agent.model, Model) else [agent.model]:
        if isinstance(provider, Provider):
            await host.call(provider.preload)
    async with open_runtime(observer=Observer()) as runtime:
        await runtime.run(Agent("warm_up", model=ScriptedModel(call("nothing"), "Done.")), "Go")


def _report(
    plan: Plan, traffic: Traffic, outcomes: Outcomes, watchdog: Watchdog, left: list[str]
) -> LoadReport:
    runs, lag = traffic.ended, latency(watchdog.lags)
    assert lag is not None
    seconds = max(run.ended for run in runs) - min(run.began for run in runs)
    return LoadReport(
        runs=plan.runs,
        at_once=plan.at_once,
        completed=len(outcomes.completed),
        cancelled=len(outcomes.cancelled),
        failed=plan.runs - len(outcomes.completed) - len(outcomes.cancelled),
        seconds=seconds,
        # A mock clock may not have moved.
        runs_per_second=plan.runs / seconds if seconds else math.inf,
        run_latency=latency(run.ended - run.began for run in runs if run.id in outcomes.completed),
        cancel_latency=latency(run.ended - run.cancelled_at for run in runs if run.id in outcomes.cancelled),
        loop_lag=lag,
        blocker=watchdog.blocker,
        cpu_per_run=watchdog.cpu_seconds / plan.runs,
        peak_memory_mb=watchdog.peak_mb,
        left_behind=left,
        errors=dict(outcomes.errors.most_common()),
    )
