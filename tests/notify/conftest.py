import pytest

from tests.notify.receivers import SECRET, serving


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("ACTORS_WEBHOOK_SECRET", SECRET)
    monkeypatch.setattr("actors.notify._announcing.FIRST_PAUSE", 0.01)


@pytest.fixture
def server():
    with serving() as server:
        yield server
