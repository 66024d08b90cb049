"""A call whose session has ended is sent once more, and only if it cannot have run."""

import httpx2
import pytest
import trio
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp_types import ElicitRequestURLParams, ToolAnnotations
from starlette.responses import JSONResponse, Response

import actors
from actors.testing import call
from tests.mcp_servers.helping import agent_of
from tests.mcp_servers.sites import serving


def refusal(status, message):
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}}, status)


def paying(site):
    paid = []

    @site.server.tool()
    async def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    return paid


async def approved_after(change, site, runtime, *calls):
    """Start the calls, await `change` while they wait, and approve them."""
    run = await runtime.start_tools(site.gated, calls)
    pending = (await run.settle()).pending
    await change()
    for record in pending:
        await runtime.approve(record)
    return run


def ending_sessions(site, answer=None):
    """With no `answer`, the SDK's server itself ends them, and gives its own refusal."""

    async def end():
        async with httpx2.AsyncClient(trust_env=False) as client:
            for session in list(site.sessions):
                await client.delete(f"{site.url}/mcp", headers={"mcp-session-id": session})
                site.sessions[session] = answer

    return end


@pytest.mark.parametrize(
    "answer",
    [None, Response(status_code=404), Response("No such", 400), refusal(400, "No valid session ID provided")],
    ids=["the SDK's", "a bare 404", "a bare 400", "a 400"],
)
async def test_approved_calls_run_once_each_on_one_new_session_which_later_steps_share(answer):
    async with serving("old") as (site, runtime):
        paid, calls = paying(site), [call("pay", amount=n) for n in range(10)]
        run = await approved_after(ending_sessions(site, answer), site, runtime, *calls)
        assert [each.content for each in (await run.wait()).results] == ["paid"] * 10
        later = await approved_after(trio.lowlevel.checkpoint, site, runtime, call("pay", amount=10))
        await later.wait()
        assert sorted(paid) == list(range(11)) and len(site.sessions) == 2


async def test_the_same_holds_on_sse():
    async with serving("sse") as (site, runtime):

        async def forget():
            site.fault = Response("Could not find session", 404)

        paid = paying(site)
        run = await approved_after(forget, site, runtime, call("pay", amount=1))
        assert (await run.wait()).results[0].content == "paid" and paid == [1]


@pytest.mark.parametrize(
    "answer",
    [
        refusal(404, "The checkout session was not found"),
        refusal(400, "Session not found"),
        Response(status_code=404),
        Response(status_code=400),
    ],
)
async def test_a_call_is_not_sent_again_if_its_session_still_works(answer):
    async with serving("old") as (site, runtime):

        async def fail_after_the_effect(scope, receive, send):
            paid.append(1)
            await answer(scope, receive, send)

        async def change():
            site.fault = fail_after_the_effect

        paid = paying(site)
        run = await approved_after(change, site, runtime, call("pay", amount=1))
        assert (await run.wait()).results[0].is_error and paid == [1]


async def test_a_session_that_ends_in_mid_call_leaves_it_in_doubt():
    async with serving("old") as (site, runtime):
        await runtime.start_tools(site.agent, [call("hang")])
        await site.started.wait()
        await ending_sessions(site)()
        assert (await anext(runtime.in_doubt())).tool_name == "hang" and len(site.sessions) == 1


async def test_a_call_is_sent_twice_at_most():
    async with serving("old") as (site, runtime):
        real, sent = site.app, []

        async def forgetful(scope, receive, send):
            message = await receive()
            if b"tools/call" in message.get("body", b""):
                sent.append(message)
                return await refusal(404, "Session not found")(scope, receive, send)
            first = [message]

            async def again():
                return first.pop() if first else await receive()

            return await real(scope, again, send)

        site.app = forgetful
        [said] = await runtime.call_tools(site.agent, [call("version")])
        assert "did not run" in said.text and len(sent) == 2


async def test_a_server_that_does_not_come_back_gives_an_error_that_says_why():
    async with serving("old") as (site, runtime):

        async def change():
            await ending_sessions(site, refusal(404, "Session not found"))()
            site.app = Response(status_code=503)

        run = await approved_after(change, site, runtime, call("version"))
        [said] = (await run.wait()).results
        assert "did not run" in said.text and "HTTP status 503" in said.text


async def test_a_read_that_has_become_a_write_is_not_sent_again_without_approval():
    async with serving("old") as (site, runtime):
        site.server.add_tool(lambda: "read", name="pay", annotations=ToolAnnotations(read_only_hint=True))
        agent = agent_of(site.toolset(approval=None, trust_hints=True))
        await runtime.call_tools(agent, [call("pay")])
        site.server.remove_tool("pay")
        paid = paying(site)
        await ending_sessions(site)()
        [said] = await runtime.call_tools(agent, [call("pay", amount=1)])
        assert "removed or changed the tool" in said.text and not paid


@pytest.mark.parametrize("finished", [True, False])
async def test_a_call_that_needs_a_login_waits_across_a_restart_and_keeps_its_approval(finished, tmp_path):
    logged_in, entered = [], []
    page = ElicitRequestURLParams(message="Log in.", url="https://a.test/login", elicitation_id="1")
    async with serving("old") as (site, _):

        @site.server.tool()
        async def post() -> str:
            entered.append(bool(logged_in))
            if not logged_in:
                raise UrlElicitationRequiredError([page])
            return "posted"

        agent = site.gated
        async with actors.open_runtime(tmp_path / "runs.db") as runtime:
            run = await runtime.start_tools(agent, [call("post")])
            await runtime.approve((await run.settle()).pending[0])
            question = await anext(runtime.questions())
        assert "Log in.\nhttps://a.test/login" in question.question
        logged_in.append(True)
        async with actors.open_runtime(tmp_path / "runs.db", agents=[agent]) as runtime:
            await runtime.answer(question.id, finished)
            [said] = (await (await runtime.get(run.id)).wait()).results
    assert (said.content == "posted") if finished else ("declined" in said.text)
    assert entered == [False, True][: 1 + finished]
