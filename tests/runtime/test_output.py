"""Final answers that must fit a type or a JSON Schema."""

import attrs
import pytest

import actors
from actors.testing import call
from tests.runtime.kit import kinds, scripted


@attrs.frozen
class Verdict:
    guilty: bool
    years: int


SCHEMA = {
    "type": "object",
    "properties": {"guilty": {"type": "boolean"}, "years": {"type": "integer"}},
    "required": ["guilty", "years"],
}
GOOD = '{"guilty": true, "years": 3}'


@pytest.mark.parametrize(
    ("output", "structured"),
    [(Verdict, Verdict(True, 3)), (SCHEMA, {"guilty": True, "years": 3})],
    ids=["type", "schema"],
)
async def test_an_answer_that_does_not_fit_is_rejected_and_the_model_told_why(world, output, structured):
    agent = scripted("Guilty.", '{"guilty": true}', GOOD, output=output)
    async with world.open(agent) as runtime:
        state = await runtime.run(agent, "Judge")
    assert (state.status, state.output, state.structured_output) == ("completed", GOOD, structured)
    assert (state.finish_rejections, state.steps) == (2, 3)
    assert agent.model.requests[0].output_schema["required"] == ["guilty", "years"]
    told = agent.model.requests[2].messages[-1]
    assert (
        told.role == "user"
        and told.text.startswith("Your final answer was rejected: ")
        and "years" in told.text
    )
    assert told.text.endswith("\nReply again with only a JSON object that matches the required schema.")


async def test_the_third_rejection_fails_the_run_though_calls_and_a_restart_come_between(world, bank):
    agent = bank.agent("[]", "", call("pay", cents=1), '{"guilty": 7, "years": 3}', GOOD, output=Verdict)
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Judge", run_id="r"))
    async with world.open(agent) as runtime:
        await runtime.approve(approval)
        run = await runtime.get("r")
        state = await run.wait()
        assert (await kinds(run)).count("finish_rejected") == 3
    assert (state.status, state.finish_rejections, state.steps) == ("failed", 3, 4)
    assert (state.output, state.structured_output) == (None, None)
    assert "guilty" in state.error and state.error_code


async def test_text_beside_a_call_is_not_a_final_answer(world, bank):
    agent = bank.agent(["Let me look.", call("look")], GOOD, output=Verdict)
    async with world.open(agent) as runtime:
        state = await runtime.run(agent, "Judge")
    assert (state.finish_rejections, state.structured_output) == (0, Verdict(True, 3))


async def test_the_answer_is_typed_where_the_agent_is_at_hand_and_json_elsewhere(world):
    agent = scripted(GOOD, output=Verdict)
    async with world.open(agent) as runtime:
        await runtime.run(agent, "Judge", run_id="r")
    for agents, expected in (([agent], Verdict(True, 3)), ([], {"guilty": True, "years": 3})):
        async with world.open(*agents) as runtime:
            assert (await (await runtime.get("r")).state()).structured_output == expected


async def test_a_rejection_spends_a_step_of_the_budget(world):
    agent = scripted("no", GOOD, output=Verdict, budget=actors.Budget(steps=1))
    async with world.open(agent) as runtime:
        assert (await runtime.run(agent, "Judge")).status == "budget_exceeded"
