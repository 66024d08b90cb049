"""A model call, a gated tool, its approval, the tool and a last model call, for many runs at a time."""

from ..loops import repeat
from ..work import Work
from . import WARM_UP, stopwatch


async def measure(contender, store, *, seconds, at_once):
    """New runs start for `seconds`, and the clock stops when the last has ended."""
    work, loop = Work(gated=True), contender.LOOP
    async with contender.open_driver(store, work) as driver:
        await repeat(loop, driver.run, at_once=WARM_UP, more=lambda started: started < WARM_UP)
        before = store.size()
        elapsed = stopwatch()
        runs = await repeat(
            loop, driver.run, at_once=at_once, more=lambda started: started < at_once or elapsed() < seconds
        )
        figures = {"runs_per_s": runs / elapsed()}
        if before is not None:
            figures["bytes_per_run"] = (store.size() - before) / runs
    work.check(WARM_UP + runs)
    return figures
