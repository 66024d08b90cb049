"""A background call gives a receipt at once, and its outcome comes to the conversation exactly once."""

import io
import json

import anyio
import attrs
import pytest

import actors
from actors.abc import ModelError
from actors.messages import BackgroundResult, Usage
from actors.testing import ScriptedModel, call
from tests.runtime.faults import doomed
from tests.runtime.kit import Handwritten, Slow, Spy, contents, did_not_run, errors

in_memory = pytest.mark.worlds("trio", "memory")


def assistant(bank, *tools, **options):
    """Its model makes the calls that the last message lists as JSON, and otherwise says "ok"."""

    def turn(request):
        said = request.messages[-1].text
        return [call(name, **arguments) for name, arguments in json.loads(said)] if said[:2] == "[[" else "ok"

    pay = attrs.evolve(bank.pay, background=True)
    return actors.Agent("clerk", model=Spy(turn), tools=[pay, actors.background_calls, *tools], **options)


def asking(*calls):
    return json.dumps(calls)


PAY = asking(("pay", {"cents": 5}))


async def outcomes(runtime, session="s"):
    parts = [part for message in await runtime.session_messages(session) for part in message.content]
    return [part for part in parts if isinstance(part, BackgroundResult)]


async def turns(runtime, session="s"):
    return [run for run in await runtime.runs(session=session) if run.parent_id is None]


async def at_rest(world, runtime, session="s"):
    """The session's runs, once none has anything to do."""
    await world.until(lambda: _is_quiet(runtime, session))
    return await turns(runtime, session)


async def _is_quiet(runtime, session):
    return not await runtime.runs(session=session, status="running")


async def paying(world, runtime, agent, **options):
    """A run that has ended, and its background call's approval."""
    state = await runtime.run(agent, PAY, **{"session": "s"} | options)
    [record] = await world.until(lambda: runtime.pending(run_id=state.run_id))
    return state, record


async def test_the_conversation_goes_on_and_the_outcome_starts_a_run_after_a_restart(world, bank):
    agent = assistant(bank)
    async with world.open(agent) as runtime:
        state, record = await paying(world, runtime, agent, owner="ann", metadata={"desk": 1})
        [receipt] = contents(state)
        assert (receipt["background_call"], "has not finished" in receipt["note"]) == (record.run_id, True)
        assert (await runtime.run(agent, "Any news?", session="s", owner="ann")).output == "ok"
        assert (await runtime.pending(session="s"), bank.paid) == ([record], [])
    async with world.open(agent) as runtime:
        started = runtime.events(await runtime.latest(), "run_started", session="s")
        await runtime.run(agent, "Elsewhere")
        await runtime.approve(record, arguments={"cents": 4, "currency": "EUR"})
        state = await (await runtime.get((await anext(started)).run_id)).wait()
        assert (state.output, state.owner, state.metadata, bank.paid) == ("ok", "ann", {"desk": 1}, [4])
        [outcome] = await outcomes(runtime)
        assert (outcome.run_id, outcome.name, outcome.content["result"]) == (
            record.run_id,
            "pay",
            "paid 4 EUR",
        )
        assert state.messages[0].text == ""
        mark, data = agent.model.requests[-1].messages[-1].text.splitlines()
        assert ("not the user's words" in mark, json.loads(data)["result"]) == (True, outcome.content)


async def test_an_outcome_comes_at_the_next_step_of_a_run_that_is_under_way(world, bank):
    agent = assistant(bank, (slow := Slow()).tool)
    async with world.open(agent) as runtime:
        _, record = await paying(world, runtime, agent)
        run = await runtime.start(agent, asking(("slow", {})), session="s")
        await slow.entered.wait()
        await runtime.approve(record)
        await (await runtime.get(record.run_id)).wait()
        slow.release.set()
        state = await run.wait()
        assert [type(message.content[0]).__name__ for message in state.messages[2:]] == [
            "ToolResult",
            "BackgroundResult",
            "Text",
        ]
        assert len(await turns(runtime)) == 2


@in_memory
async def test_a_run_with_no_session_gets_one_of_its_own(world, bank):
    async with world.open(agent := assistant(bank)) as runtime:
        state, record = await paying(world, runtime, agent, session=None)
        await runtime.approve(record)
        assert len(await at_rest(world, runtime, state.run_id)) == 2
        assert len(agent.model.requests[-1].messages) == 5


@in_memory
@pytest.mark.parametrize("why", ["asked for", "the call was cancelled", "a later run was cancelled"])
async def test_an_outcome_waits_for_the_next_prompt(world, bank, why):
    slow = Slow()
    agent = assistant(bank, slow.tool, outcomes="with_next_prompt" if why == "asked for" else "start_run")
    async with world.open(agent) as runtime:
        _, record = await paying(world, runtime, agent)
        if why == "a later run was cancelled":
            await (await runtime.start(agent, asking(("slow", {})), session="s")).cancel()
        before = len(await turns(runtime))
        await ((await runtime.get(record.run_id)).cancel() if "call" in why else runtime.approve(record))
        assert (len(await at_rest(world, runtime)), await outcomes(runtime)) == (before, [])
        await runtime.run(agent, "Well?", session="s")
        await runtime.run(agent, "And?", session="s")
        assert [outcome.is_error for outcome in await outcomes(runtime)] == ["call" in why]
    assert (await actors.journals.check(world.journal)).problems == ()


@pytest.mark.parametrize("width", [1, 20])
async def test_cancelling_the_run_that_made_them_cancels_them_and_starts_nothing(world, bank, width):
    job, slow = Slow("job", background=True), Slow()
    agent = assistant(bank, slow.tool, job.tool)
    calls = [("pay", {"cents": cents}) for cents in range(width)]
    async with world.open(agent) as runtime, world.open(claim="none") as desk:
        _, earlier = await paying(world, runtime, agent)
        run = await runtime.start(agent, asking(*calls, ("job", {}), ("slow", {})), session="s")
        await slow.entered.wait()
        await job.entered.wait()
        await (await desk.get(run.id)).cancel()
        assert (await runtime.pending(), job.outcomes, bank.paid) == ([earlier], ["cancelled"], [])
        assert len(await at_rest(world, runtime)) == 2
        await runtime.run(agent, "Well?", session="s")
        assert [outcome.is_error for outcome in await outcomes(runtime)] == [True] * (width + 1)


@in_memory
async def test_neither_a_late_cancel_nor_a_failure_of_its_maker_stops_it(world, bank):
    async with world.open(agent := assistant(bank, budget=actors.Budget(steps=1))) as runtime:
        state, record = await paying(world, runtime, agent)
        await (await runtime.get(state.run_id)).cancel()
        await runtime.approve(record)
        assert [run.status for run in await at_rest(world, runtime)] == ["budget_exceeded", "completed"]
        assert bank.paid == [5]


@in_memory
async def test_a_denial_holds_in_the_runs_that_outcomes_start_until_the_user_writes(world, bank):
    """The model pays again whatever it hears, but for a result."""
    model = Spy(lambda request: "ok" if request.messages[-1].tool_results else call("pay", cents=5))
    agent = attrs.evolve(assistant(bank), model=model)
    async with world.open(agent) as runtime:
        _, record = await paying(world, runtime, agent)
        await runtime.deny(record, reason="too dear")
        [_, second] = await at_rest(world, runtime)
        assert errors(await (await runtime.get(second.run_id)).state()) == ["tool call denied: too dear"]
        assert await runtime.pending() == []
        await paying(world, runtime, agent)


@in_memory
async def test_a_denial_in_the_foreground_outlasts_its_run_for_an_outcome(world, bank):
    @actors.tool(approval=True)
    async def wipe() -> str:
        return "wiped"

    def turn(request):
        return (
            "ok" if request.step else [call("wipe"), *[call("pay", cents=5)] * (len(request.messages) == 1)]
        )

    agent = attrs.evolve(assistant(bank, wipe), model=Spy(turn))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", session="s")
        await runtime.deny((await run.settle()).pending[0])
        await run.wait()
        await runtime.approve(*await world.until(runtime.pending))
        assert [run.status for run in await at_rest(world, runtime)] == ["completed"] * 2


@in_memory
async def test_a_prompt_queues_behind_an_outcomes_run_and_a_second_is_refused(world, bank):
    slow = Slow()

    def turn(request):
        return (
            [call("pay", cents=5)]
            if request.messages[-1].text == PAY
            else call("slow")
            if "paid" in request.messages[-1].text
            else "ok"
        )

    agent = attrs.evolve(assistant(bank, slow.tool), model=Spy(turn))
    async with world.open(agent) as runtime:
        await runtime.approve((await paying(world, runtime, agent))[1])
        await slow.entered.wait()
        queued = await runtime.start(agent, "Hello", session="s")
        with pytest.raises(actors.SessionBusy):
            await runtime.start(agent, "Hello?", session="s")
        slow.release.set()
        assert (await queued.wait()).output == "ok"


@in_memory
async def test_the_policy_is_shown_its_maker_as_it_was_and_a_late_halt_stops_that(world, bank):
    seen, slow = [], Slow()

    def policy(call, state):
        if call.name != "pay":
            return True
        seen.append((call.id, state.run_id, len(state.messages)))
        return actors.Halt("no payments") if slow.entered.is_set() and len(seen) > 2 else True

    model = Spy(call("look"), call("pay", cents=5), call("slow"), "ok")
    agent = attrs.evolve(assistant(bank, bank.look, slow.tool, policy=policy), model=model)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", session="s")
        await slow.entered.wait()
        await runtime.approve(await anext(runtime.approvals()))
        assert ((await run.wait()).error, seen, bank.paid) == ("no payments", [("c2", run.id, 4)] * 3, [])
        assert len(await at_rest(world, runtime)) == 1


@in_memory
@pytest.mark.parametrize("verdict", [actors.Deny("no"), actors.Halt("no")])
async def test_a_call_that_the_policy_refuses_gets_no_receipt(world, bank, verdict):
    agent = assistant(bank, bank.look, policy=lambda call, state: verdict if call.name == "pay" else True)
    async with world.open(agent) as runtime:
        state = await runtime.run(agent, asking(("pay", {"cents": 5}), ("look", {})))
        assert (bool(errors(state)[0]), len(await runtime.runs())) == (True, 1)
        assert bank.looks == isinstance(verdict, actors.Deny)


@in_memory
async def test_a_prompt_lifts_the_denial_in_an_outcome_that_waited_for_it(world, bank):
    async with world.open(agent := assistant(bank, outcomes="with_next_prompt")) as runtime:
        await runtime.deny((await paying(world, runtime, agent))[1])
    model = Spy(call("pay", cents=5), "ok")
    async with world.open(agent := attrs.evolve(agent, model=model)) as runtime:
        assert errors(await runtime.run(agent, "That was a mistake", session="s")) == [None]


@in_memory
@pytest.mark.parametrize("ending", ["completed", "failed"])
async def test_an_outcome_that_comes_during_a_runs_last_step_starts_the_next(world, bank, ending):
    answering, go_on = anyio.Event(), anyio.Event()

    async def respond(request, emit):
        if request.messages[-1].text == "Hello":
            answering.set()
            await go_on.wait()
            if ending == "failed":
                raise ModelError("it is down")
        return await agent.model.respond(request, emit)

    slow_talker = attrs.evolve(agent := assistant(bank), model=Handwritten(respond))
    async with world.open(slow_talker) as runtime:
        _, record = await paying(world, runtime, slow_talker)
        run = await runtime.start(slow_talker, "Hello", session="s")
        await answering.wait()
        await runtime.approve(record)
        await (await runtime.get(record.run_id)).wait()
        go_on.set()
        assert (await run.wait()).steps == (ending == "completed")
        assert [one.status for one in await at_rest(world, runtime)] == ["completed", ending, "completed"]


@in_memory
async def test_a_sub_agent_that_is_denied_gives_back_its_whole_share(world, bank):
    helper = actors.Agent("helper", model=ScriptedModel("found")).as_tool(background=True, approval=True)
    gate = Slow("gate")
    model = ScriptedModel(call("helper", prompt="Go"), call("gate"), *[call("look")] * 7, "ok")
    lead = actors.Agent(
        "lead", model=model, tools=[helper, gate.tool, bank.look], budget=actors.Budget(steps=10)
    )
    async with world.open(lead) as runtime:
        run = await runtime.start(lead, "Go")
        await gate.entered.wait()
        await runtime.deny(await anext(runtime.approvals()))
        gate.release.set()
        assert (await run.wait()).output == "ok"
        assert (await (await runtime.fork(run.id, at=4)).wait()).output == "ok"


@in_memory
async def test_a_step_takes_only_so_much_of_many_large_outcomes(world, bank):
    @actors.tool(background=True, effect="read")
    async def fetch(number: int) -> object:
        return "x" * 1_000_000

    async with world.open(agent := assistant(bank, fetch, outcomes="with_next_prompt")) as runtime:
        await runtime.run(
            agent, asking(*[("fetch", {"number": number}) for number in range(12)]), session="s"
        )
        await at_rest(world, runtime)
        for _ in range(3):
            state = await runtime.run(agent, "Well?", session="s")
            assert len(state.messages) <= 2 + 5
        assert len(await outcomes(runtime)) == 12


@in_memory
async def test_a_sub_agent_in_the_background_takes_a_share_of_the_budget_and_gives_back_the_rest(world, bank):
    slow, usage = Slow(), Usage(10, 0)
    helper = actors.Agent(
        "helper", model=ScriptedModel(call("slow"), "found", usage=usage), tools=[slow.tool]
    )
    gate = Slow("gate")
    turns_ = [call("helper", prompt="Go"), call("gate"), *[call("look")] * 50]
    tools = [helper.as_tool(background=True), gate.tool, bank.look]
    lead = actors.Agent(
        "lead", model=ScriptedModel(*turns_, usage=usage), tools=tools, budget=actors.Budget(tokens=100)
    )
    async with world.open(lead) as runtime:
        run = await runtime.start(lead, "Go", session="s")
        await gate.entered.wait()
        await slow.entered.wait()
        assert (await runtime.session_spent("s")).usage.total_tokens == 30
        slow.release.set()
        await (await runtime.get(f"{run.id}~c1")).wait()
        gate.release.set()
        state = await run.wait()
        assert (state.status, state.usage.total_tokens) == ("budget_exceeded", 80)
        assert (await runtime.session_spent("s")).usage.total_tokens == 100
        assert [outcome.content for outcome in await outcomes(runtime)] == ["found"]


@in_memory
async def test_the_calls_of_a_session_and_a_chain_of_runs_have_limits(world, bank):
    async with world.open(agent := assistant(bank), background_calls=2, outcome_chain=3) as runtime:
        state = await runtime.run(
            agent, asking(*[("pay", {"cents": cents}) for cents in range(3)]), session="s"
        )
        assert [error and did_not_run(error) for error in errors(state)] == [None, None, True]

        @actors.tool(background=True, effect="read")
        async def later() -> object:
            return actors.NeedsTime(10)

        looper = actors.Agent("looper", model=ScriptedModel(call("later"), "ok"), tools=[later])
        for expected in (4, 8):
            await runtime.run(looper, "Go", session="loop")
            for _ in range(6):
                await world.jump(10)
            assert len(await turns(runtime, "loop")) == expected


async def test_the_model_lists_and_cancels_its_own_but_not_one_in_doubt(world, bank):
    job = Slow("job", background=True)
    agent = assistant(bank, job.tool)
    async with doomed(world, agent) as runtime:
        _, record = await paying(world, runtime, agent, run_id="one")
        await paying(world, runtime, agent, run_id="foreign", session="other")
        await runtime.run(agent, asking(("job", {})), run_id="two", session="s")
        await job.entered.wait()
    async with world.open(agent) as runtime:
        await anext(runtime.in_doubt())
        requests = [
            ("background_calls", {"cancel": name}) for name in (None, "two~c1", "foreign~c1", "one~c1")
        ]
        state = await runtime.run(agent, asking(*requests), session="s")
        listed, doubt, foreign, cancelled = contents(state)
        assert [(one["tool"], one["waits_for"]) for one in listed["calls"]] == [
            ("pay", "approval"),
            ("job", "in_doubt"),
        ]
        assert ("must settle" in doubt["error"], "no background call" in foreign["error"]) == (True, True)
        assert (cancelled["cancelled"], (await runtime.record(record.id)).status) == ("one~c1", "cancelled")
        assert [outcome.run_id for outcome in await outcomes(runtime)] == ["one~c1"]


@in_memory
@pytest.mark.parametrize("at", [None, 0])
async def test_a_fork_does_not_carry_them_and_tells_its_model_so(world, bank, at):
    async with world.open(agent := assistant(bank)) as runtime:
        await runtime.approve((await paying(world, runtime, agent))[1])
        await at_rest(world, runtime)
        _, record = await paying(world, runtime, agent)
        later = await runtime.run(agent, "Any news?", session="s")
        await (first := await runtime.fork(later.run_id, at=at)).wait()
        await (await runtime.fork(first.id, at=at, session="copy")).wait()
        await runtime.run(agent, "Well?", session="copy")
        _, lost = await outcomes(runtime, "copy")
        assert (lost.run_id, "still belongs" in lost.content["error"]) == (record.run_id, True)
        assert (await runtime.pending(session="copy"), await runtime.pending(session="s")) == ([], [record])
    assert (await actors.journals.check(world.journal)).problems == ()


@in_memory
async def test_a_batch_waits_for_such_a_call_and_bad_arguments_get_no_receipt(world, bank):
    async with world.open(agent := assistant(bank)) as runtime:
        [error] = errors(await runtime.run(agent, asking(("pay", {"cents": "many"}))))
        assert "do not fit" in error
        run = await runtime.start_tools(agent, [call("pay", cents=5)])
        await runtime.approve(*(await run.settle()).pending)
        assert contents(await run.wait()) == ["paid 5 EUR"]


@in_memory
async def test_a_session_with_one_is_not_deleted_and_is_exported_with_it(world, bank):
    file, other = io.BytesIO(), actors.journals.MemoryJournal()
    async with world.open(agent := assistant(bank)) as runtime:
        _, record = await paying(world, runtime, agent)
        with pytest.raises(actors.SessionBusy):
            await runtime.delete_session("s")
    await actors.journals.export_sessions(world.journal, file)
    await actors.journals.import_sessions(other, io.BytesIO(file.getvalue()))
    async with world.open(agent, journal=other) as runtime:
        await runtime.approve(record.id)
        await at_rest(world, runtime)
        history = await runtime.session_messages("s")
        await runtime.run(agent, "Hello", session="seeded", history=history)
        assert await outcomes(runtime, "seeded") == await outcomes(runtime) != []
