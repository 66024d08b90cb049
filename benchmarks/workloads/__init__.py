"""What is timed. A workload's module has `measure(contender, store, **sizes)`, which gives its figures.

It warms up, times, and raises `WorkNotDone` unless all of the work was done.
"""

import gc
import time

from ..gauges import latency

#: How many runs, or steps of one run, each contender does before the clock starts.
WARM_UP = 20


def stopwatch():
    """Collect the set-up's garbage, then give a function that reads the seconds since."""
    gc.collect()
    began = time.perf_counter()
    return lambda: time.perf_counter() - began


def percentiles(seconds):
    found = latency(seconds)
    return {"p99_ms": 1000 * found.p99, "p50_ms": 1000 * found.p50}
