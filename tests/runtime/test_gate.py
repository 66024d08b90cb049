"""The gate: the strictest answer wins, and anything that is no answer is a denial."""

import anyio
import pytest

import actors
from actors.testing import call
from tests.runtime.kit import Slow, contents, did_not_run, errors, may_have_taken_effect, scripted


def awaited(function):
    async def slowly(*args):
        await anyio.lowlevel.checkpoint()
        return function(*args)

    return slowly


plain_or_async = pytest.mark.parametrize(
    "flavour", [lambda function: function, awaited], ids=["plain", "async"]
)


def echo_tool(ran, **options):
    async def echo(n: int = 0) -> int:
        ran.append(n)
        return n

    return actors.tool(echo, **options)


async def outcomes(world, agent):
    """What the gate made of each call of the first step."""
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await world.waiting(run)
        words = {"approval_requested": "ask", "tool_denied": "deny", "tool_started": "run"}
        events = [event for event in await run.history() if event.kind in words]
    return [words[event.kind] for event in sorted(events, key=lambda event: int(event.call_id[1:]))]


@plain_or_async
async def test_the_strictest_of_tool_and_policy_wins(world, flavour):
    verdicts = [actors.Allow(), True, actors.NeedsApproval("why"), actors.Deny("no"), False]
    tools = [echo_tool([], name="free"), echo_tool([], name="gated", approval=True)]
    calls = [call(tool.name, n=n) for tool in tools for n in range(5)]
    agent = scripted(calls, tools=tools, policy=flavour(lambda call, state: verdicts[call.arguments["n"]]))
    assert await outcomes(world, agent) == [
        *["run", "run", "ask", "deny", "deny"],
        *["ask"] * 3,
        *["deny"] * 2,
    ]


async def test_a_policy_of_names_goes_through_the_same_gate(world):
    names = ["read_a", "write_a", "write_keys", "other"]
    policy = actors.Policy(allow=["read_*"], ask=["write_*"], deny=["*_keys"], default="deny")
    agent = scripted(
        [call(name) for name in names], tools=[echo_tool([], name=name) for name in names], policy=policy
    )
    assert await outcomes(world, agent) == ["run", "ask", "deny", "deny"]


@plain_or_async
async def test_a_predicate_decides_by_the_parsed_arguments(world, flavour):
    tool = echo_tool([], approval=flavour(lambda arguments: arguments["n"] > 100))
    agent = scripted([call("echo"), call("echo", n="100"), call("echo", n="101")], tools=[tool])
    assert await outcomes(world, agent) == ["run", "run", "ask"]


@plain_or_async
@pytest.mark.parametrize("role", ["predicate", "policy"])
async def test_a_check_that_raises_or_gives_no_verdict_denies_that_call_alone(world, flavour, role, caplog):
    ran, nonsense = [], [None, "yes", "allow", 0, 1, [], actors.Allow, actors.Replace("text")]

    def check(arguments):
        if arguments["n"] == 99:
            return role == "policy"
        if arguments["n"] == len(nonsense):
            raise RuntimeError("the directory" + " is down")
        return nonsense[arguments["n"]]

    agent = scripted(
        [call("echo", n=n) for n in (*range(len(nonsense) + 1), 99)],
        tools=[echo_tool(ran, approval=flavour(check) if role == "predicate" else False)],
        policy=flavour(lambda call, state: check(call.arguments)) if role == "policy" else None,
    )
    async with world.open(agent) as runtime:
        state = await (await runtime.start(agent, "Go")).settle()
    assert (state.status, ran) == ("completed", [99])
    assert all(error.startswith("tool call denied: ") for error in errors(state)[:-1])
    assert "directory is down" in caplog.text and b"directory is down" not in world.written()


async def test_the_denial_by_a_broken_check_is_not_remembered(world):
    ran = []
    policy = lambda call, state: actors.Allow() if state.steps > 1 else 1 / 0  # noqa: E731
    agent = scripted(call("echo"), call("echo"), tools=[echo_tool(ran)], policy=policy)
    async with world.open(agent) as runtime:
        assert [bool(error) for error in errors(await runtime.run(agent, "Go"))] == [True, False]


async def test_a_policy_sees_the_call_as_it_would_run_and_cannot_change_it(world, bank):
    seen = []

    def policy(call, state):
        seen.append((call.id, call.name, dict(call.arguments), state.metadata))
        call.arguments["cents"] = 999
        return actors.NeedsApproval("a new payee")

    agent = bank.agent(call("pay", cents="5"), policy=policy)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", metadata={"tenant": "a"})
        [approval] = await world.waiting(run)
        await runtime.approve(approval)
        await run.wait()
    assert seen[0] == seen[-1] == ("c1", "pay", {"cents": 5, "currency": "EUR"}, {"tenant": "a"})
    assert (approval.request, bank.paid) == ({"reason": "a new payee"}, [5])


@pytest.mark.parametrize(
    ("later", "status", "paid"),
    [
        (actors.NeedsApproval(), "completed", [5]),
        (actors.Deny("frozen"), "completed", []),
        (actors.Halt("frozen"), "failed", []),
        (None, "completed", []),
    ],
    ids=["ask", "deny", "halt", "broken"],
)
async def test_the_gate_is_asked_again_before_an_approved_call_runs(world, bank, later, status, paid):
    verdict = [actors.Allow()]
    agent = bank.agent(call("pay", cents=5), policy=lambda call, state: verdict[0])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [approval] = await world.waiting(run)
        verdict[0] = later
        await runtime.approve(approval)
        state = await run.settle()
    assert (state.status, bank.paid, len(contents(state))) == (status, paid, 1)


async def test_a_halt_fails_the_run_with_its_code_before_any_sibling_starts(world, bank):
    def policy(call, state):
        return actors.Halt("Fraud suspected", code="fraud") if call.arguments.get("cents") == 13 else True

    agent = bank.agent([call("look"), call("pay", cents=1), call("pay", cents=13)], policy=policy)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        state = await run.wait()
        assert (await run.history())[-1].policy
        assert await runtime.pending() == []
    assert (state.status, state.error, state.error_code) == ("failed", "Fraud suspected", "fraud")
    assert (bank.looks, bank.paid, [did_not_run(error) for error in errors(state)]) == (0, [], [True] * 3)


async def test_a_halt_closes_the_waits_and_stops_the_tools_of_its_step(world, bank):
    slow, halting = Slow(), []
    agent = bank.agent(
        [call("slow"), call("pay", cents=1), call("pay", cents=2)],
        tools=[slow.tool],
        policy=lambda call, state: actors.Halt("Stop") if halting else True,
    )
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await slow.entered.wait()
        first, second = await runtime.pending()
        halting.append(True)
        await runtime.approve(first)
        state = await run.wait()
        assert (await runtime.record(second.id)).status == "cancelled"
    assert (state.status, slow.outcomes, bank.paid) == ("failed", ["cancelled"], [])
    assert may_have_taken_effect(errors(state)[0]) and all(errors(state))


async def test_a_denied_call_neither_defers_nor_asks(world):
    @actors.tool
    async def render() -> object:
        return actors.NeedsResult()

    calls = [call("render"), call("ask_user", question="?")]
    agent = scripted(calls, tools=[render, actors.ask_user], policy=actors.Policy(default="deny"))
    assert await outcomes(world, agent) == ["deny", "deny"]


async def test_a_cancel_does_not_wait_for_a_policy_that_hangs(world, bank):
    entered = anyio.Event()

    async def policy(call, state):
        entered.set()
        await anyio.Event().wait()

    agent = bank.agent(call("look"), policy=policy)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await entered.wait()
        [error] = errors(await run.cancel())
    assert did_not_run(error) and bank.looks == 0
