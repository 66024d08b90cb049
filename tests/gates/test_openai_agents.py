"""The OpenAI Agents SDK's own control flow and entry points, through the gate."""

import asyncio

import agents
import pytest
from agents import Agent, Runner, RunState, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

import actors
from actors.gates.openai_agents import Gate
from benchmarks.faults.hosts.openai_agents import Scripted

from .kit import ASK, EDITED, REFUND, decided, refunds


def gate_of(runtime, policy=ASK, **options):
    return Gate(runtime, policy=policy, conversation=lambda ctx: "chat", **options)


def agent_of(tools, script=((REFUND,),), **options):
    return Agent("desk", model=Scripted(script), tools=tools, **options)


def told(result):
    return [item["output"] for item in result.to_input_list() if item.get("type") == "function_call_output"]


async def resume(gate, agent, saved):
    state = await RunState.from_string(agent, saved)
    await gate.release(state, "chat")
    return await Runner.run(agent, state)


class Receipt(BaseModel):
    cents: int


@pytest.mark.parametrize(
    ("output", "options"),
    [
        (None, {}),
        ({"cents": 5, "result": 1, "note": "a"}, {}),
        (Receipt(cents=5), {}),
        (Receipt(cents=5), {"output_type": Receipt}),
        (agents.ToolOutputImage(image_url="data:image/png;base64,AAAA"), {}),
        ([agents.ToolOutputText(text="see"), {"type": "file", "file_id": "f1"}], {}),
        (b"\xff", {}),
        (ConnectionError("the bank hung up"), {}),
    ],
    ids=["none", "dict", "model", "typed", "image", "parts", "bytes", "error"],
)
@pytest.mark.parametrize("edit", [None, {"order": "8"}], ids=["as_asked", "edited"])
async def test_an_output_passes_through_and_comes_back_from_the_journal(runtime, output, options, edit):
    entries = []

    @function_tool(**options)
    async def refund(order: str):
        entries.append(order)
        if isinstance(output, Exception):
            raise output
        return output

    gate = gate_of(runtime, pause=True)
    agent = agent_of(gate.wrap([refund]))
    saved = (await Runner.run(agent, "Refund order 7")).to_state().to_string()
    await runtime.approve(await anext(runtime.approvals()), arguments=edit)
    first, replayed = told(await resume(gate, agent, saved)), told(await resume(gate, agent, saved))
    assert first == replayed
    assert entries == ["8" if edit else "7"]
    if edit:
        assert EDITED.partition("{")[0] in str(first)
    else:
        assert first == told(await Runner.run(agent_of([refund]), "Refund order 7"))


async def test_a_denial_reaches_the_model_though_the_tool_has_an_output_schema(runtime):
    tools = gate_of(runtime).wrap([function_tool(refunds()[0], output_type=Receipt)])
    result = await decided(runtime, Runner.run(agent_of(tools), "Refund"), "deny", reason="too late")
    assert told(result) == ["tool call denied: too late"]


async def test_an_omitted_default_neither_skips_the_gate_nor_pauses_an_allowed_call(runtime):
    @function_tool
    async def refund(order: str, cents: int = 100, why: str | None = None) -> int:
        return cents

    for name, expected in ("allow", ["100"]), ("ask", []):
        gate = gate_of(runtime, actors.Policy(default=name), pause=True, name=name)
        assert told(await Runner.run(agent_of(gate.wrap([refund])), name)) == expected
    assert len(await runtime.pending()) == 1


async def test_approving_in_the_sdk_only_holds_the_call(runtime):
    refund, orders = refunds()
    agent = agent_of(gate_of(runtime, pause=True).wrap([function_tool(refund)]))
    state = (await Runner.run(agent, "Refund")).to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    result = await decided(runtime, Runner.run(agent, state), "deny", reason="too late")
    assert (told(result), orders) == (["tool call denied: too late"], [])


async def test_release_leaves_the_sdks_own_approvals_alone(runtime):
    gate, own = (
        gate_of(runtime, pause=True),
        function_tool(refunds()[0], name_override="own", needs_approval=True),
    )
    agent = agent_of(
        [*gate.wrap([function_tool(refunds()[0])]), own], [[REFUND, ("own", {"order": "8"}, "b")]]
    )
    saved = (await Runner.run(agent, "Refund")).to_state().to_string()
    await runtime.approve(await anext(runtime.approvals()))
    result = await resume(gate, agent, saved)
    assert (told(result), [item.name for item in result.interruptions]) == (["refunded 7"], ["own"])


async def test_an_id_that_comes_again_after_a_later_prompt_is_a_new_call(runtime):
    refund, orders = refunds()
    gate, session = gate_of(runtime, pause=True), agents.SQLiteSession("chat")
    turn = [[function_call("refund", {"order": "7"}, call_id="call-1")], [assistant_message("Done.")]]
    agent = Agent("desk", model=ScriptedModel(turn * 2), tools=gate.wrap([function_tool(refund)]))
    for expected in ["7"], ["7", "7"]:
        saved = (await Runner.run(agent, "Refund", session=session)).to_state().to_string()
        await runtime.approve(await anext(runtime.approvals()))
        state = await RunState.from_string(agent, saved)
        await gate.release(state, "chat")
        await Runner.run(agent, state, session=session)
        assert orders == expected
    session.close()


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize("field", ["id", "provider_data"])
async def test_equal_calls_of_two_replies_to_one_input_both_run(runtime, pause, field):
    def turn(reply):
        named = {"id": reply} if field == "id" else {"id": "__fake_id__", field: {"response_id": reply}}
        asking = function_call("refund", {"order": "7"}, call_id="call-1").model_copy(update=named)
        return [[asking], [assistant_message("Done.")]]

    refund, orders = refunds()
    gate = gate_of(runtime, pause=pause)
    model = ScriptedModel([*turn("first"), *[[assistant_message("Done.")]] * pause, *turn("second")])
    agent = Agent("desk", model=model, tools=gate.wrap([function_tool(refund)]))
    if pause:
        state = (await Runner.run(agent, "Refund")).to_state()
        saved = state.to_string()
        await runtime.approve(await anext(runtime.approvals()))
        await gate.release(state, "chat")
        await Runner.run(agent, state)
        await resume(gate, agent, saved)
    else:
        await decided(runtime, Runner.run(agent, "Refund"))
    assert orders == ["7"]
    await decided(runtime, Runner.run(agent, "Refund"))
    assert orders == ["7", "7"]


async def test_with_no_conversation_no_call_gets_anothers_approval(runtime):
    refund, orders = refunds()
    agent = agent_of(Gate(runtime, policy=ASK).wrap([function_tool(refund)]))
    await decided(runtime, Runner.run(agent, "Refund"))
    await decided(runtime, Runner.run(agent, "Refund"), "deny")
    assert orders == ["7"]


@pytest.mark.parametrize("way", ["handoff", "as_tool"])
async def test_a_call_of_another_agent_pauses_the_whole_run(runtime, way):
    refund, orders = refunds()
    gate = gate_of(runtime, pause=True)
    asking = [[function_call("refund", {"order": "7"}, call_id="call-1")], [assistant_message("Refunded.")]]
    billing = Agent("billing", model=ScriptedModel(asking), tools=gate.wrap([function_tool(refund)]))
    if way == "handoff":
        agent = agent_of([], [[("transfer_to_billing", {}, "h")]], handoffs=[billing])
    else:
        agent = agent_of([billing.as_tool("billing", "Refunds.")], [[("billing", {"input": "7"}, "h")]])
    saved = (await Runner.run(agent, "Refund")).to_state().to_string()
    await runtime.approve(await anext(runtime.approvals()))
    assert not (await resume(gate, agent, saved)).interruptions
    assert orders == ["7"]


async def test_a_streamed_run_pauses_and_goes_on(runtime):
    refund, orders = refunds()
    gate = gate_of(runtime, pause=True)
    asking = [[function_call("refund", {"order": "7"}, call_id="call-1")], [assistant_message("Refunded.")]]
    agent = Agent("desk", model=ScriptedModel(asking), tools=gate.wrap([function_tool(refund)]))

    async def streamed(input):
        result = Runner.run_streamed(agent, input)
        async for _ in result.stream_events():
            pass
        return result

    state = (await streamed("Refund")).to_state()
    await runtime.approve(await anext(runtime.approvals()))
    await gate.release(state, "chat")
    assert ((await streamed(state)).final_output, orders) == ("Refunded.", ["7"])


async def test_a_tools_timeout_is_for_its_body_and_not_for_the_wait(runtime):
    @function_tool(timeout=0.01)
    async def refund(order: str) -> str:
        await asyncio.Event().wait()

    async def slow_policy(call, state):
        await asyncio.sleep(0.05)
        return actors.NeedsApproval()

    result = await decided(
        runtime, Runner.run(agent_of(gate_of(runtime, slow_policy).wrap([refund])), "Refund")
    )
    assert "timed out" in told(result)[0]


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize("arguments", ['{"order": ', "[7]", '{"order": NaN}'])
async def test_arguments_that_are_no_object_get_an_error_in_words(runtime, arguments, pause):
    refund, orders = refunds()
    gate = gate_of(runtime, pause=pause)
    agent = agent_of(gate.wrap([function_tool(refund)]), [[("refund", arguments, "a")]])
    result = await Runner.run(agent, "Refund")
    if result.interruptions:
        result = await resume(gate, agent, result.to_state().to_string())
    assert "argument" in told(result)[0]
    assert (orders, await runtime.pending()) == ([], [])


async def test_what_cannot_be_gated_is_refused_by_name(runtime):
    for tool, said in [
        (agents.WebSearchTool(), "WebSearchTool"),
        (agents.LocalShellTool(executor=print), "LocalShellTool"),
        (function_tool(refunds()[0], needs_approval=True), "refund has needs_approval"),
        (Agent("billing").as_tool("billing", "Refunds."), "billing is an agent"),
    ]:
        with pytest.raises(TypeError, match=said):
            gate_of(runtime).wrap([tool])
    with pytest.raises(TypeError, match="pause=True needs it"):
        Gate(runtime, policy=ASK, pause=True)


async def test_run_sync_is_refused_by_name(runtime):
    refund, orders = refunds()
    agent = agent_of(gate_of(runtime, actors.Policy()).wrap([function_tool(refund)]))
    with pytest.raises(agents.UserError, match=r"refund did not run.*run_sync"):
        await asyncio.to_thread(Runner.run_sync, agent, "Refund")
    assert orders == []


@pytest.mark.parametrize("content", ["Which order?", [{"type": "output_text", "text": "Which order?"}]])
async def test_an_approval_is_found_again_when_the_input_is_a_chat_history(runtime, content):
    refund, orders = refunds()
    gate = gate_of(runtime, pause=True)
    agent = agent_of(gate.wrap([function_tool(refund)]))
    history = [{"role": "assistant", "content": content}, {"role": "user", "content": "7"}]
    paused = await Runner.run(agent, history)
    await runtime.approve(await anext(runtime.approvals()))
    async with asyncio.timeout(20):
        await resume(gate, agent, paused.to_state().to_string())
    assert orders == ["7"]


async def test_a_tool_is_not_wrapped_twice(runtime):
    gate = gate_of(runtime)
    with pytest.raises(TypeError, match=r"refund cannot be wrapped.*two gates"):
        gate.wrap(gate.wrap([function_tool(refunds()[0])]))
