import pytest

import actors

from .clerk import clerk
from .workers import Workers


@pytest.fixture
async def site(tmp_path):
    async with Workers(tmp_path / "runs.db", tmp_path) as workers:
        yield workers


@pytest.fixture
async def runtime(site):
    """This process only records."""
    async with actors.open_runtime(site.journal, agents=[clerk], claim="none") as recording:
        yield recording
