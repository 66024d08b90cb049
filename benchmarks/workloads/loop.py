"""One run of many steps, each a model call and a tool that needs no approval."""

import math

from ..work import Work
from . import WARM_UP, stopwatch


class CutShort(Work):
    """Once `overdue()` holds, the model's next reply is the answer."""

    def expect_run(self, steps, overdue):
        self.steps, self._done, self._overdue = steps, 0, overdue

    async def tool(self, run):
        self._done += 1
        if self._overdue():
            self.steps = min(self.steps, self._done)
        return await super().tool(run)


async def measure(contender, store, *, steps, seconds=math.inf):
    """A run still going after `seconds` is cut short. That flatters one whose steps get slower."""
    work = CutShort(steps=max(steps, WARM_UP))
    async with contender.open_driver(store, work) as driver:
        work.expect_run(WARM_UP, lambda: False)
        await driver.run()
        before = store.size()
        elapsed = stopwatch()
        work.expect_run(steps, lambda: elapsed() > seconds)
        await driver.run()
        figures = {"steps_per_s": work.steps / elapsed(), "steps": work.steps}
        if before is not None:
            figures["bytes_per_step"] = (store.size() - before) / work.steps
    work.check(2)
    return figures
