"""Many runs sleep on a timer in SQLite: what they hold, and that they wake."""

import trio

import actors
from actors.testing import ScriptedModel, call

from ..gauges import count_tasks, idle_cpu_percent, progress, resident_mb
from ..loops import Trio, repeat
from ..work import ANSWER, PROMPT, expect
from . import stopwatch

AT_ONCE = 100


@actors.tool(effect="read")
async def sleep(days: int) -> actors.NeedsTime:
    """Wait for some days."""
    return actors.NeedsTime(after=days * 86_400)


async def measure(contender, store, *, runs, idle):
    """At the end one page of the timers is moved to the present, and their runs must complete."""
    agent = actors.Agent("support", model=ScriptedModel(call("sleep", days=3), ANSWER), tools=[sleep])
    advance = progress("asleep", runs)

    async def put_to_sleep():
        state = await (await runtime.start(agent, PROMPT)).settle()
        expect("what a run waits for", [record.kind for record in state.pending], ["timer"])
        advance()

    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        await trio.sleep(0.1)
        tasks, elapsed = count_tasks(), stopwatch()
        await repeat(Trio, put_to_sleep, at_once=AT_ONCE, more=lambda started: started < runs)
        rate = runs / elapsed()
        await trio.sleep(actors.Limits().sleep_after + 1)
        figures = {
            "parked_per_s": rate,
            "tasks": count_tasks() - tasks,
            "resident_mb": resident_mb(),
            "idle_cpu_percent": await idle_cpu_percent(idle),
        }
        timers = await runtime.pending(kind="timer", limit=AT_ONCE)
        expect("timers on the first page", len(timers), min(runs, AT_ONCE))
        for timer in timers:
            await runtime.amend(timer, expires_in=0)
        for timer in timers:
            expect("the answer", (await (await runtime.get(timer.run_id)).wait()).output, ANSWER)
    return figures
