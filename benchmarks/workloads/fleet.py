"""Worker processes that share one journal. Run as a module, this is one of them."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import trio

import actors
from actors.testing import ScriptedModel

from ..contenders.actors import make_agent
from ..work import Work, expect


class Logged(Work):
    """Keeps each tool's start by `time.monotonic`, which all processes of one machine share."""

    def __init__(self, *, gated):
        super().__init__(gated=gated)
        self.starts = []

    async def tool(self, run):
        self.starts.append((run, time.monotonic()))
        return await super().tool(run)


@contextmanager
def open_fleet(store, workers, **settings):
    """Give a dict that holds, once the block has ended, when each run's tool started."""
    # Not on the command line, where a password would show.
    environment = os.environ | {"BENCHMARK_FLEET": json.dumps({"journal": store.address, **settings})}
    options = {"env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        command, starts = [sys.executable, "-m", __name__], {}
        fleet = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(workers)]
        for worker in fleet:
            stack.callback(worker.kill)
        for worker in fleet:
            expect("a worker's first line", worker.stdout.readline(), "ready\n")
        yield starts
        logged = [start for worker in fleet for start in json.loads(worker.communicate()[0])]
        starts.update(logged)
        expect("tool calls, at one for each run", len(logged), len(starts))


async def _serve(journal, gated=False, model_seconds=0, **limits):
    class Slow(ScriptedModel):
        async def respond(self, request, emit):
            await trio.sleep(model_seconds)
            return await super().respond(request, emit)

    work = Logged(gated=gated)
    agent = make_agent(work, Slow)
    async with actors.open_runtime(journal, agents=[agent], limits=actors.Limits(**limits)):
        print("ready", flush=True)
        await trio.to_thread.run_sync(sys.stdin.read)
    print(json.dumps(work.starts))


if __name__ == "__main__":
    trio.run(lambda: _serve(**json.loads(os.environ["BENCHMARK_FLEET"])))
