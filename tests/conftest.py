"""What keeps every test from paying for things that it does not use, and a journal of each kind."""

import gc
import os

import pytest

from actors.journals import MemoryJournal
from tests.postgres import fresh_url


def pytest_configure():
    # By default Python looks for garbage after each 700 or 2,000 new objects, which takes a fifth of a large test.
    gc.set_threshold(50_000)


@pytest.fixture(scope="module", autouse=True)
def small_heap():
    """Hide from the garbage collector what was made before this module: thousands of tests, and several SDKs.

    The checks for leaks collect garbage often, and each collection would spend half a second on those.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """The tests' servers speak plain HTTP, and loading the system's certificates costs each new client 0.1 s."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", os.devnull)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def journal(request, tmp_path):
    if request.param == "postgres":
        with fresh_url() as url:
            yield url
    else:
        yield MemoryJournal() if request.param == "memory" else tmp_path / "other.db"
