"""What this process holds and spends: the gauges of `actors.testing.load`, and some that only these cases need."""

import sys
import time

import trio

from actors.testing._gauges import latency, resident_mb

__all__ = ["count_tasks", "idle_cpu_percent", "latency", "progress", "resident_mb"]


def count_tasks(task=None) -> int:
    task = task or trio.lowlevel.current_root_task()
    return 1 + sum(count_tasks(child) for nursery in task.child_nurseries for child in nursery.child_tasks)


async def idle_cpu_percent(seconds: float) -> float:
    """The share of one core that all threads use while the caller sleeps."""
    spent, began = time.process_time(), time.perf_counter()
    await trio.sleep(seconds)
    return 100 * (time.process_time() - spent) / (time.perf_counter() - began)


def progress(verb: str, total: int):
    """Give a function to call for each finished run. It prints a line every five seconds."""
    done, began = 0, time.monotonic()
    printed = began

    def advance():
        nonlocal done, printed
        done += 1
        if (now := time.monotonic()) - printed > 5:
            printed, left = now, (now - began) * (total - done) / done
            line = f"  {verb} {done:,} of {total:,}; {resident_mb():.0f} MB; about {left:.0f} s left"
            print(line, file=sys.stderr, flush=True)

    return advance
