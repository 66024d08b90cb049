"""Many runs wait for approval on SQLite: what they hold, what it costs to come back, and that they end."""

import statistics

import trio

import actors

from ..gauges import count_tasks, idle_cpu_percent, progress, resident_mb
from ..loops import Trio, repeat
from ..work import PROMPT, Work, expect
from . import stopwatch

AT_ONCE = 100
VISITS = 9


async def measure(contender, store, *, runs, few, finish, idle):
    """`few` runs wait in a second journal, for comparison. `finish` of the `runs` are seen to their end."""
    if min(runs, few) < VISITS:
        raise ValueError(f"runs and few must be {VISITS} or more: each timed visit approves one")
    work = Work(gated=True)
    agent, small = contender.make_agent(work), store.beside("few")
    async with actors.open_runtime(small.address, agents=[agent]) as runtime:
        await _park(runtime, agent, few)
    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        figures = await _park_and_watch(runtime, agent, runs, idle)
    work.check(0)
    visits = [[await _visit(each, agent, work) for each in (store, small)] for _ in range(VISITS)]
    figures["visit_ms"], figures["visit_few_ms"] = map(statistics.median, zip(*visits, strict=True))
    rest = min(finish, runs - VISITS)
    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        elapsed = stopwatch()
        await _finish(runtime, work, rest)
        figures |= {"finished": VISITS + rest, "finished_per_s": rest / elapsed()}
        expect("whether any run still waits", bool(await runtime.pending(limit=1)), VISITS + rest < runs)
    work.check(2 * VISITS + rest)
    return figures


async def _park(runtime, agent, runs):
    advance = progress("parked", runs)

    async def park():
        run = await runtime.start(agent, PROMPT)
        expect("a parked run's status", (await run.settle()).status, "awaiting_approval")
        advance()

    await repeat(Trio, park, at_once=AT_ONCE, more=lambda started: started < runs)


async def _park_and_watch(runtime, agent, runs, idle):
    await trio.sleep(0.1)
    tasks = count_tasks()
    elapsed = stopwatch()
    await _park(runtime, agent, runs)
    rate = runs / elapsed()
    await trio.sleep(actors.Limits().sleep_after + 1)
    return {
        "parked_per_s": rate,
        "tasks": count_tasks() - tasks,
        "resident_mb": resident_mb(),
        "idle_cpu_percent": await idle_cpu_percent(idle),
    }


async def _visit(store, agent, work):
    """The milliseconds to open the journal, list a page of what waits, and approve the first."""
    elapsed = stopwatch()
    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        approval = (await runtime.pending())[0]
        await _approve(runtime, work, approval)
        seconds = elapsed()
        await _see_out(runtime, work, approval)
    return 1000 * seconds


async def _finish(runtime, work, runs):
    advance = progress("finished", runs)

    async def finish(approval):
        await _approve(runtime, work, approval)
        await _see_out(runtime, work, approval)
        advance()

    for done in range(0, runs, AT_ONCE):
        async with trio.open_nursery() as nursery:
            for approval in await runtime.pending(limit=min(AT_ONCE, runs - done)):
                nursery.start_soon(finish, approval)


async def _approve(runtime, work, approval):
    await work.review(approval.run_id)
    await runtime.approve(approval)


async def _see_out(runtime, work, approval):
    state = await (await runtime.get(approval.run_id)).wait()
    work.finished(state.run_id, state.output)
