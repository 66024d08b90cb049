"""What keeps every test from paying for things that it does not use."""

import gc
import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Nearly all that is made while pytest gathers the tests stays alive, so a search for garbage is wasted."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.enable()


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
