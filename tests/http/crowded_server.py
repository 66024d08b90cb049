"""A server by itself, so that its memory can be measured. It prints its link. Arguments: the loop, the journal."""

import signal
import sys

import anyio

import actors
from tests.http import agents
from tests.http.site import TOKEN


async def main(loop, journal):
    opening = actors.open_runtime if loop == "trio" else actors.aio.open_runtime
    bulky = actors.Agent("bulky", model=actors.testing.ScriptedModel("x" * 250_000))
    async with opening(journal, agents=[*agents.make(), bulky], deps=[]) as runtime:
        await actors.http.serve(runtime, port=0, token=TOKEN, on_ready=lambda link: print(link, flush=True))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    anyio.run(main, *sys.argv[1:], backend=sys.argv[1])
