"""The `world` fixture.

A test that takes it runs on the world's own loop, so it uses anyio and no Trio fixture.
`@pytest.mark.worlds("trio")` keeps it to the worlds whose name has each given word, and with
`without="memory"` to those that lack one.
"""

import contextlib
import functools
import inspect
import tempfile
from pathlib import Path

import pytest

from tests.postgres import fresh_url
from tests.runtime.kit import Bank
from tests.runtime.world import World

WORLDS = [
    *(f"trio-{store}-{rest}" for store in ("memory", "sqlite", "postgres") for rest in ("awake", "asleep")),
    "asyncio-memory-asleep",
    "asyncio-sqlite-awake",
]


def pytest_configure(config):
    config.addinivalue_line("markers", "worlds(*words, without=): run only in the worlds that match")


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        names = WORLDS
        for marker in metafunc.definition.iter_markers("worlds"):
            names = [name for name in names if _matches(name.split("-"), *marker.args, **marker.kwargs)]
        metafunc.parametrize("world", names, indirect=True)


def _matches(words, *wanted, without=None):
    return set(wanted) <= set(words) and without not in words


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Before pytest-trio claims them, hand the async tests to their worlds."""
    here = Path(__file__).parent
    for item in items:
        if (
            here in item.path.parents
            and "world" in item.fixturenames
            and inspect.iscoroutinefunction(item.obj)
        ):
            item.obj = _in_its_world(item.obj, item)


def _in_its_world(test, item):
    @functools.wraps(test)
    def run(**fixtures):
        __tracebackhide__ = True
        item.funcargs["world"].run(functools.partial(test, **fixtures))

    return run


@contextlib.contextmanager
def _address(store):
    if store == "memory":
        yield None
    elif store == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder) / "runs.db"
    else:
        with fresh_url() as url:
            yield url


@pytest.fixture
def world(request, monkeypatch, caplog):
    loop, store, rest = request.param.split("-")
    with _address(store) as address:
        yield World(loop, store, rest == "asleep", address, monkeypatch)
    skipped = [record for record in caplog.get_records("call") if record.module == "lifecycle"]
    assert not skipped, "the runtime made a put that the table of transitions does not allow"


@pytest.fixture
def bank():
    return Bank()
