"""Each async test here runs on a new asyncio loop, and must leave no task and no Trio guest behind."""

import asyncio
import functools

import pytest
import trio

from tests.own_loops import async_tests_beside


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in async_tests_beside(__file__, items):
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
