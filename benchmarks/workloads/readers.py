"""What readers of the feed cost: CPU while they want none of the events, and memory while they stall."""

import time
import tracemalloc

import trio
import trio.testing

import actors

from ..work import PROMPT, Work, expect

TURNS = 5
STALLED = 20
LARGE = "x" * 100_000


async def measure(contender, store, *, readers, runs):
    agent = contender.make_agent(Work())
    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        times = [[await _cpu_ms(runtime, agent, count, runs) for count in (readers, 0)] for _ in range(TURNS)]
        cursor = await runtime.latest()
        for _ in range(100):
            await runtime.run(agent, LARGE)
        tracemalloc.start()
        stalled = [runtime.events(cursor) for _ in range(STALLED)]
        for reader in stalled:
            expect("the first event", (await anext(reader)).kind, "run_started")
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    with_readers, alone = map(min, zip(*times, strict=True))
    return {"read_run_ms": with_readers, "unread_run_ms": alone, "stalled_mb": held / STALLED / 1e6}


async def _cpu_ms(runtime, agent, readers, runs):
    async def read():
        async for event in runtime.events(cursor, "approval_requested"):
            expect("an event for a reader that wants none", event, None)

    async def run_some():
        for _ in range(runs):
            expect("the status", (await runtime.run(agent, PROMPT)).status, "completed")

    cursor = await runtime.latest()
    async with trio.open_nursery() as nursery:
        for _ in range(readers):
            nursery.start_soon(read)
        # Each reader first looks at the journal for itself, which is not what a commit costs.
        await run_some()
        await trio.testing.wait_all_tasks_blocked(0.1)
        began = time.process_time()
        await run_some()
        spent = time.process_time() - began
        nursery.cancel_scope.cancel()
    return 1000 * spent / runs
