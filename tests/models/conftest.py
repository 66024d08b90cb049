import pytest

from tests.models.wire import APIS, serve


@pytest.fixture(autouse=True)
def no_provider_in_the_environment(monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL"):
            monkeypatch.delenv(f"{vendor}_{name}", raising=False)


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def server():
    with serve() as server:
        yield server
