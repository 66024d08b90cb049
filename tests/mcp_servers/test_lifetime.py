import os
import signal

import pytest
import trio

import actors
from actors.testing import call, tool_results
from tests.mcp_servers.helping import agent_of, processes, results, until


async def test_runs_share_one_server_which_outlives_the_run_that_started_it(plain):
    agent = agent_of(turns=[call("read")])
    agent = actors.Agent(name="a", model=agent.model, tools=lambda state: [plain()])
    async with actors.open_runtime() as runtime:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(runtime.run, agent, "first")
        await runtime.run(agent, "second")
    assert plain.calls() == ["read", "read"]
    [pid] = plain.heard("pid")
    assert pid not in processes()


@pytest.mark.parametrize("quirks", [(), ("parent",)], ids=["alone", "its child holds the pipe"])
async def test_a_write_whose_server_dies_is_in_doubt_and_the_next_call_gets_a_new_server(
    plain, quirks, caplog
):
    async with actors.open_runtime() as runtime:
        run = await runtime.start(agent_of(plain(*quirks), turns=[call("die"), call("read")]), "go")
        doubt = await anext(runtime.in_doubt())
        await runtime.resolve(doubt, "it had worked")
        state = await run.wait()
    assert [each.content for each in tool_results(state)] == ["it had worked", "read"]
    assert plain.calls() == ["die", "read"]
    assert "MCP server plain gave no answer: it exited with status 3" in caplog.text
    assert "out of memory" in caplog.text
    assert not processes().keys() & plain.heard("pid")


async def test_a_call_that_is_trusted_to_be_repeatable_runs_again_on_a_new_server(plain):
    [said] = await results(plain(trust_hints=True), call("die_once"))
    assert (said.content, len(plain.heard("pid"))) == ("die_once", 2)


@pytest.mark.parametrize("unanswered", [call("die_once"), call("raw", result=7), call("hang")])
async def test_a_call_with_no_usable_answer_is_in_doubt_whatever_an_untrusted_hint_says(plain, unanswered):
    async with actors.open_runtime() as runtime:
        await runtime.start_tools(
            agent_of(plain(timeout=0.3 if unanswered.name == "hang" else None)), [unanswered]
        )
        assert (await anext(runtime.in_doubt())).tool_name == unanswered.name
    assert plain.calls() == [unanswered.name]


async def test_a_call_for_a_server_that_is_already_dead_runs_on_a_new_one(plain, caplog):
    async def after_its_death(arguments):
        os.kill(plain.heard("pid")[0], signal.SIGKILL)
        await until(lambda: "the server plain failed" in caplog.text)
        return False

    [said] = await results(plain(approval=after_its_death), call("write"))
    assert (said.content, plain.calls(), len(plain.heard("pid"))) == ("write", ["write"], 2)


async def test_approved_calls_that_queue_behind_the_one_that_kills_the_server_still_run_once(plain):
    async with actors.open_runtime(limits=actors.Limits(concurrent_tools=1)) as runtime:
        run = await runtime.start_tools(agent_of(plain(approval=True)), [call("die"), *[call("write")] * 10])
        for record in (await run.settle()).pending:
            await runtime.approve(record)
        await runtime.resolve(await anext(runtime.in_doubt()), "died")
        assert [each.content for each in (await run.wait()).results] == ["died"] + ["write"] * 10
    assert sorted(plain.calls()) == ["die"] + ["write"] * 10


async def test_a_server_that_never_answers_fails_its_run_alone(plain):
    other = actors.Agent(name="other", model=agent_of().model)
    limits = actors.Limits(connect_timeout=0.5)
    async with actors.open_runtime(limits=limits) as runtime, trio.open_nursery() as nursery:

        async def fails():
            state = await runtime.run(agent_of(plain("mute")), "go")
            assert "the server plain is not available: it did not start in 0.5 s" in state.error

        nursery.start_soon(fails)
        assert (await runtime.run(other, "go")).output == "done"
    assert not processes().keys() & plain.heard("pid")


async def test_a_missing_program_and_a_list_without_end_are_named(plain, monkeypatch):
    monkeypatch.setattr("actors.mcp._listing._MOST_TOOLS", 2999)
    cases = {actors.mcp.stdio("no-such-server"): "No such file or directory: no-such-server"}
    for toolset, cause in (
        cases | {plain("endless"): "over 1,000 pages", plain("many"): "over 2,999 tools"}
    ).items():
        async with actors.open_runtime() as runtime:
            state = await runtime.run(agent_of(toolset), "go")
        assert state.error_code == "toolset_unavailable" and cause in state.error


async def test_a_cancel_is_sent_on_and_the_server_is_kept(plain):
    agent = agent_of(plain())
    async with actors.open_runtime() as runtime:
        run = await runtime.start_tools(agent, [call("hang")])
        await until(plain.calls)
        await run.cancel()
        await until(lambda: "notifications/cancelled" in plain.heard("method"))
        assert plain.heard("params")[-1]["requestId"] == plain.heard("id")[-1]
        await runtime.call_tools(agent, [call("read")])
    assert len(plain.heard("pid")) == 1


@pytest.mark.parametrize("quirks", [("parent",), ("parent", "stubborn")])
async def test_cancelling_the_runtime_in_mid_call_leaves_no_process(plain, quirks):
    with trio.CancelScope() as scope:
        async with actors.open_runtime(limits=actors.Limits(shutdown_grace=0)) as runtime:
            await runtime.start_tools(agent_of(plain(*quirks)), [call("hang")])
            await until(plain.calls)
            assert len(processes().keys() & plain.heard("pid")) == 2
            scope.cancel()
            await trio.sleep_forever()
    assert not processes().keys() & plain.heard("pid")


async def test_a_server_that_exits_when_asked_for_the_new_protocol_is_spoken_to_in_the_old(plain):
    [said] = await results(plain("touchy"), call("read"))
    assert said.content == "read"
