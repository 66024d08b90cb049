"""Resident memory while many `approve` runs pass through one runtime."""

from ..gauges import progress, resident_mb
from ..loops import repeat
from ..work import Work


async def measure(contender, store, *, runs):
    """Memory is read after each tenth of the runs. The first tenth is the warm-up, which fills the caches."""
    work, tenth, readings = Work(gated=True), runs // 10, []
    advance = progress("finished", 10 * tenth)

    async def run():
        await driver.run()
        advance()

    async with contender.open_driver(store, work) as driver:
        for _ in range(10):
            await repeat(contender.LOOP, run, at_once=100, more=lambda started: started < tenth)
            readings.append(resident_mb())
    work.check(10 * tenth)
    return {"first_mb": readings[0], "middle_mb": readings[4], "last_mb": readings[-1]}
