"""What is timed. A workload's module has `measure(contender, store, **sizes)`, which gives its figures.

It warms up, times, and raises `WorkNotDone` unless all of the work was done.
"""

import gc
import math
import time

#: How many runs, or steps of one run, each contender does before the clock starts.
WARM_UP = 20


def stopwatch():
    """Collect the set-up's garbage, then give a function that reads the seconds since."""
    gc.collect()
    began = time.perf_counter()
    return lambda: time.perf_counter() - began


def percentiles(seconds):
    ordered = sorted(seconds)
    return {f"p{rank}_ms": 1000 * ordered[math.ceil(rank * len(ordered) / 100) - 1] for rank in (99, 50)}
