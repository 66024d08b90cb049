"""Whole runs through the SDK: what only a real provider has, and each way in which it can fail."""

import asyncio
import os
import sys

import attrs
import pytest

import actors
from actors.cli import main as command
from actors.messages import Image
from actors.testing import call

from .provider import BrowserAccess, Fail, Mcp, Silence, WebSearch
from .providers import LOOK, REFUND, STEP, Served, no_secrets
from .test_openai_faults import until
from .test_runs import waiting, worker


@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_the_providers_mcp_approval_is_ours_and_counts_as_one_call(decision):
    with Served(
        [WebSearch(), Mcp("docs", "read", approval=False), Mcp("crm", "erase", {"id": 1})], "Done."
    ) as server:
        async with worker() as runtime:
            run, approval = await waiting(runtime, server.agent())
            assert (approval.action_name, approval.reviewed_arguments) == ("crm.erase", {"id": 1})
            assert approval.request == {"reason": "Allow erase?"}
            with pytest.raises(actors.InvalidArguments, match="cannot be edited"):
                await runtime.approve(approval, arguments={"id": 2})
            await getattr(runtime, decision)(approval)
            state = await run.wait()
    assert (state.output, state.calls_made, server.told) == ("Done.", 3, [[decision]])
    assert server.turns[0].mcp_calls_run == ["read", "erase"][: 1 + (decision == "approve")]


async def test_the_providers_mcp_call_has_the_approvers_that_a_policy_names():
    with Served(Mcp("crm", "erase"), "Done.") as server:
        async with worker() as runtime:
            run, approval = await waiting(
                runtime, server.agent(policy=lambda call, state: actors.Approvers(2))
            )
            assert (await runtime.approve(approval, by="first")).is_pending
            await runtime.approve(approval, by="second")
            await run.wait()
    assert server.told == [["approve"]]


async def test_a_policy_denies_the_providers_mcp_call_without_asking():
    with Served(Mcp("crm", "erase"), "Done.") as server:
        async with worker() as runtime:
            await runtime.run(server.agent(policy=actors.Policy(deny=["crm.*"])), "Go")
    assert (server.told, server.turns[0].mcp_calls_run) == ([["deny"]], [])


async def test_hosted_calls_and_cost_count_toward_the_budget():
    with Served([WebSearch(), WebSearch(), LOOK], LOOK, "Done.") as server:
        async with worker() as runtime:
            state = await runtime.run(server.agent(budget=actors.Budget(tool_calls=2)), "Go")
            assert (state.error_code, state.calls_made) == ("budget_tool_calls", 3)
        async with worker() as runtime:
            state = await runtime.run(server.agent(budget=actors.Budget(cost_usd=STEP + 1)), "Go")
            assert (state.error_code, state.cost_usd) == ("budget_cost", pytest.approx(2 * STEP))


async def test_a_turn_with_no_usage_costs_an_unknown_amount():
    with Served("Done.") as server:
        server.reports_usage = False
        async with worker() as runtime:
            state = await runtime.run(server.agent(), "Go")
    assert (state.output, state.cost_usd) == ("Done.", None)


async def test_a_session_goes_on_at_the_provider_until_a_guardrail_makes_the_copies_differ():
    with Served(lambda turn: "It is swordfish." if turn.prompt == "Tell" else "Hello.") as server:
        async with worker() as runtime:
            for prompt in ["Hi", "Tell", "Bye"]:
                await runtime.run(server.agent(guardrails=[no_secrets]), prompt, session="s")
    assert [len(session.turns) for session in server.sessions] == [2, 1]
    assert "I cannot say." in server.turns[2].prompt and "swordfish" not in server.turns[2].prompt


async def test_a_rejected_answer_and_a_sent_message_each_get_a_further_turn():
    def answer(turn):
        return '{"n": 1}' if "rejected" in turn.prompt else "one"

    with Served(lambda turn: REFUND if turn.prompt == "Go" else WebSearch(), answer) as server:
        async with worker() as runtime:
            run, approval = await waiting(runtime, server.agent(output={"type": "object"}))
            await run.send("Hurry")
            await runtime.approve(approval)
            state = await run.wait()
    assert (state.structured_output, len(server.sessions), server.turns[1].prompt) == ({"n": 1}, 1, "Hurry")
    assert state.usage.total_tokens == server.billed_tokens == 6 * STEP


def drop_streams(server):
    for after in (2, 3, 4):
        server.drop_stream(after=after, missed=2)


PASSING = {
    "streams that drop": drop_streams,
    "repeated actions and events": lambda server: vars(server).update(
        repeats_actions=True, repeats_events=True
    ),
    "paged items": lambda server: setattr(server, "page_size", 1),
    "a lost reply to the start": lambda server: server.lose_reply("create"),
    "a lost reply to a result": lambda server: server.lose_reply("tool_result"),
    "a conflict": lambda server: (server.lose_reply("tool_result"), server.refuse("tool_result", 409)),
    "rate limits": lambda server: [
        server.refuse(route, 429, times=5, retry_after=0.001) for route in ("create", "stream", "tool_result")
    ],
    "a server error": lambda server: server.refuse("items", 503),
}


@pytest.mark.parametrize("fault", PASSING)
async def test_a_run_gets_through_a_fault_with_nothing_missed_or_doubled(fault):
    done = []
    with Served(["Let me see.", WebSearch(), LOOK], "It is done.") as server:
        PASSING[fault](server)
        async with worker(done=done) as runtime:
            state = await runtime.run(server.agent(), "Go")
    assert [message.text for message in state.messages if message.role == "assistant"] == [
        "Let me see.",
        "It is done.",
    ]
    assert (done, server.told, state.calls_made) == (["look"], [["found"]], 2)
    assert state.usage.total_tokens == server.billed_tokens == 2 * STEP


async def test_an_old_turns_action_runs_nothing():
    done = []
    with Served(LOOK, "Done.") as server:
        server.shows_old_actions = True
        async with worker(done=done) as runtime:
            for _ in range(2):
                await runtime.run(server.agent(), "Go", session="s")
    assert (done, server.told) == (["look"] * 2, [["found"]] * 2)


async def test_a_session_that_expired_during_a_wait_fails_the_run_and_the_next_starts_afresh():
    with Served(lambda turn: REFUND if turn.prompt == "Go" else "Hello.", "Done.") as server:
        async with worker() as runtime:
            run, approval = await waiting(runtime, server.agent(), session="s")
            server.expire()
            await runtime.approve(approval)
            state = await run.wait()
            assert (state.status, state.error_code, state.results[0].content) == (
                "failed",
                "session_expired",
                "refunded",
            )
            assert (await runtime.run("shop", "And now?", session="s")).output == "Hello."
    assert "refunded" in server.turns[1].prompt


FATAL = {
    "Too long.": ([Fail("context_length_exceeded", "Too long.")], None, "failed"),
    "computer_use_approval_request": ([BrowserAccess()], None, "cancelled"),
    "a result was refused": ([LOOK, "Done."], ("tool_result", 400, {}), "cancelled"),
    "Slow down": (
        [LOOK],
        ("tool_result", 429, {"times": 9, "retry_after": 0.001, "message": "Slow down"}),
        "cancelled",
    ),
    "Wrong key": (["Done."], ("create", 401, {"message": "Wrong key"}), None),
}


@pytest.mark.parametrize("cause", FATAL)
async def test_a_lasting_fault_fails_the_run_by_name_and_leaves_no_turn_open(cause):
    script, refusal, status = FATAL[cause]
    with Served(*script) as server:
        if refusal is not None:
            server.refuse(*refusal[:2], **refusal[2])
        async with worker(limits=actors.Limits(throttled_attempts=2)) as runtime:
            state = await runtime.run(server.agent(), "Go")
    assert state.status == "failed" and cause in state.error
    assert [turn.status for turn in server.turns] == [status] * (status is not None)
    assert state.usage.total_tokens == server.billed_tokens


async def test_a_silent_provider_fails_the_run():
    with Served(Silence()) as server:
        agent = attrs.evolve(server.agent(), model=server.adapter(stall_timeout=0.5))
        async with worker(limits=actors.Limits(model_attempts=1)) as runtime:
            state = await runtime.run(agent, "Go")
    assert state.status == "failed" and "stall_timeout" in state.error


async def test_a_cancel_in_mid_stream_keeps_the_text_and_stops_the_turn():
    with Served(["Let me see.", Silence()]) as server:
        async with worker() as runtime:
            run = await runtime.start(server.agent(), "Go")
            async for item in run.stream():
                if isinstance(item, actors.messages.TextDelta):
                    break
            state = await run.cancel()
            await until(lambda: not server.sessions[0].streams)
    assert state.messages[-1].text.startswith("Let ")
    assert (server.statuses, state.usage.total_tokens) == (["cancelled"], STEP)


def test_a_turn_is_parked_and_resumed_on_asyncio():
    @actors.tool(approval=True)
    async def nap() -> str:
        return await asyncio.sleep(0, "rested")

    async def main():
        async with actors.aio.open_runtime() as runtime:
            run, approval = await waiting(runtime, server.agent(tools=[nap]))
            await runtime.approve(approval)
            return await run.wait()

    with Served(call("nap"), "Done.") as server:
        assert (asyncio.run(main()).output, server.told) == ("Done.", [["rested"]])


PROGRAM = """
import actors
from actors.remote import OpenAIAgents

@actors.tool(approval=True)
def refund(order: str) -> str:
    return "refunded"

shop = actors.Agent("shop", model=OpenAIAgents("some-model", base_url={!r}, api_key="key"), tools=[refund])
"""


def test_the_command_line_parks_approves_and_resumes_a_turn(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("ACTORS_JOURNAL", "runs.db")
    with Served(REFUND, "Done.") as server, open(os.devnull) as nobody:
        monkeypatch.setattr(sys, "stdin", nobody)
        (tmp_path / "remote_shop.py").write_text(PROGRAM.format(server.url))
        assert command(["run", "remote_shop.py:shop", "Go", "--run-id", "r"]) == 3
        assert command(["approve", "approval_r_c1"]) == 0
        assert command(["run", "remote_shop.py:shop", "--resume", "r"]) == 0
    assert (server.told, capfd.readouterr().out.splitlines()[-1]) == ([["refunded"]], "Done.")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("actors.remote._openai._RESULT_SECONDS", 0.05)
    monkeypatch.setattr("actors._runtime.effects.provider_call._FIRST_BACKOFF", 0)


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("how", ["forgotten", "forgotten five times", "a conflict"])
async def test_a_result_is_sent_again_while_the_session_asks_for_it(impatient, how, live):
    with Served([LOOK, LOOK], LOOK, "Done.", live=live) as server:
        if how == "a conflict":
            server.refuse("tool_result", 409, message="The session is busy.")
        else:
            server.forget("tool_result", times=1 if how == "forgotten" else 5)
        async with actors.open_runtime(deps=(ran := [])) as runtime:
            state = await runtime.run(server.agent(), "Go")
    assert (state.output, server.told, ran) == ("Done.", [["found"]] * 3, ["look"] * 3)


async def test_a_decision_is_sent_again_too(impatient):
    with Served(Mcp("crm", "erase"), "Done.") as server:
        server.forget("mcp_approval_request_result")
        async with worker() as runtime:
            state = await runtime.run(server.agent(policy=actors.Policy(deny=["crm.*"])), "Go")
    assert (state.output, server.told) == ("Done.", [["deny"]])


async def test_a_result_that_is_never_taken_fails_the_run(impatient):
    with Served(LOOK, "Done.") as server:
        server.forget("tool_result", times=100)
        async with worker() as runtime:
            state = await runtime.run(server.agent(), "Go")
    assert (state.error_code, server.requests.count("tool_result")) == ("result_not_taken", 11)
    assert server.statuses == ["cancelled"]


PICTURE, BAD_IMAGE = Image.from_bytes(b"picture"), "The image data you provided is not a valid image."


async def test_a_prompt_and_a_result_go_without_an_image_that_is_refused():
    @actors.tool
    async def shoot() -> Image:
        return PICTURE

    with Served(call("shoot"), "Done.") as server:
        for route in ("create", "tool_result"):
            server.refuse(route, 400, message=BAD_IMAGE)
        async with worker() as runtime:
            state = await runtime.run(server.agent(tools=[shoot]), ["Look", PICTURE])
    assert state.output == "Done."
    assert "image was left out" in server.turns[0].prompt and "image was left out" in server.told[0][0]


async def test_an_image_that_failed_a_turn_does_not_fail_the_next():
    def script(turn):
        return Fail("invalid_request", BAD_IMAGE) if PICTURE.url in str(turn.input) else "Hello."

    with Served(script) as server:
        async with worker() as runtime:
            prompts = (["Look", PICTURE], "Well?", "And?")
            states = [await runtime.run(server.agent(), prompt, session="s") for prompt in prompts]
    assert [state.output for state in states] == [None, "Hello.", "Hello."]
