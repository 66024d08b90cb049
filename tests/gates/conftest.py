"""The frameworks run on asyncio, so each async test here gets a new asyncio loop, and `runtime` is opened on it."""

import asyncio
import functools

import pytest

import actors.aio
import benchmarks.faults.hosts  # noqa: F401  (it turns the frameworks' telemetry off)
from tests.own_loops import async_tests_beside


@pytest.fixture
def runtime():
    """`_on_asyncio` replaces this with an open runtime."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in async_tests_beside(__file__, items):
        item.obj = _on_asyncio(item.obj)


def _on_asyncio(test):
    async def with_runtime(fixtures):
        async with asyncio.timeout(60), actors.aio.open_runtime() as runtime:
            await test(**fixtures | {"runtime": runtime})

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(with_runtime(fixtures))

    return run
