import itertools
import socket
import threading

import anyio
import httpx
import pytest
import trio

import actors.http
from actors.http import _json_out, _serve, _sse
from actors.testing import call
from tests.http.agents import WIRE, make, prompt
from tests.http.site import PATIENCE, TOKEN, Site, frames, items, problem, until


def test_a_runs_stream_resumes_from_the_last_event_id_and_a_drop_cancels_nothing(site, api):
    record = site.park()
    url = f"runs/{record.run_id}/events"
    with api.stream("GET", url) as stream:
        assert stream.headers["content-type"] == "text/event-stream"
        first = list(itertools.islice((frame for frame in frames(stream) if "data" in frame), 2))
    with api.stream("GET", f"{url}?after=0", headers={"last-event-id": first[-1]["id"]}) as stream:
        site.do(site.runtime.approve, record)
        rest = list(items(stream))
    assert [frame["data"] for frame in first] + rest == api.get(f"runs/{record.run_id}/history").json()[
        "items"
    ]
    assert rest[-1]["kind"] == "run_completed"
    assert api.get(url, headers={"last-event-id": str(rest[-1]["seq"])}).status_code == 204


def test_the_feed_resumes_after_a_restart_and_skips_nothing(loop, tmp_path):
    with Site(loop, tmp_path / "runs.db") as site:
        site.park()
        with site.client().stream("GET", "events?after=now") as stream:
            place = next(frames(stream))["id"]
        missed = [site.park().id]
        site.stop()
        site.start()
        resumed = {
            "params": {"after": "now", "kind": "approval_requested"},
            "headers": {"last-event-id": place},
        }
        with site.client().stream("GET", "events", **resumed) as stream:
            missed.append(site.park().id)
            assert [event["record_id"] for event in itertools.islice(items(stream), 2)] == missed


def test_live_text_comes_before_its_reply_is_stored_and_starts_afresh_on_a_resume(site, api):
    run = site.do(site.runtime.start, "writer", "hang")
    with api.stream("GET", f"runs/{run.id}/events?live=true") as stream:
        assert until(items(stream), "text_delta")[-1] == {"kind": "text_delta", "text": "Once upon"}
    with api.stream("GET", f"runs/{run.id}/events?live=true", headers={"last-event-id": "0"}) as stream:
        events = items(stream)
        assert next(events) == {"kind": "text_reset"}
        site.do(run.cancel)
        assert "".join(one["text"] for one in events if one["kind"] == "text_delta") == "Once upon"


def test_a_bad_place_or_kind_is_refused_before_the_stream_opens(site, api):
    for path in ("events", f"runs/{site.park().run_id}/events"):
        assert problem(api.get(path, headers={"last-event-id": "x"})) == (422, "invalid_arguments")
    assert problem(api.get("events?kind=nothing")) == (422, "invalid_arguments")


@pytest.mark.parametrize("path", ["events", "runs/r/events"])
def test_an_idle_stream_beats_and_ends_when_access_is_taken_away(loop, monkeypatch, path):
    monkeypatch.setattr(_sse, "BEAT_SECONDS", 0.02)
    users = {"ann"}
    # Only the question with no run is refused, since access may be lost between it and the question about the run.
    with Site(loop, authorize=lambda request, action, run: "ann" if users or run else None) as site:
        site.park(run_id="r")
        with site.client().stream("GET", path) as stream:
            found = frames(stream)
            assert {"": "alive"} in found
            users.clear()
            last = list(found)[-1]
    assert (last["event"], last["data"]["code"]) == ("problem", "unauthorized")


def test_streams_are_limited_and_a_dropped_one_frees_its_place(loop):
    with Site(loop, authorize=lambda *_: "ann", streams=1) as site:
        api = site.client()

        def opens():
            with api.stream("GET", "events") as stream:
                return stream.is_success

        with api.stream("GET", "events"):
            assert problem(api.get("events")) == (503, "too_many_streams")
            assert api.get("runs").is_success
        assert any(opens() or site.do(anyio.sleep, 0.1) for _ in range(PATIENCE * 10))


async def test_a_client_that_takes_nothing_for_a_minute_is_dropped(autojump_clock):
    scope = {"type": "http", "method": "GET", "path": "/events", "query_string": b""}

    async def never_take_a_body(message):
        if message["type"] == "http.response.body":
            await trio.sleep_forever()
        assert message["status"] == 200

    async with actors.open_runtime() as runtime:
        app, began = actors.http.app(runtime, authorize=lambda *_: "ann", hosts=["*"]), trio.current_time()
        with trio.fail_after(600):
            await app(scope | {"headers": []}, trio.sleep_forever, never_take_a_body)
        assert trio.current_time() - began == pytest.approx(60)


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="only Linux drops such a connection")
def test_the_server_lets_go_of_a_connection_that_is_not_read(loop, monkeypatch):
    ended, stream = threading.Event(), _sse.EventStream.__call__

    async def stream_and_tell(*args):
        try:
            await stream(*args)
        finally:
            ended.set()

    monkeypatch.setattr(_sse.EventStream, "__call__", stream_and_tell)
    for module in (_json_out, _serve):
        monkeypatch.setattr(module, "STALL_SECONDS", 1)
    with Site(loop) as site, socket.socket() as deaf:
        for _ in range(16):
            site.do(site.runtime.run, "clerk", "x" * 250_000)
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.connect(("127.0.0.1", site.port))
        deaf.sendall(
            f"GET /events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
        )
        assert ended.wait(PATIENCE / 3)


async def test_a_stranger_takes_no_place_among_the_streams(autojump_clock):
    async def authorize(request, action, run):
        return request.headers.get("authorization") or await trio.sleep_forever()

    async with actors.open_runtime(agents=make()) as runtime, trio.open_nursery() as nursery:
        await runtime.run("clerk", "Hi", run_id="r")
        transport = httpx.ASGITransport(actors.http.app(runtime, authorize=authorize, streams=1))
        api = httpx.AsyncClient(transport=transport, base_url="http://localhost")
        nursery.start_soon(api.get, "events")
        await trio.sleep(1)
        assert (await api.get("runs/r/events", headers={"authorization": "ann"})).status_code == 200
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize("leaving", ["break", "close from another task"])
def test_a_host_that_leaves_run_stream_leaks_nothing_and_the_run_goes_on(site, leaving):
    async def leave(run_id):
        stream = (await site.runtime.get(run_id)).stream()
        await anyio.wait_all_tasks_blocked()
        before = {task.id for task in anyio.get_running_tasks()}
        async with anyio.create_task_group() as group:
            async for item in stream:
                if getattr(item, "kind", None) == "approval_requested":
                    if leaving == "break":
                        break
                    group.start_soon(close_once_blocked, stream)
        await anyio.wait_all_tasks_blocked()
        return {task.id for task in anyio.get_running_tasks()} - before

    async def close_once_blocked(stream):
        await anyio.wait_all_tasks_blocked()
        await stream.aclose()

    record = site.park()
    assert site.do(leave, record.run_id) == set()
    site.do(site.runtime.approve, record)
    assert site.settle(record.run_id).output == "refunded 7"


@pytest.mark.parametrize("path", ["events", "runs/r/events"])
def test_head_on_a_stream_ends_at_once_and_leaves_the_connection_and_the_place_free(loop, path):
    with Site(loop, authorize=lambda *_: "ann", streams=1) as site:
        site.park(run_id="r")
        api = site.client()
        for _ in range(2):
            reply = api.head(path)
            assert (reply.status_code, reply.headers["content-type"]) == (200, "text/event-stream")
        assert api.get("runs").is_success


def test_a_sessions_stream_has_the_run_that_an_outcome_starts_and_nothing_of_anyone_elses(shared):
    hers = shared.park(WIRE, agent="patient", owner="ann", session="hers")
    other = shared.park(WIRE, agent="patient", owner="ann", session="other")
    asked = {"after": "now", "kind": "run_started", "session": "hers"}
    with (
        shared.client("ann").stream("GET", "events", params=asked) as ann,
        shared.client("bob").stream("GET", "events", params=asked) as bob,
    ):
        for record in (other, hers):
            shared.settle(shared.do(shared.runtime.approve, record).run_id)
        [outcome] = next(items(ann))["prompt"]["content"]
        assert (outcome["type"], outcome["run_id"]) == ("background_result", hers.run_id)
        his = shared.do(
            shared.runtime.start,
            "clerk",
            "Hi",
            session="hers",
            metadata={"started_by": "bob"},
            if_busy="queue",
        )
        assert next(items(bob))["run_id"] == his.id


def test_a_stream_marks_dropped_progress_and_has_what_a_cancelled_tool_had_so_far(site, api):
    run = site.do(site.runtime.start, "clerk", prompt(call("chatter")))
    with api.stream("GET", f"runs/{run.id}/events?live=true") as stream:
        seen = items(stream)
        assert until(seen, "progress")[-1]["dropped"]
        site.do(run.cancel)
        assert until(seen, "tool_completed")[-1]["content"]["so_far"] == "three lines"
