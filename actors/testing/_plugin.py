"""The pytest plugin.

It is installed as the top-level module `_actors_pytest` and imports on use, so that pytest starts no slower.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from actors import Runtime


@pytest.fixture
async def runtime() -> AsyncIterator[Runtime]:
    """An `actors.Runtime` on a memory journal. After the test, every run in it is checked against the promises."""
    import trio

    import actors
    from actors._pages import every
    from actors.testing import assert_promises

    # A run that a test leaves unfinished is not waited for.
    limits = actors.Limits(drain_timeout=0, shutdown_grace=0)
    if trio.lowlevel.in_trio_task():
        opening = actors.open_runtime(limits=limits)
    else:
        from actors import aio

        opening = aio.open_runtime(limits=limits)
    async with opening as opened:
        yield opened
        for summary in await every(opened.runs):
            assert_promises(await (await opened.get(summary.run_id)).history())
