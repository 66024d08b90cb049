"""Making a Trio run repeat exactly. Every private name that this takes is used here and nowhere else."""

import contextlib
import contextvars
import math
import random
import secrets
import time
from unittest import mock

import trio
import trio.testing
from trio._core import _run as trio_run

from actors import _pacing

from .world import Runaway

EPOCH = 1_800_000_000

#: The simulated process that a task belongs to. Tasks inherit it.
PROCESS = contextvars.ContextVar("process", default=None)


class Scheduler:
    """Stands in for the generator with which Trio shuffles each batch of runnable tasks.

    It also takes tasks out of the batch: those of a paused process, which is what SIGSTOP does, and
    with the chance `lag` any other, which then runs a batch later.
    """

    def __init__(self, rng, lag, before_step):
        self._rng = rng
        self._lag = lag
        self._before_step = before_step
        self._held = []
        self._idle = 0

    def shuffle(self, batch):
        self._idle = 0 if batch else self._idle + 1
        if self._idle > 1000:
            raise Runaway("every task waits, and none has a deadline")
        if len(batch) > 1:
            batch.sort(key=self._draw)
        running = []
        for task in batch:
            process = task.context.get(PROCESS)
            self._before_step(process)
            if process is not None and process.paused:
                self._held.append(task)
            elif process is not None and self._lag and self._rng.random() < self._lag:
                _runner().runq.append(task)
            else:
                running.append(task)
        batch[:] = running

    def _draw(self, task):
        return self._rng.random()

    def let_go(self):
        """Look at the held tasks again: a pause has ended."""
        _runner().runq.extend(self._held)
        self._held.clear()


def _runner():
    return trio_run.GLOBAL_RUN_CONTEXT.runner


def task_names(process):
    return [task.name for task in _runner().tasks if task.context.get(PROCESS) is process]


def run_seeded(main, seed, scheduler):
    """`trio.run`, with the order of tasks, the time, the ids, the keys and the backoff all fixed."""
    ids = random.Random(seed)

    with contextlib.ExitStack() as stack:
        for owner, name, value in [
            (trio_run, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
            (trio_run, "_r", scheduler),
            (secrets, "token_hex", lambda size: ids.randbytes(size).hex()),
            (secrets, "randbits", ids.getrandbits),
            (_pacing, "_SLICE_SECONDS", math.inf),
            (time, "time", lambda: EPOCH),
            (random, "uniform", ids.uniform),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value))
        trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
