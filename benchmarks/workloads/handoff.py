"""From a decision in this process to the tool's start in another, one run at a time."""

import time

import actors

from ..work import ANSWER, PROMPT, Work, expect
from . import WARM_UP, percentiles
from .fleet import open_fleet


async def measure(contender, store, *, decisions):
    agent, decided = contender.make_agent(Work(gated=True)), {}
    async with actors.open_runtime(store.address, agents=[agent], claim="none") as runtime:
        with open_fleet(store, 1, gated=True) as starts:
            for _ in range(WARM_UP + decisions):
                run = await runtime.start(agent, PROMPT)
                [approval] = (await run.settle()).pending
                decided[run.id] = time.monotonic()
                await runtime.approve(approval)
                expect("the answer", (await run.wait()).output, ANSWER)
    expect("runs whose tool did not run, or ran unasked", set(starts) ^ set(decided), set())
    delays = [starts[run] - moment for run, moment in decided.items()]
    expect("tools that started before their decision", sum(delay < 0 for delay in delays), 0)
    return percentiles(delays[WARM_UP:])
