"""A gated call and then a streamed answer, through a real adapter, with the host reading the text as it comes."""

import gc
import itertools
import time

from ..loops import repeat
from ..model_server import serving
from ..talk import Talk


async def measure(contender, store, *, api, runs, at_once, messages, chunks, gap_ms):
    script = {"messages": messages, "chunks": chunks, "steps": 1}
    return {"run_cpu_ms": await cpu_ms(contender, store, api, script, runs, at_once, gap_ms, gated=True)}


async def cpu_ms(contender, store, api, script, runs, at_once, gap_ms=0, *, gated):
    """The CPU time of this process for one run, after a first wave that opens the connections."""
    orders = map(str, itertools.count())

    async def run():
        order = next(orders)
        talk.finished(order, "".join([text async for text in driver.run(order)]))

    with serving(api=api, gap_ms=gap_ms, **script) as port:
        talk = Talk(api, port, gated=gated, **script)
        async with contender.open_driver(store, talk) as driver:
            await repeat(contender.LOOP, run, at_once=at_once, more=lambda started: started < at_once)
            gc.collect()
            began = time.process_time()
            await repeat(contender.LOOP, run, at_once=at_once, more=lambda started: started < runs)
            spent = time.process_time() - began
    talk.check(at_once + runs)
    return 1000 * spent / runs
