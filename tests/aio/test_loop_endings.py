"""Hosts that drive their own loop: Ctrl-C under Python's default handler, and a loop closed with a runtime open."""

import asyncio
import contextlib
import gc
import inspect
import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

import actors
from actors.aio import _ctrl_c, open_runtime

from .kit import Slow, agent_of, result_of


@pytest.fixture
def loop():
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield loop
    assert signal.signal(signal.SIGINT, inherited) is signal.default_int_handler
    assert not trio.lowlevel.in_trio_run()


async def look():
    return "seen"


def interrupted(loop, main):
    """Run `main` until Ctrl-C comes out of the loop, and then clean up as such hosts do."""
    task = loop.create_task(main)
    with pytest.raises(KeyboardInterrupt):
        loop.run_until_complete(task)
    if task.cancel():
        with pytest.raises(asyncio.CancelledError):
            loop.run_until_complete(asyncio.wait_for(task, 60))
    return task


async def work_until_pressed(calls, presses=1):
    """Runs agents without end. Ctrl-C is pressed in the middle of whatever makes that many function calls."""
    agent, counter = agent_of(look), itertools.count()

    def press_at_that_call(frame, event, _):
        # A profiler also sees a coroutine pause and go on, where Python never runs a signal's handler.
        is_switch = event in ("call", "return") and frame.f_code.co_flags & inspect.CO_COROUTINE
        if not is_switch and next(counter) == calls:
            sys.setprofile(None)
            for _ in range(presses):
                signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    async with open_runtime() as runtime:
        sys.setprofile(press_at_that_call)
        while True:
            await runtime.run(agent, "go")


def test_ctrl_c_comes_out_of_the_loop_wherever_it_lands(loop):
    for calls in range(5, 12_000, 197):
        task = interrupted(loop, work_until_pressed(calls))
        assert task.cancelled() or isinstance(task.exception(), KeyboardInterrupt)
        assert not trio.lowlevel.in_trio_run()


@pytest.mark.usefixtures("loop")
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_comes_out_of_asyncio_run_however_often_it_is_pressed(presses):
    for calls in range(5, 12_000, 397):
        with pytest.raises(KeyboardInterrupt):
            asyncio.run(work_until_pressed(calls, presses))
        assert not trio.lowlevel.in_trio_run()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.usefixtures("loop")
def test_asyncio_run_has_its_handler_back_for_as_long_as_it_lasts():
    async def main():
        before = signal.getsignal(signal.SIGINT)
        async with open_runtime():
            pass
        assert signal.getsignal(signal.SIGINT) is before

    asyncio.run(main())
    with asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        runner.run(stack.enter_async_context(open_runtime()))
        runner.run(stack.aclose())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_interrupts_a_blocking_call_of_the_hosts_own_at_once(loop):
    async def main():
        async with open_runtime():
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)

    loop.run_until_complete(main())


def test_a_further_ctrl_c_breaks_into_a_tool_that_blocks_the_loop(loop, monkeypatch):
    monkeypatch.setattr(_ctrl_c, "_STUCK_SECONDS", -1)
    survived = []

    async def block():
        for press in (1, 2):
            signal.raise_signal(signal.SIGINT)
            survived.append(press)

    async def main():
        async with open_runtime() as runtime:
            await runtime.run(agent_of(block), "go")

    interrupted(loop, main())
    assert survived == [1]


def abandon(main, until):
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # asyncio reports each task that is left
    task = loop.create_task(main)
    loop.run_until_complete(until)
    loop.close()
    return task


def in_a_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_thread_opens_a_new_runtime_at_whatever_moment_its_last_loop_was_closed():
    agent = agent_of(look)

    async def once():
        hooks = sys.get_asyncgen_hooks()
        async with asyncio.timeout(60), open_runtime() as runtime:
            state = await runtime.run(agent, "go")
        assert sys.get_asyncgen_hooks() == hooks
        return state.output

    async def turns(count):
        for _ in range(count):
            await asyncio.sleep(0)

    def each_moment():
        for count in range(0, 80, 5):
            abandon(hold(), turns(count))
            assert asyncio.run(once()) == "done"
            assert not trio.lowlevel.in_trio_run()
        gc.collect()

    async def hold():
        async with open_runtime() as runtime:
            await runtime.run(agent, "go")

    in_a_thread(each_moment)


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_tool_that_a_closed_loop_cut_off_counts_as_after_a_crash(effect, tmp_path):
    async def hold(slow):
        async with open_runtime(tmp_path / "runs.db") as runtime:
            await runtime.start(slow.agent, "go", run_id="r")
            await asyncio.Future()

    async def resumed():
        agents = [agent_of(look, effect=effect)]
        async with asyncio.timeout(60), open_runtime(tmp_path / "runs.db", agents=agents) as runtime:
            return await (await runtime.get("r")).settle()

    def both():
        class Cut(Slow):
            async def work(self) -> str:
                self.entered.set()
                await asyncio.Future()

        slow = Cut(effect=effect)
        abandon(hold(slow), slow.entered.wait())
        return asyncio.run(resumed())

    state = in_a_thread(both)
    if effect == "read":
        assert (state.status, result_of(state).content) == (actors.Status.COMPLETED, "seen")
    else:
        assert [record.kind for record in state.pending] == ["in_doubt"]
