"""Calls over the two HTTP transports."""

import sys

import httpx2
import pytest
import trio
import trio.testing
from starlette.responses import JSONResponse, Response

import actors
from actors.testing import call, tool_results
from tests.mcp_servers.helping import HERE, agent_of
from tests.mcp_servers.sites import TOKEN, serving

EVERY_KIND = pytest.mark.parametrize("kind", ["new", "old", "sse"])


@EVERY_KIND
async def test_calls_carry_the_headers_and_a_cancel_stops_the_servers_work(kind):
    async with serving(kind) as (site, runtime):
        headers = [call("header", name=name) for name in ("x-tenant", "authorization")]
        version, *said = await runtime.call_tools(
            site.agent, [call("version"), call("add", a=1, b=2), *headers]
        )
        assert (version.content >= "2026") == (kind == "new")
        assert [each.content for each in said] == [{"sum": 3}, "north", "[redacted]"]
        run = await runtime.start_tools(site.agent, [call("hang")])
        await site.started.wait()
        await run.cancel()
        await site.stopped.wait()


async def ask_at_once(runtime, agent):
    runs = [
        await runtime.start_tools(agent, [call("ask", question=f"{id}c{n}") for n in (1, 2)], run_id=id)
        for id in "ab"
    ]
    cursor = runtime.questions()
    questions = [await anext(cursor) for _ in range(4)]
    for question in reversed(questions):
        assert question.question == question.run_id + question.tool_call_id
        await runtime.answer(question, {"name": question.question})
    said = [each.content for run in runs for each in (await run.wait()).results]
    assert said == ["ac1", "ac2", "bc1", "bc2"]


@pytest.mark.parametrize("kind", ["new", "old"])
async def test_questions_that_are_open_at_once_are_each_on_their_own_call(kind):
    async with serving(kind) as (site, runtime):
        await ask_at_once(runtime, site.agent)


async def test_the_new_protocol_does_the_same_on_stdio():
    toolset = actors.mcp.stdio(sys.executable, HERE / "sdk_server.py", approval=False)
    async with actors.open_runtime() as runtime:
        await ask_at_once(runtime, agent_of(toolset))


async def test_the_new_protocol_reports_a_changed_list():
    async with serving("new") as (site, runtime):
        await runtime.call_tools(site.agent, [call("grow")])
        with trio.fail_after(30):  # the report comes on a stream of its own
            while (await runtime.call_tools(site.agent, [call("grown")]))[0].is_error:
                await trio.sleep(0.01)


@EVERY_KIND
async def test_a_server_that_goes_away_in_mid_call_leaves_it_in_doubt(kind):
    async with serving(kind) as (site, runtime):
        await runtime.start_tools(site.agent, [call("hang")])
        await site.started.wait()
        site.scope.cancel()
        assert (await anext(runtime.in_doubt())).tool_name == "hang"


async def test_a_server_that_went_away_before_the_call_gives_a_plain_error():
    async with serving("old") as (site, runtime):
        await runtime.call_tools(site.agent, [call("version")])
        site.scope.cancel()
        await trio.testing.wait_all_tasks_blocked(0.1)
        [said] = await runtime.call_tools(site.agent, [call("version")])
        assert said.is_error and "did not reach the MCP server site, so it did not run" in said.text


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("old", Response(status_code=504)),
        ("old", Response("<html>", media_type="text/html")),
        ("old", Response("{", media_type="application/json")),
        ("old", Response(media_type="text/event-stream")),
        ("sse", Response(status_code=504)),
    ],
)
async def test_a_gateways_failure_leaves_the_call_in_doubt(kind, fault):
    async with serving(kind) as (site, runtime):
        await runtime.call_tools(site.agent, [call("version")])
        site.fault = fault
        run = await runtime.start_tools(site.agent, [call("add", a=1, b=2)])
        await runtime.retry(await anext(runtime.in_doubt()))
        assert (await run.wait()).results[0].content == {"sum": 3}


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "failed: it answered with HTTP status 401"), (404, "did not run")]
)
async def test_a_refused_request_is_a_plain_error_and_the_next_one_works(status, cause, caplog):
    caplog.set_level("INFO")
    body = f'{{"jsonrpc": "2.0", "id": null, "error": {{"code": -32000, "message": "not {TOKEN}"}}}}'
    async with serving("old") as (site, runtime):

        def fail_next(request):
            site.fault = Response(body, status, media_type="application/json")
            return call("version")

        turns = [fail_next, call("add", a=1, b=2)]
        agent = actors.Agent(name="b", model=agent_of(turns=turns).model, tools=[site.toolset()])
        refused, added = tool_results(await runtime.run(agent, "go"))
    assert refused.is_error and cause in refused.text and added.content == {"sum": 3}
    assert TOKEN not in refused.text + caplog.text


@pytest.mark.parametrize("kind", ["new", "sse"])
async def test_a_server_that_refuses_the_connection_fails_the_run_with_the_status(kind):
    async with serving(kind) as (site, runtime):
        site.app = Response(status_code=401)
        state = await runtime.run(site.agent, "go")
    assert "the server site is not available: it answered with HTTP status 401" in state.error


@pytest.mark.parametrize("sse", [False, True])
async def test_a_key_in_the_url_reaches_no_error_or_log(sse, caplog):
    caplog.set_level("INFO")
    key = "hunter2" * 3
    error = {"code": -32000, "message": f"Cannot POST /{key}/mcp"}
    async with serving("old") as (site, runtime):
        site.app = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 404)
        url = site.url.replace("//", "//ann:hunter2-a@") + f"/{key}/mcp?key=hunter2-b"
        state = await runtime.run(agent_of(actors.mcp.http(url, sse=sse)), "go")
        async with httpx2.AsyncClient(trust_env=False) as hosts_own:
            await hosts_own.get(f"{site.url}/own?page=2")
    assert "HTTP status 404" in state.error
    assert f'{site.url} "HTTP/1.1 404' in caplog.text and "/own?page=2" in caplog.text
    assert "hunter2" not in state.error + caplog.text


async def test_a_json_answer_over_the_limit_is_not_read_and_leaves_the_call_in_doubt(monkeypatch):
    async def endless(scope, receive, send):
        headers = [(b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b" " * 200_000, "more_body": True})
        await trio.sleep_forever()

    monkeypatch.setattr("actors.mcp._web.MESSAGE_BYTES", 100_000)
    async with serving("old") as (site, runtime):
        await runtime.call_tools(site.agent, [call("version")])
        site.fault = endless
        await runtime.start_tools(site.agent, [call("add", a=1, b=2)])
        with trio.fail_after(20):
            assert (await anext(runtime.in_doubt())).tool_name == "add"
