"""Large requests, large replies and clients that stop reading."""

import collections
import gc
import itertools
import json
import subprocess
import sys
import tracemalloc

import pytest
import trio

import actors.http
from actors import _views
from actors._core.data.values import PlainCopy
from actors.http import _json_in, _json_out, _sse
from actors.testing import ScriptedModel, call
from tests.http.agents import REFUND, make, prompt
from tests.http.direct import ask, call_app
from tests.outside import ROOT, require

PAGE = "x" * 400_000
FOLLOW = json.dumps({"threadId": "s", "runId": "1", "messages": []}).encode()


@actors.tool(effect="read")
async def page() -> str:
    """Read a page."""
    return PAGE


async def read_pages(runtime, count):
    agent = actors.Agent("reader", model=ScriptedModel(*[call("page")] * count, "Done."), tools=[page])
    await runtime.run(agent, "Read", run_id="r", session="s")


class StepCounter(trio.abc.Instrument):
    steps = 0

    def before_task_step(self, task):
        self.steps += 1


def open_to_all(runtime):
    return actors.http.app(runtime, authorize=lambda *_: "ann")


def test_every_refusal_is_small_and_fits_under_a_cap_on_memory_and_cpu_time():
    require(sys.platform == "linux", "needs Linux to cap a process's memory")
    command = [sys.executable, "-m", "tests.http.capped_refusals"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(replies) > 100
    assert [one for one in replies if one[1] not in (400, 404, 413, 422) or one[2] > 4096] == []


@pytest.mark.parametrize(
    "path", ["/runs/r/send", "/runs/r/cancel", "/records/approval_r_c1/approve", "/sessions/s/revoke"]
)
async def test_a_body_is_not_decoded_for_a_caller_who_may_not_touch_what_the_path_names(path):
    async with actors.open_runtime(agents=make()) as runtime:
        await (await runtime.start("clerk", REFUND, run_id="r", session="s")).settle()
        for authorize, status in [
            (lambda request, action, run: True, 400),
            (lambda request, action, run: run is None, 404),
            (lambda request, action, run: run is None or action == "read", 403),
        ]:
            assert (await ask(actors.http.app(runtime, authorize=authorize), "POST", path, b"{"))[0] == status


async def test_a_long_thread_from_the_client_is_decoded_in_many_turns_of_the_loop(monkeypatch):
    monkeypatch.setattr("actors._pacing._SLICE_SECONDS", -1)
    thread = [{"id": str(n), "role": "user", "content": f"{n}, {{"} for n in range(50_000)]
    body, turns, sizes = json.dumps({"threadId": "s", "runId": "1", "messages": thread}).encode(), [], []
    decode = _json_in._DECODER.decode

    def decode_and_note(text):
        sizes.append(len(text))
        turns.append(counter.steps)
        return decode(text)

    monkeypatch.setattr(_json_in._DECODER, "decode", decode_and_note)
    trio.lowlevel.add_instrument(counter := StepCounter())
    async with actors.open_runtime(agents=make()) as runtime:
        await ask(open_to_all(runtime), "POST", "/agui/clerk", body)
        assert (await runtime.session_messages("s"))[0].text == thread[-1]["content"]
    assert sum(sizes) > 0.99 * len(body) and max(sizes) <= _json_in.SLICE + 1
    assert len(set(turns)) == len(turns)


@pytest.mark.parametrize(
    "path", ["/runs/r", "/runs/r/history", "/sessions/s/messages", "/runs/r/events", "/agui/reader"]
)
async def test_a_long_reply_goes_out_whole_in_small_pieces(path):
    async with actors.open_runtime() as runtime:
        await read_pages(runtime, 3)
        method, body = ("POST", FOLLOW) if "agui" in path else ("GET", b"")
        status, pieces = await ask(open_to_all(runtime), method, path, body)
    assert status == 200 and max(map(len, pieces)) <= 2 * _json_out.PIECE
    lines = b"".join(pieces).splitlines()
    values = [json.loads(line.removeprefix(b"data: ")) for line in lines if line.startswith((b"data", b"{"))]
    assert json.dumps(values).count(f'"{PAGE}"') == 3


@pytest.mark.parametrize("path", ["/events", "/runs/r/events", "/agui/reader"])
async def test_a_stalled_stream_holds_one_event_and_not_the_thread_or_the_request(path):
    count = 20
    padded = json.dumps(json.loads(FOLLOW) | {"state": PAGE * 10}).encode()
    method, body = ("POST", padded) if "agui" in path else ("GET", b"")
    stalled, taken = trio.Event(), 0

    async def take_most_and_stall(message):
        nonlocal taken
        if (taken := taken + len(message.get("body", b""))) > (count - 2) * len(PAGE):
            stalled.set()
            await trio.sleep_forever()

    async with actors.open_runtime() as runtime, trio.open_nursery() as nursery:
        await read_pages(runtime, count)
        app = open_to_all(runtime)
        tracemalloc.start()
        try:
            nursery.start_soon(call_app, app, method, path, body, b"", take_most_and_stall)
            await stalled.wait()
            gc.collect()
            held = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
        nursery.cancel_scope.cancel()
    assert held < 8 * len(PAGE)


async def test_a_stream_that_is_refused_in_mid_event_says_nothing_inside_it(autojump_clock):
    users, pieces = {"ann"}, []

    async def take_slowly(message):
        pieces.append(message.get("body", b""))
        if len(pieces[-1]) >= _json_out.PIECE:
            await trio.sleep(_sse.BEAT_SECONDS * 0.7)
            if sum(map(len, pieces)) > 3 * _json_out.PIECE:
                users.clear()

    async with actors.open_runtime() as runtime:
        await read_pages(runtime, 1)
        app = actors.http.app(runtime, authorize=lambda *_: next(iter(users), None))
        await call_app(app, "GET", "/runs/r/events", b"", b"", take_slowly)
    unfinished = b"".join(pieces).rpartition(b"\n\n")[2]
    assert 2 * _json_out.PIECE < len(unfinished) < len(PAGE) and unfinished.count(b"\n") == 1


async def test_a_client_that_stops_taking_a_long_reply_is_dropped(autojump_clock):
    async def never_take_a_body(message):
        await (trio.sleep_forever() if "body" in message else trio.sleep(0))

    async with actors.open_runtime() as runtime:
        await read_pages(runtime, 1)
        began = trio.current_time()
        await call_app(open_to_all(runtime), "GET", "/runs/r", b"", b"", never_take_a_body)
        assert trio.current_time() - began == pytest.approx(_json_out.STALL_SECONDS)


async def test_a_run_that_idle_streams_do_not_want_makes_them_ask_and_send_nothing(autojump_clock):
    calls = itertools.count()

    async def send(message):
        next(calls)

    async with actors.open_runtime(agents=make()) as runtime, trio.open_nursery() as nursery:
        await runtime.start("clerk", REFUND, run_id="r")
        await runtime.start("writer", "hang", session="s")
        app = actors.http.app(runtime, authorize=lambda *_: bool(1 + next(calls)))
        nursery.start_soon(call_app, app, "GET", "/events", b"", b"kind=approval_requested", send)
        nursery.start_soon(call_app, app, "GET", "/runs/r/events", b"", b"live=true", send)
        nursery.start_soon(call_app, app, "POST", "/agui/writer", FOLLOW, b"", send)
        await trio.sleep(1)
        before = next(calls)
        await runtime.run("clerk", "Hi")
        await trio.sleep(1)
        assert next(calls) == before + 1
        nursery.cancel_scope.cancel()


async def test_a_page_of_many_runs_is_full():
    async with actors.open_runtime(agents=make()) as runtime:
        ids = [(await runtime.start("clerk", "Hi")).id for _ in range(130)]
        _, pieces = await ask(open_to_all(runtime), "GET", "/runs", query=b"limit=120")
    assert [one["run_id"] for one in json.loads(b"".join(pieces))["items"]] == ids[:120]


@pytest.mark.parametrize(
    "tool", [call("refund", order=7), call("ship"), call("export"), call("charge")], ids=lambda one: one.name
)
async def test_a_record_is_shown_as_its_payload_with_no_copy_of_what_may_be_large(tool):
    async with actors.open_runtime(agents=make(), deps=[]) as runtime:
        [record] = (await (await runtime.start("clerk", prompt(tool))).settle()).pending
    shown = _views.record(record)
    payload = actors.records.dump(record)["payload"]
    assert shown.keys() - payload.keys() <= {"id", "kind", "call_id", "tool_name"}
    assert {name: shown[name] for name in payload} == payload
    assert shown["metadata"] is record.metadata


async def test_a_decided_record_is_shown_with_its_whole_decision():
    async with actors.open_runtime(agents=make(), deps=[]) as runtime:
        [record] = (await (await runtime.start("clerk", REFUND)).settle()).pending
        record = await runtime.approve(
            record, by="ann", arguments={"order": 8, "note": ""}, sandbox=["no network"]
        )
    assert actors.records.dump(record)["payload"].items() <= _views.record(record).items()


@pytest.mark.parametrize(
    ("path", "field", "more", "status"),
    [
        ("/runs", "metadata", {"agent": "clerk", "prompt": "Hi"}, 201),
        ("/records/approval_r_c1/approve", "arguments", {}, 422),
        ("/records/approval_r_c1/approve", "sandbox", {}, 200),
        ("/records/approval_r_c1/amend", "arguments", {}, 422),
        ("/records/input_r_c2/answer", "value", {}, 422),
    ],
)
async def test_a_value_of_many_parts_is_taken_in_over_many_turns_of_the_loop(
    path, field, more, status, monkeypatch
):
    copied_in_turn, advance = collections.Counter(), PlainCopy.advance

    def advance_and_note(copy, *steps):
        before = copy.counted
        advance(copy, *steps)
        copied_in_turn[turns.steps] += copy.counted - before

    body = json.dumps({field: {"order": [0] * 100_000}, **more}).encode()
    async with actors.open_runtime(agents=make(), deps=[]) as runtime:
        await (
            await runtime.start("clerk", prompt(call("refund", order=7), call("ship")), run_id="r")
        ).settle()
        monkeypatch.setattr(PlainCopy, "advance", advance_and_note)
        trio.lowlevel.add_instrument(turns := StepCounter())
        assert (await ask(open_to_all(runtime), "POST", path, body))[0] == status
    assert copied_in_turn.total() >= 200_000 and max(copied_in_turn.values()) < 50_000
