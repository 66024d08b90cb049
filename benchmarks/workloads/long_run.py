"""A decision on a sleeping run of many events and on one of few, and how long reading the first holds the loop."""

import gc
import io
import itertools
import statistics
import threading
import time

import trio

import actors
from actors.journals import MemoryJournal, export_sessions, import_sessions
from actors.testing import ScriptedModel, call

from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL, Work, expect

DECISIONS = 15
EVENTS_IN_A_STEP = 3


async def measure(contender, store, *, events, few):
    """Each decision is made by a runtime that has just opened. The two runs take turns."""
    long, short = store.address, store.beside("few").address
    agent = await _park(contender, long, events)
    await _park(contender, short, few)
    times = {long: [], short: []}
    for _, address in itertools.product(range(DECISIONS), times):
        async with actors.open_runtime(address, claim="none") as runtime:
            record = (await runtime.pending())[0]
            began = time.perf_counter()
            await runtime.approve(record)
            times[address].append(1000 * (time.perf_counter() - began))
    with _Holds() as holds:
        async with actors.open_runtime(long, agents=[agent]) as runtime:
            run = await runtime.get("long")
            expect("the answer", (await run.wait()).output, ANSWER)
            expect("a history of that length", len(await run.history()) >= events, True)
    return {
        "decision_ms": statistics.median(times[long]),
        "decision_few_ms": statistics.median(times[short]),
        "hold_ms": 1000 * holds.longest_step,
        "collection_ms": 1000 * holds.longest_collection,
    }


async def _park(contender, address, events):
    """The run is made in memory, which is quicker, and then imported."""
    steps = events // EVENTS_IN_A_STEP
    turns = {steps: [call(TOOL, **ARGUMENTS)] * DECISIONS, steps + 1: ANSWER}
    agent = actors.Agent(
        "support",
        model=ScriptedModel(lambda request: turns.get(request.step) or call("look_up", **ARGUMENTS)),
        tools=[contender.make_tool(Work(), name="look_up"), contender.make_tool(Work(gated=True))],
        budget=actors.Budget(steps=steps + 2),
    )
    async with actors.open_runtime(memory := MemoryJournal()) as runtime:
        await (await runtime.start(agent, PROMPT, run_id="long")).settle()
    await export_sessions(memory, file := io.BytesIO())
    await import_sessions(address, io.BytesIO(file.getvalue()))
    return agent


class _Holds(trio.abc.Instrument):
    """The most CPU time that a task takes between two checkpoints, and apart from that Python's longest collection."""

    longest_step = longest_collection = 0.0

    def __enter__(self):
        self._step_began = time.thread_time()
        trio.lowlevel.add_instrument(self)
        gc.callbacks.append(self._collecting)
        return self

    def __exit__(self, *failure):
        trio.lowlevel.remove_instrument(self)
        gc.callbacks.remove(self._collecting)

    def before_task_step(self, task):
        self._step_began = time.thread_time()

    def after_task_step(self, task):
        self.longest_step = max(self.longest_step, time.thread_time() - self._step_began)

    def _collecting(self, phase, details):
        if phase == "start":
            self._collection_began = time.thread_time()
            return
        took = time.thread_time() - self._collection_began
        self.longest_collection = max(self.longest_collection, took)
        if threading.current_thread() is threading.main_thread():
            self._step_began += took
