"""From approving a sleeping run to its tool's start, for a short history and one ten times as long."""

import statistics

import trio

import actors
from actors.testing import ScriptedModel, call

from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL, Work, expect
from . import stopwatch

WAKES = 5


class Timed(Work):
    async def review(self, run):
        await super().review(run)
        self.entered, self._elapsed = trio.Event(), stopwatch()

    async def tool(self, run):
        self.delay = self._elapsed()
        self.entered.set()
        return await super().tool(run)


async def measure(contender, store, *, events):
    per_step = (await _events(contender, 20) - await _events(contender, 10)) / 10
    figures = {}
    for name, count in ("short", events), ("long", 10 * events):
        found, seconds = await _wake(contender, store.beside(name), round(count / per_step))
        figures |= {f"{name}_events": found, f"{name}_ms": 1000 * seconds}
    return figures


async def _events(contender, steps):
    agent = contender.make_agent(Work(steps=steps))
    async with actors.open_runtime(agents=[agent]) as runtime:
        return (await runtime.run(agent, PROMPT)).next_seq


async def _wake(contender, store, steps):
    """The run takes `steps` free steps, then waits `WAKES` times. A new runtime wakes it each time."""
    free, gated, delays = Work(steps=steps), Timed(steps=WAKES, gated=True), []
    turns = [call("look_up", **ARGUMENTS)] * steps + [call(TOOL, **ARGUMENTS)] * WAKES
    tools = [contender.make_tool(free, name="look_up"), contender.make_tool(gated)]
    budget = actors.Budget(steps=len(turns) + 1)
    agent = actors.Agent("support", model=ScriptedModel(*turns, ANSWER), tools=tools, budget=budget)
    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        state = await (await runtime.start(agent, PROMPT)).settle()
    expect("the status before the first wake", state.status, "awaiting_approval")
    events = state.next_seq
    for _ in range(WAKES):
        async with actors.open_runtime(store.address, agents=[agent]) as runtime:
            [approval] = await runtime.pending()
            await gated.review(approval.run_id)
            await runtime.approve(approval)
            # Reading the run's state any earlier would fold it a second time, on the clock.
            await gated.entered.wait()
            delays.append(gated.delay)
            state = await (await runtime.get(approval.run_id)).settle()
    for work in free, gated:
        work.finished(state.run_id, state.output)
        work.check(1)
    return events, statistics.median(delays)
