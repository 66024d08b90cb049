"""`prepare=`, and a model, tools or instructions that are a function of the run's state."""

import anyio
import pytest

import actors
from actors.messages import Message
from actors.testing import call
from tests.runtime.kit import Spy, contents, errors, scripted


async def test_one_agent_serves_many_tenants_after_a_restart_too(world, bank):
    models = {"gold": Spy(call("pay", cents=1), "Gold."), "free": Spy(call("pay", cents=2), "Free.")}

    async def instructions(state):
        return f"Serve {state.metadata['tier']} at step {state.steps}."

    agent = actors.Agent(
        "clerk",
        model=lambda state: models[state.metadata["tier"]],
        tools=lambda state: [bank.look, bank.pay] if state.metadata["tier"] == "gold" else [bank.look],
        instructions=instructions,
    )
    async with world.open(agent) as runtime:
        free = await runtime.run(agent, "Pay", metadata={"tier": "free"})
        [approval] = await world.waiting(
            await runtime.start(agent, "Pay", run_id="r", metadata={"tier": "gold"})
        )
    async with world.open(agent) as runtime:
        await runtime.approve(approval)
        gold = await (await runtime.get("r")).wait()
    assert (free.output, gold.output, bank.paid) == ("Free.", "Gold.", [1])
    assert "no tool named 'pay'" in errors(free)[0]
    assert [request.instructions for request in models["gold"].requests] == [
        f"Serve gold at step {n}." for n in (0, 1)
    ]
    assert [[tool.name for tool in model.requests[0].tools] for model in models.values()] == [
        ["look", "pay"],
        ["look"],
    ]


async def test_a_tool_can_unlock_another_through_the_state_map(world, bank):
    @actors.tool
    async def log_in(ctx: actors.ToolContext) -> None:
        ctx.state.set("user", "ann")

    agent = scripted(
        [call("log_in"), call("look")],
        call("look"),
        tools=lambda state: [bank.look] if "user" in state.map else [log_in],
    )
    async with world.open(agent) as runtime:
        assert [bool(error) for error in errors(await runtime.run(agent, "Go"))] == [False, True, False]


@pytest.mark.parametrize("flavour", ["plain", "async"])
async def test_prepare_shapes_what_the_model_is_sent_and_leaves_the_journal_whole(world, bank, flavour):
    def summarise(messages, state):
        count = len(messages)
        messages.clear()
        return [Message("user", f"{count} messages at step {state.steps}")]

    async def slowly(messages, state):
        await anyio.lowlevel.checkpoint()
        return summarise(messages, state)

    agent = bank.agent(call("look"), prepare=summarise if flavour == "plain" else slowly)
    async with world.open(agent) as runtime:
        for _ in range(2):
            state = await runtime.run(agent, "Go", session="s")
        assert len(await runtime.session_messages("s")) == 8
    assert [[message.text for message in request.messages] for request in agent.model.requests] == [
        [f"{count} messages at step {step}"] for count, step in ((1, 0), (3, 1), (5, 0), (7, 1))
    ]
    assert contents(state) == ["looked"] and b"messages at step" not in world.written()


@pytest.mark.parametrize("hook", ["model", "tools", "instructions", "prepare"])
async def test_a_hook_that_raises_or_gives_nonsense_fails_that_run_alone_and_is_named(world, hook, caplog):
    good = {"model": Spy("done"), "tools": [], "instructions": "", "prepare": [Message("user", "Go")]}

    def function(*args):
        if args[-1].run_id == "raises":
            raise KeyError("a-tenants-key")
        return {"number": 7, "nothing": None, "list": [7]}.get(args[-1].run_id, good[hook])

    agent = actors.Agent("clerk", **{"model": good["model"], hook: function})
    async with world.open(agent) as runtime:
        for run_id in ("raises", "number", "nothing", "list"):
            state = await runtime.run(agent, "Go", run_id=run_id)
            assert state.status == "failed" and hook.rstrip("s") in state.error and state.error_code
        assert (await runtime.run(agent, "Go")).status == "completed"
    assert "a-tenants-key" in caplog.text and b"a-tenants-key" not in world.written()


async def test_a_cancel_reaches_a_hook_that_hangs(world):
    entered = anyio.Event()

    async def prepare(messages, state):
        entered.set()
        await anyio.Event().wait()

    agent = scripted(prepare=prepare)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await entered.wait()
        assert (await run.cancel()).status == "cancelled"
    assert agent.model.requests == []
