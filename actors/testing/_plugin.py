"""The pytest plugin. Only pytest imports this."""

from __future__ import annotations

from collections.abc import AsyncIterator

import pytest
import trio

import actors

from ._promises import assert_promises


@pytest.fixture
async def runtime() -> AsyncIterator[actors.Runtime]:
    """An `actors.Runtime` on a memory journal. After the test, every run in it is checked against the promises."""
    # A run that a test leaves unfinished is not waited for.
    limits = actors.Limits(drain_timeout=0, shutdown_grace=0)
    if trio.lowlevel.in_trio_task():
        opening = actors.open_runtime(limits=limits)
    else:
        from actors import aio

        opening = aio.open_runtime(limits=limits)
    async with opening as opened:
        yield opened
        for summary in await opened.runs(limit=limits.page):
            assert_promises(await (await opened.get(summary.run_id)).history())
