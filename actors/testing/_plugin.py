"""The pytest plugin.

It is installed as the top-level module `_actors_pytest` and imports on use, so that pytest starts no slower.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from actors import Runtime


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "actors(**options): options of open_runtime for the `runtime` fixture")


@pytest.fixture
def runtime_options() -> dict[str, Any]:
    """Override this to give the `runtime` fixture options of `open_runtime`, such as `deps`, `limits` and `agents`."""
    return {}


@pytest.fixture
async def runtime(request: pytest.FixtureRequest, runtime_options: dict[str, Any]) -> AsyncIterator[Runtime]:
    """An `actors.Runtime` on a memory journal. After the test, every run in it is checked against the promises.

    Its options are those of `runtime_options` and of `@pytest.mark.actors(...)`. The nearest marker wins.
    """
    import attrs
    import trio

    import actors
    from actors._pages import every
    from actors.testing import assert_promises

    options = _options(request, runtime_options)
    if isinstance(limits := options.setdefault("limits", actors.Limits()), actors.Limits):
        # A run that a test leaves unfinished is not waited for.
        options["limits"] = attrs.evolve(limits, drain_timeout=0, shutdown_grace=0)
    if trio.lowlevel.in_trio_task():
        opening = actors.open_runtime(**options)
    else:
        from actors import aio

        opening = aio.open_runtime(**options)
    async with opening as opened:
        yield opened
        for summary in await every(opened.runs):
            assert_promises(await (await opened.get(summary.run_id)).history())


def _options(request: pytest.FixtureRequest, given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(
            f"the fixture runtime_options gives a dict, such as {{'deps': ...}}, not {given!r:.80}"
        )
    options = dict(given)
    for marker in reversed(list(request.node.iter_markers("actors"))):
        if marker.args:
            raise TypeError("pytest.mark.actors takes only keywords, such as deps=, limits= and agents=")
        options |= marker.kwargs
    return options
