"""What one process of the pool does. It is not in `__main__`, which a process that is not forked cannot import."""

import collections
import gc
import time

from .schedule import simulate


def play(seeds):
    reached, failures = collections.Counter(), []
    began = time.process_time()
    gc.disable()  # Nearly all that a schedule makes lives until its end, so it is collected once, then.
    for seed in seeds:
        world = simulate(seed)
        reached.update(world.reached)
        if world.broken:
            failures.append(seed)
            print(f"seed {seed}: {_gist(world.broken[0])}", flush=True)
        del world
        gc.collect(0)
    gc.collect()
    return len(seeds), time.process_time() - began, reached, failures


def _gist(problem):
    """Of a traceback, the line that names the exception."""
    return [line.strip(" |") for line in problem.splitlines() if line.strip(" |+-")][-1]
