"""On Trio, a Ctrl-C that lands in a task of a runtime or of a server comes out in the host's main task."""

import contextlib
import signal
import socket
import weakref
from urllib.parse import urlsplit

import h11
import pytest
import trio
from starlette.routing import Route

import actors
import actors.http
from actors.testing import ScriptedModel, call

PATIENCE = 30


@pytest.fixture(autouse=True)
def default_handler():
    """Trio handles the signal only if Python's own handler is in place, which a background job's is not."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, inherited) is signal.default_int_handler


def press(*_):
    signal.raise_signal(signal.SIGINT)


def press_in_a_finalizer():
    weakref.finalize(set(), press)


def assert_interrupted(main):
    async def patiently():
        with trio.fail_after(PATIENCE):
            await main()

    with pytest.raises(KeyboardInterrupt):
        trio.run(patiently)


async def serve_until_pressed():
    """A client asks for a stream of events, and Ctrl-C comes while the server begins to send them."""

    def subscribe(link):
        client = clients.enter_context(socket.create_connection(("127.0.0.1", urlsplit(link).port)))
        client.sendall(b"GET /runs/r/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer t\r\n\r\n")

    @actors.tool(approval=True)
    async def pay():
        """Pay."""

    with contextlib.ExitStack() as clients:
        async with actors.open_runtime() as runtime:
            agent = actors.Agent("clerk", model=ScriptedModel(call("pay")), tools=[pay])
            await (await runtime.start(agent, "Go", run_id="r")).settle()
            await actors.http.serve(runtime, port=0, token="t", on_ready=subscribe)


@pytest.mark.parametrize(
    ("owner", "name"),
    [(h11.Connection, "next_event"), (Route, "matches"), (h11.Connection, "send")],
)
def test_it_stops_a_server_in_whichever_library_it_lands(monkeypatch, owner, name):
    original, presses = getattr(owner, name), [press]

    def pressing(*args, **options):
        if presses:
            presses.pop()()
        return original(*args, **options)

    monkeypatch.setattr(owner, name, pressing)
    assert_interrupted(serve_until_pressed)


def test_it_stops_a_server_if_it_lands_in_a_finalizer(monkeypatch):
    async def write(*_, **__):
        press_in_a_finalizer()

    monkeypatch.setattr("actors.http._sse.Writer.raw", write)
    assert_interrupted(serve_until_pressed)


@pytest.mark.parametrize("pressing", [press, press_in_a_finalizer])
def test_it_cancels_the_run_if_it_lands_in_a_task_that_a_tool_started(pressing):
    async def part():
        pressing()
        await trio.sleep_forever()

    @actors.tool
    async def fan_out():
        """Work in a task."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(part)

    async def main():
        agent = actors.Agent("clerk", model=ScriptedModel(call("fan_out"), "Done"), tools=[fan_out])
        async with actors.open_runtime() as runtime:
            try:
                await runtime.run(agent, "Go", run_id="r")
            finally:
                assert (await (await runtime.get("r")).state()).status == "cancelled"

    assert_interrupted(main)


def test_it_is_not_swallowed_by_a_tool_if_the_hosts_handler_calls_trios():
    @actors.tool
    async def work():
        """Work."""
        press()
        await trio.sleep_forever()

    async def main():
        trios = signal.getsignal(signal.SIGINT)
        signal.signal(signal.SIGINT, lambda number, frame: trios(number, frame))
        agent = actors.Agent("clerk", model=ScriptedModel(call("work"), "Done"), tools=[work])
        try:
            async with actors.open_runtime() as runtime:
                await runtime.run(agent, "Go")
        finally:
            signal.signal(signal.SIGINT, trios)

    assert_interrupted(main)


def test_the_hosts_own_code_is_interrupted_in_place():
    async def main():
        async with actors.open_runtime():
            with pytest.raises(KeyboardInterrupt):
                press()

    trio.run(main)


def test_runtimes_may_close_in_any_order():
    async def hold(task_status):
        with trio.CancelScope() as scope:
            async with actors.open_runtime():
                task_status.started(scope)
                await trio.sleep_forever()

    async def main():
        trios = signal.getsignal(signal.SIGINT)
        async with trio.open_nursery() as outer:
            async with trio.open_nursery() as inner:
                first, second = await inner.start(hold), await outer.start(hold)
                first.cancel()
            assert signal.getsignal(signal.SIGINT) is not trios
            second.cancel()
        assert signal.getsignal(signal.SIGINT) is trios

    trio.run(main)


def test_a_handler_that_the_host_set_stays():
    async def main():
        with trio.open_signal_receiver(signal.SIGINT) as signals:
            hosts = signal.getsignal(signal.SIGINT)
            async with actors.open_runtime():
                assert signal.getsignal(signal.SIGINT) is hosts
                press()
                assert await anext(signals) == signal.SIGINT

    trio.run(main)
