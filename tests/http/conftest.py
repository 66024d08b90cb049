import pytest

from tests.http.site import Site, by_owner


@pytest.fixture(params=["trio", "asyncio"])
def loop(request):
    return request.param


@pytest.fixture
def site(loop):
    with Site(loop) as site:
        yield site


@pytest.fixture
def api(site):
    return site.client()


@pytest.fixture
def shared(loop):
    """A host with many users, which mounts the app under a prefix."""
    with Site(loop, authorize=by_owner) as site:
        yield site
