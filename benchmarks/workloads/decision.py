"""The time from a decision to the first line of its tool, with many runs awake.

Each run's gated tool is approved and then blocks, so that the run stays awake. Once `runs` are held
like that, `decisions` more runs go through, one at a time, and those are timed.
"""

import time

from ..loops import repeat
from ..work import Work
from . import WARM_UP, percentiles


class Timed(Work):
    def __init__(self, loop, held):
        super().__init__(gated=True)
        self._to_hold, self._decided = held, {}
        self.all_held, self._never = loop.Event(), loop.Event()
        self.delays = []

    async def review(self, run):
        await super().review(run)
        self._decided[run] = time.perf_counter()

    async def tool(self, run):
        now = time.perf_counter()
        if self._to_hold:
            self._to_hold -= 1
            if not self._to_hold:
                self.all_held.set()
            await self._never.wait()
        elif run in self._decided:
            self.delays.append(now - self._decided[run])
        return await super().tool(run)


async def measure(contender, store, *, runs, decisions):
    loop = contender.LOOP
    work = Timed(loop, runs)
    async with contender.open_driver(store, work) as driver, loop.tasks() as tasks:
        for _ in range(runs):
            tasks.spawn(driver.run)
        await work.all_held.wait()
        await repeat(loop, driver.run, at_once=1, more=lambda started: started < WARM_UP + decisions)
        tasks.cancel()
    work.check(WARM_UP + decisions)
    return percentiles(work.delays[WARM_UP:])
