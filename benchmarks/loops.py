"""Trio and asyncio behind the same four names, so that each workload is written once.

Each side uses its own tasks and its own cancellation: a compatibility layer would tax the peers.
"""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import trio


class Trio:
    Event = trio.Event
    sleep = staticmethod(trio.sleep)
    run = staticmethod(trio.run)

    @staticmethod
    @asynccontextmanager
    async def tasks():
        async with trio.open_nursery() as nursery:
            yield SimpleNamespace(spawn=nursery.start_soon, cancel=nursery.cancel_scope.cancel)


class Asyncio:
    Event = asyncio.Event
    sleep = staticmethod(asyncio.sleep)

    @staticmethod
    def run(main):
        return asyncio.run(main())

    @staticmethod
    @asynccontextmanager
    async def tasks():
        live = set()

        def spawn(function, *arguments):
            task = group.create_task(function(*arguments))
            live.add(task)
            task.add_done_callback(live.discard)

        def cancel():
            for task in live:
                task.cancel()

        async with asyncio.TaskGroup() as group:
            yield SimpleNamespace(spawn=spawn, cancel=cancel)


async def repeat(loop, job, *, at_once, more):
    """Keep `at_once` tasks of `job` going while `more(started)` holds. Return how many ran."""
    started = 0

    def start():
        nonlocal started
        if more(started):
            started += 1
            tasks.spawn(run)

    async def run():
        await job()
        start()

    async with loop.tasks() as tasks:
        for _ in range(at_once):
            start()
    return started
