"""The `world` fixture.

A test that takes it runs on the world's own loop, so it uses anyio and no Trio fixture.
`@pytest.mark.worlds("trio")` keeps it to the worlds whose name has each given word, and with
`without="memory"` to those that lack one. `among=` lists worlds by their whole names.

A test that has several cases and takes every world runs each case in half of the worlds, by turns.
"""

import collections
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
#: These have each journal, each loop, and runs both awake and asleep. So do the other four.
HALF = {"trio-memory-awake", "trio-sqlite-asleep", "trio-postgres-awake", "asyncio-memory-asleep"}


def pytest_configure(config):
    config.addinivalue_line("markers", "worlds(*words, without=, among=): run only in the worlds that match")


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        names = WORLDS
        for marker in metafunc.definition.iter_markers("worlds"):
            names = [name for name in names if _matches(name, *marker.args, **marker.kwargs)]
        metafunc.parametrize("world", names, indirect=True)


def _matches(name, *wanted, without=None, among=WORLDS):
    words = name.split("-")
    return set(wanted) <= set(words) and without not in words and name in among


def _spare(items):
    """The combinations of a case and a world that are left out."""
    tests = collections.defaultdict(lambda: collections.defaultdict(list))
    for item in items:
        tests[item.parent, item.originalname][item.callspec.params["world"]].append(item)
    for worlds in tests.values():
        if len(worlds) == len(WORLDS) and all(len(cases) > 1 for cases in worlds.values()):
            for name, cases in worlds.items():
                yield from cases[1::2] if name in HALF else cases[::2]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Leave out what is spare, and hand the async tests to their worlds before pytest-trio claims them."""
    here = Path(__file__).parent
    ours = [item for item in items if here in item.path.parents and "world" in item.fixturenames]
    spare = set(_spare(ours))
    items[:] = [item for item in items if item not in spare]
    config.hook.pytest_deselected(items=list(spare))
    for item in ours:
        if inspect.iscoroutinefunction(item.obj):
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
