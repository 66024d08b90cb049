"""Each async test here runs on a new asyncio loop, and must leave no task and no Trio guest behind."""

import asyncio
import functools
import inspect
from pathlib import Path

import pytest
import trio


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents and inspect.iscoroutinefunction(item.obj):
            item.obj = _on_asyncio(item.obj)


def _on_asyncio(test):
    async def checked(fixtures):
        async with asyncio.timeout(60):
            await test(**fixtures)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert not trio.lowlevel.in_trio_run()

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(checked(fixtures))

    return run
