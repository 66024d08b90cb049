"""One conversation in a folder: the processes that work on it, and a reviewer who decides in this one.

The processes are forked from one server, which has imported the frameworks once. They speak through files.
"""

import asyncio
import contextlib
import json
import multiprocessing
import os
import signal

import trio

import actors
import actors.aio

from . import hosts

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, *(f"{hosts.__name__}.{name}" for name in hosts.FRAMEWORKS)])
_PATIENCE = 90
_POLL = 0.01


class Scene:
    def __init__(self, folder, framework, mode, runtime):
        self.folder, self.framework, self.mode, self.runtime = folder, framework, mode, runtime
        self._processes = []

    def launch(self, action, *, call_id="call-1"):
        """A process that does one of the host's actions, or `cancel`, which is the gate's."""
        process = _FORKS.Process(target=_act, args=(self.folder, self.framework, self.mode, action, call_id))
        process.start()
        self._processes.append(process)
        return process

    async def ended(self, process):
        """The tool results of the conversation, as the process left it."""
        await self.until(lambda: not process.is_alive())
        return json.loads((self.folder / f"results-{process.pid}").read_text())

    async def kill(self, process):
        process.kill()
        await self.until(lambda: not process.is_alive())

    async def until(self, holds):
        while not holds():
            if any(process.exitcode not in (None, 0, -signal.SIGKILL) for process in self._processes):
                raise RuntimeError("a host failed: see its traceback")
            await trio.sleep(_POLL)

    def writes(self):
        return len(list(self.folder.glob("write-*")))

    def has_arrived(self, process):
        """Whether the process has come to the gate or to the tool."""
        return (self.folder / f"arrived-{process.pid}").exists()

    def let_finish(self):
        """Until now, the tool hangs once it has written."""
        (self.folder / "finish").touch()

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()


@contextlib.asynccontextmanager
async def open_scene(folder, framework, mode):
    async with actors.open_runtime(folder / "runs.db") as runtime:
        with contextlib.closing(Scene(folder, framework, mode, runtime)) as scene, trio.fail_after(_PATIENCE):
            yield scene


def _act(*arguments):
    asyncio.run(_host(*arguments))


async def _host(folder, framework, mode, action, call_id):
    def arrive():
        (folder / f"arrived-{os.getpid()}").touch()

    async def guard_and_say_so(*arguments, **options):
        arrive()
        return await guard(*arguments, **options)

    async def refund(order: str) -> str:
        """Refund an order."""
        arrive()
        (folder / f"write-{os.getpid()}-{os.urandom(4).hex()}").touch()
        while not (folder / "finish").exists():
            await asyncio.sleep(_POLL)
        return "refunded"

    options = {"policy": actors.Policy(ask=["refund"]), "pause": mode == "paused"}
    async with actors.aio.open_runtime(folder / "runs.db") as runtime:
        guard, runtime.guard = runtime.guard, guard_and_say_so
        script = [[("refund", {"order": "7"}, call_id)]]
        host = hosts.load(framework)(folder, [refund], script, None if mode == "own" else runtime, **options)
        if action == "cancel":
            await host.gate.cancel(hosts.CONVERSATION, "the customer left")
            return
        work = asyncio.create_task(getattr(host, action)())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, work.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await work
        (folder / f"results-{os.getpid()}").write_text(json.dumps(await host.results()))
