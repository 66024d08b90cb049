"""Questions: asked asleep with `NeedsInput`, or inside a tool with `ctx.ask`."""

import anyio
import pytest

import actors
from actors import records
from actors.testing import call, tool_results
from tests.runtime.kit import contents, errors, scripted

NUMBER = {"type": "integer", "minimum": 0}


@actors.tool(name="ask")
async def ask_asleep(question: str = "How many?", numeric: bool = False) -> object:
    return actors.NeedsInput(question, NUMBER if numeric else None)


@actors.tool(name="ask")
async def ask_inside(ctx: actors.ToolContext, question: str = "How many?", numeric: bool = False) -> object:
    return await ctx.ask(question, NUMBER if numeric else None)


either_way = pytest.mark.parametrize("ask", [ask_asleep, ask_inside], ids=["returned", "inside"])


@either_way
async def test_an_answer_reaches_the_call_that_asked(world, ask):
    agent = scripted(call("ask", numeric=True), tools=[ask])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        [asked] = await world.waiting(run)
        assert (await run.state()).status == "awaiting_input"
        assert await anext(runtime.questions()) == asked
        answered = await runtime.answer(asked, 3, by="ann")
        with pytest.raises(actors.AlreadyDecided):
            await runtime.answer(asked, 4)
        assert contents(await run.wait()) == [3]
    assert (asked.id, asked.question, asked.schema, asked.status) == (
        "input_r_c1",
        "How many?",
        NUMBER,
        "pending",
    )
    assert (answered.status, answered.answer, answered.revision) == ("answered", 3, 2)
    assert records.load(records.dump(answered)) == answered


@either_way
async def test_calls_that_ask_the_same_question_each_get_their_own_answer_however_empty(world, ask):
    answers = [0, False, "", None, [], {}]
    agent = scripted([call("ask")] * len(answers), tools=[ask])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        questions = {one.call_id: one.id for one in await world.waiting(run)}
        assert len(set(questions.values())) == len(answers)
        for n in reversed(range(len(answers))):
            await runtime.answer(questions[f"c{n + 1}"], answers[n])
        state = await run.wait()
    assert repr(contents(state)) == repr(answers) and not any(errors(state))


@either_way
async def test_an_answer_that_does_not_fit_is_refused_and_the_question_stays_open(world, ask):
    agent = scripted(call("ask", numeric=True), tools=[ask])
    async with world.open(agent) as runtime, world.open() as stranger:
        run = await runtime.start(agent, "Go")
        [question] = await world.waiting(run)
        for misfit in ("3", -1, 1.5, True, None, object(), float("inf")):
            with pytest.raises(actors.InvalidArguments):
                await stranger.answer(question, misfit)
        with pytest.raises(actors.StaleRevision):
            await stranger.answer(question, 3, revision=2)
        assert await world.waiting(run) == [question]
        await stranger.answer(question, 3)
        assert contents(await run.wait()) == [3]


@either_way
async def test_a_dismissed_question_gives_an_error_result_and_the_run_goes_on(world, ask):
    agent = scripted([call("ask"), call("ask")], tools=[ask])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        await world.waiting(run)
        assert (await runtime.dismiss("input_r_c2")).status == "cancelled"
        assert [one.id for one in await world.waiting(run)] == ["input_r_c1"]
        await runtime.answer("input_r_c1", 1)
        state = await run.wait()
    assert (state.status, contents(state)) == ("completed", [1, {"error": "User input cancelled"}])


@either_way
async def test_a_cancel_ends_a_question(world, ask):
    agent = scripted(call("ask"), tools=[ask])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [question] = await world.waiting(run)
        state = await run.cancel()
        with pytest.raises(actors.AlreadyDecided) as late:
            await runtime.answer(question, 1)
    assert (state.status, late.value.record.status) == ("cancelled", "cancelled")
    assert errors(state) == ["Request cancelled while awaiting user input"]


async def test_a_returned_question_survives_a_restart(world):
    agent = scripted(call("ask"), tools=[ask_asleep])
    async with world.open(agent) as runtime:
        [question] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open(agent) as runtime:
        assert await anext(runtime.questions()) == question
        await runtime.answer(question.id, "seven")
        assert contents(await (await runtime.get("r")).wait()) == ["seven"]


async def test_code_before_a_question_inside_a_tool_runs_once(world):
    mails = []

    @actors.tool
    async def invite(ctx: actors.ToolContext) -> list:
        mails.append("invitation")
        return [await ctx.ask("When?"), await ctx.confirm("Sure?"), await ctx.confirm("Sure?")]

    agent = scripted(call("invite"), tools=[invite])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        for suffix, answer in (("", "noon"), ("_2", False), ("_3", True)):
            [question] = await world.waiting(run)
            assert question.id == f"input_r_c1{suffix}"
            assert (await run.state()).tool_calls["calls"]["c1"]["status"] == "running"
            assert world.awake == {"r"}
            if suffix:
                with pytest.raises(actors.InvalidArguments):
                    await runtime.answer(question, "yes")
            await runtime.answer(question, answer)
        assert contents(await run.wait()) == [["noon", False, True]]
    assert mails == ["invitation"]


async def test_one_tool_may_have_two_questions_open_at_once(world):
    @actors.tool
    async def survey(ctx: actors.ToolContext) -> dict:
        answers = {}

        async def one(question):
            answers[question] = await ctx.ask(question)

        async with anyio.create_task_group() as group:
            group.start_soon(one, "a")
            group.start_soon(one, "b")
        return answers

    agent = scripted(call("survey"), tools=[survey])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        questions = runtime.questions()
        for question in reversed([await anext(questions), await anext(questions)]):
            await runtime.answer(question, question.question.upper())
        assert contents(await run.wait()) == [{"a": "A", "b": "B"}]


async def test_a_tool_that_catches_every_exception_around_a_question_is_cancelled_all_the_same(world):
    seen = []

    @actors.tool
    async def stubborn(ctx: actors.ToolContext) -> None:
        try:
            await ctx.ask("Well?")
        except Exception:
            seen.append("swallowed")
        except anyio.get_cancelled_exc_class():
            seen.append("cancelled")
            raise
        seen.append("went on")

    agent = scripted(call("stubborn"), tools=[stubborn])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await world.waiting(run)
        assert (await run.cancel()).status == "cancelled"
    assert seen == ["cancelled"]


async def test_a_question_that_its_tool_abandons_is_cancelled(world):
    lost_interest, finish = anyio.Event(), anyio.Event()

    @actors.tool
    async def fickle(ctx: actors.ToolContext) -> str:
        async with anyio.create_task_group() as group:
            group.start_soon(ctx.ask, "Well?")
            await lost_interest.wait()
            group.cancel_scope.cancel()
        await finish.wait()
        return "never mind"

    agent = scripted(call("fickle"), tools=[fickle])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [question] = await world.waiting(run)
        lost_interest.set()
        await world.idle()
        assert (await runtime.record(question.id)).status == "cancelled"
        assert (await run.state()).status == "running"
        finish.set()
        assert contents(await run.wait()) == ["never mind"]


async def test_an_hour_spent_on_a_question_leaves_a_tool_the_time_that_it_had_left(world):
    thought = anyio.Event()

    @actors.tool(timeout=30, effect="read")
    async def ponder(ctx: actors.ToolContext) -> None:
        await thought.wait()
        await ctx.ask("Well?")
        await anyio.Event().wait()

    agent = scripted(call("ponder"), tools=[ponder])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await world.jump(10)
        thought.set()
        [question] = await world.waiting(run)
        await world.jump(3600)
        await runtime.answer(question, "yes")
        await world.jump(19)
        assert (await run.state()).status == "running"
        await world.jump(2)
        [error] = errors(await run.wait())
    assert "timed out" in error


async def test_calls_that_wait_inside_their_tools_hold_no_slot(world, bank):
    asker, other = scripted(call("ask"), tools=[ask_inside], name="asker"), bank.agent(call("look"))
    async with world.open(concurrent_tools=2, awake_runs=2) as runtime:
        for _ in range(3):
            await world.waiting(await runtime.start(asker, "Go"))
        assert contents(await runtime.run(other, "Go")) == ["looked"]


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_a_repeatable_call_keeps_its_question_over_a_restart(world, effect):
    agent = scripted(call("ask"), tools=[actors.tool(ask_inside.function, name="ask", effect=effect)])
    async with world.open(agent) as runtime:
        [question] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open(agent) as runtime:
        run = await runtime.get("r")
        assert await world.waiting(run) == [question]
        await runtime.answer(question, "yes")
        assert contents(await run.wait()) == ["yes"]


async def test_a_write_has_its_question_cancelled_by_a_restart_and_is_in_doubt(world):
    agent = scripted(call("ask"), tools=[ask_inside])
    async with world.open(agent) as runtime:
        [question] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open(agent) as runtime:
        doubt = await anext(runtime.in_doubt())
        assert await runtime.pending() == [doubt]
        assert (await runtime.record(question.id)).status == "cancelled"


async def test_the_model_can_ask_a_person_with_or_without_choices(world):
    calls = call("ask_user", question="Which?", choices=["tea", "coffee"]), call("ask_user", question="Why?")
    agent = scripted(*calls, tools=[actors.ask_user])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [which] = await world.waiting(run)
        with pytest.raises(actors.InvalidArguments):
            await runtime.answer(which, "beer")
        await runtime.answer(which, "tea")
        [why] = await world.waiting(run)
        await runtime.answer(why, "habit")
        assert contents(await run.wait()) == ["tea", "habit"]
    assert (which.question, why.question) == ("Which?", "Why?")


async def test_a_question_with_a_broken_schema_gives_an_error_result_and_asks_nobody(world):
    @actors.tool
    async def returned() -> object:
        return actors.NeedsInput("Well?", {"type": "whole"})

    @actors.tool
    async def inside(ctx: actors.ToolContext) -> object:
        return await ctx.ask("Well?", {"type": "whole"})

    agent = scripted([call("returned"), call("inside")], tools=[returned, inside])
    async with world.open(agent) as runtime:
        state = await (await runtime.start(agent, "Go")).settle()
    assert [result.is_error for result in tool_results(state)] == [True, True]
