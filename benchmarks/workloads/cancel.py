"""Many runs are blocked inside a tool: the time from cancelling their callers to the last one's end."""

from ..work import Work, WorkNotDone, expect
from . import WARM_UP, stopwatch


class Blocked(Work):
    """The tool never returns."""

    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def await_runs(self, runs):
        self._wanted, self.entered, self.left = runs, [], 0
        self.all_inside = self._loop.Event()

    async def tool(self, run):
        self.entered.append(run)
        if len(self.entered) == self._wanted:
            self.all_inside.set()
        try:
            await self._loop.Event().wait()
        finally:
            self.left += 1

    def finished(self, run, answer):
        raise WorkNotDone(f"a run that should be blocked in its tool ended with {answer!r}")


async def measure(contender, store, *, runs):
    work = Blocked(contender.LOOP)
    async with contender.open_driver(store, work) as driver:
        await _cancel(contender.LOOP, driver, work, WARM_UP)
        return {"ms": 1000 * await _cancel(contender.LOOP, driver, work, runs)}


async def _cancel(loop, driver, work, runs):
    work.await_runs(runs)
    async with loop.tasks() as tasks:
        for _ in range(runs):
            tasks.spawn(driver.run)
        await work.all_inside.wait()
        elapsed = stopwatch()
        tasks.cancel()
    seconds = elapsed()
    expect("tools that had unwound", work.left, runs)
    expect("runs that entered the tool", len(set(work.entered)), runs)
    if hasattr(driver, "cancelled"):
        # Last first: an end that was still on its way to the store would be one of those.
        expect("ends recorded", sum([await driver.cancelled(run) for run in reversed(work.entered)]), runs)
    return seconds
