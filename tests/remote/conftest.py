import contextlib

import pytest

from actors.remote import OpenAIAgents

from .host import Host
from .providers import Scripted, Served
from .server import AgentsServer


@pytest.fixture
async def serve():
    """`serve(*script)` gives a server, and a host whose adapter points at it."""
    async with contextlib.AsyncExitStack() as stack:

        def serve(*script, live=True, **options):
            server = stack.enter_context(AgentsServer(*script, live=live))
            options = {"api_key": "sk-not-a-real-key", "stall_timeout": 20, **options}
            remote = OpenAIAgents("some-model", base_url=server.url, **options)
            stack.push_async_callback(remote.aclose)
            return server, Host(remote)

        yield serve


@pytest.fixture(params=[Scripted, Served], ids=["scripted", "openai"])
def provide(request):
    """`provide(*script)` gives each kind of provider in turn."""
    with contextlib.ExitStack() as stack:
        yield lambda *script: stack.enter_context(request.param(*script))
