"""A plain tool whose threads never end uses up its own share, and nothing else."""

import threading

import pytest
import trio
import trio.testing

import actors
from actors.testing import call
from tests.runtime.kit import contents, did_not_run, errors, may_have_taken_effect, scripted


@pytest.fixture
def service():
    """Hangs whoever waits for it, until it is set."""
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize("by_cancel", [False, True])
async def test_however_many_tools_hang_each_stops_only_itself(mock_clock, service, by_cancel, caplog):
    def lookup() -> str:
        service.wait()
        return "found"

    async def call_once(agent, name):
        run = await runtime.start(agent, name)
        await trio.testing.wait_all_tasks_blocked()
        async with trio.open_nursery() as nursery:
            if by_cancel:
                nursery.start_soon(run.cancel)
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(6)
        return errors(await run.wait())[0]

    def turn(request):
        return call(request.messages[0].text) if len(request.messages) == 1 else "done"

    names = ["first", "second", "third"]
    hanging = [actors.tool(lookup, name=name, effect="read", timeout=1) for name in names]
    agent = scripted(turn, tools=[*hanging, actors.tool(lambda: "fine", name="healthy")])
    async with actors.open_runtime(limits=actors.Limits(concurrent_tools=3, abandoned_threads=2)) as runtime:
        for name in names:
            *hung, refused = [await call_once(agent, name) for _ in range(3)]
            assert all(map(may_have_taken_effect, hung))
            assert did_not_run(refused) and f"{name} is not responding" in refused
        assert contents(await runtime.run(agent, "healthy")) == ["fine"]
        assert "Limits.abandoned_threads" in caplog.text
        service.set()
        while contents(await runtime.run(agent, "first")) != ["found"]:
            pass


async def test_a_call_for_which_the_system_has_no_thread_is_said_not_to_have_run(monkeypatch):
    def refuse(*args, **options):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("trio._threads.start_thread_soon", refuse)
    async with actors.open_runtime() as runtime:
        state = await runtime.run(scripted(call("pay"), tools=[actors.tool(lambda: 1, name="pay")]), "Go")
    assert did_not_run(errors(state)[0]) and "no thread for pay" in errors(state)[0]
