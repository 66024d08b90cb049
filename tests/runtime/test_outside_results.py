"""Results that come from outside, and the three ways in which a call resumes."""

import pytest

import actors
from actors import records
from actors.messages import Image
from actors.records import DeferredToolResult
from actors.testing import call, tool_results
from tests.runtime.kit import contents, errors, may_have_taken_effect, scripted


@actors.tool
async def render(page: int = 1) -> object:
    return actors.NeedsResult({"page": page})


async def test_a_result_from_outside_is_the_calls_result_after_a_restart_too(world):
    agent = scripted(call("render", page=4), tools=[render])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        [asked] = await world.waiting(run)
        assert (await run.state()).status == "awaiting_result"
    async with world.open() as worker:
        assert await anext(worker.deferred()) == asked
        done = await worker.resolve(asked, {"url": "4.png"}, by="farm")
        with pytest.raises(actors.AlreadyDecided):
            await worker.resolve(asked, "again")
    async with world.open(agent) as runtime:
        assert contents(await (await runtime.get("r")).wait()) == [{"url": "4.png"}]
    assert (asked.id, asked.tool_name, asked.request, asked.status) == (
        "deferred_r_c1",
        "render",
        {"page": 4},
        "waiting",
    )
    assert (done.status, done.response, done.revision) == ("completed", {"url": "4.png"}, 2)
    assert records.load(records.dump(done)) == done


async def test_an_outside_worker_may_report_nothing_an_error_or_a_whole_result_object(world):
    agent = scripted([call("render")] * 5, tools=[render])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        a, b, c, d, e = sorted(await world.waiting(run), key=lambda record: record.id)
        decided = [
            await runtime.resolve(a),
            await runtime.resolve(b, error="out of ink"),
            await runtime.resolve(DeferredToolResult.completed(c.id, 3).with_metadata({"host": "n1"})),
            await runtime.resolve(d, DeferredToolResult.failed(d.id, "jammed")),
            await runtime.resolve(DeferredToolResult.cancelled(e.id)),
        ]
        results = tool_results(await run.wait())
    assert [one.status for one in decided] == ["completed", "failed", "completed", "failed", "cancelled"]
    assert decided[2].metadata["host"] == "n1"
    assert [one.is_error for one in results] == [False, True, False, True, True]
    assert [one.content for one in results[:4]] == [None, {"error": "out of ink"}, 3, {"error": "jammed"}]


async def test_an_image_at_any_depth_of_an_outside_result_is_an_image_after_a_restart_too(world):
    shot, agent = Image.from_bytes(b"x"), scripted([call("render")] * 3, tools=[render])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        a, b, c = sorted(await world.waiting(run), key=lambda record: record.id)
    async with world.open() as worker:
        await worker.resolve(a, shot)
        done = await worker.resolve(b, {"pages": [{"shot": shot}]})
        await worker.resolve(DeferredToolResult.failed(c.id, ["It jammed.", shot]))
    async with world.open(agent) as runtime:
        results = tool_results(await (await runtime.get("r")).wait())
    assert [one.content for one in results] == ["", done.response, {"error": "It jammed."}]
    assert done.response == {"pages": [{"shot": "[image 1]"}]}
    assert [one.images for one in results] == [(shot,)] * 3


async def test_a_tool_that_is_called_again_is_given_the_images_of_the_outside_result(world):
    @actors.tool
    async def scan(ctx: actors.ToolContext) -> object:
        if ctx.resume is None:
            return actors.NeedsResult(resume_mode="replay_tool_call")
        return [ctx.resume.result, *ctx.resume.images]

    shot, agent = Image.from_bytes(b"x"), scripted(call("scan"), tools=[scan])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [asked] = await world.waiting(run)
        await runtime.resolve(asked, ["Page 1", shot])
        [result] = tool_results(await run.wait())
    assert (result.content, result.images) == ("Page 1", (shot,))


async def test_a_resolution_that_makes_no_sense_changes_nothing(world):
    agent = scripted(call("render"), tools=[render])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [asked] = await world.waiting(run)
        for resolve in (
            lambda: runtime.resolve(asked, 1, error="both"),
            lambda: runtime.resolve(asked, object()),
            lambda: runtime.resolve(asked, DeferredToolResult.completed("deferred_other_c1", 1)),
            lambda: runtime.resolve(DeferredToolResult(deferred_id=asked.id, status="running")),
        ):
            with pytest.raises(actors.InvalidArguments):
                await resolve()
        with pytest.raises((actors.InvalidArguments, actors.NotFound)):
            await runtime.approve(asked.id)
        assert await world.waiting(run) == [asked]


async def test_a_cancel_does_not_claim_that_outside_work_never_happened(world):
    agent = scripted(call("render"), tools=[render])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [asked] = await world.waiting(run)
        [error] = errors(await run.cancel())
        assert (await runtime.record(asked.id)).status == "cancelled"
    assert may_have_taken_effect(error)


async def test_with_mixed_waits_approval_shows_before_input_and_input_before_result(world, bank):
    calls = [call("render"), call("ask_user", question="?"), call("pay", cents=1)]
    agent = bank.agent(calls, tools=[render, actors.ask_user])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        waits = {record.kind: record for record in await world.waiting(run)}
        assert (await run.settle()).status == "awaiting_approval"
        await runtime.approve(waits["approval"])
        assert (await run.settle()).status == "awaiting_input"
        await runtime.answer(waits["input"], "!")
        assert (await run.settle()).status == "awaiting_result"
        await runtime.resolve(waits["deferred"], "png")
        assert contents(await run.wait()) == ["png", "!", "paid 1 EUR"]


def waits_for(face, mode):
    if face == "input":
        return actors.NeedsInput("Well?", resume_mode=mode)
    return actors.NeedsResult("work", resume_mode=mode)


def give(runtime, record, value, **options):
    return (runtime.answer if record.kind == "input" else runtime.resolve)(record, value, **options)


@pytest.mark.parametrize("face", ["input", "deferred"])
async def test_a_replayed_call_gets_its_own_arguments_and_the_decision(world, face):
    @actors.tool
    async def job(ctx: actors.ToolContext, n: int) -> object:
        if ctx.resume is None:
            return waits_for(face, "replay_tool_call")
        return [n, ctx.attempt, ctx.approved, ctx.resume.action, ctx.resume.result, ctx.resume.decision_id]

    agent = scripted(call("job", n=1), tools=[job])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await give(runtime, *await world.waiting(run), "value", decision_id="d")
        assert contents(await run.wait()) == [[1, 2, False, "resume", "value", "d"]]


async def test_an_approval_can_stand_for_the_result(world):
    attempts = []

    @actors.tool
    async def sign(ctx: actors.ToolContext) -> object:
        attempts.append(ctx.attempt)
        return actors.NeedsApproval(resume_mode="use_decision_as_tool_result")

    agent = scripted(call("sign"), tools=[sign])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await runtime.approve(*await world.waiting(run))
        assert (errors(await run.wait()), attempts) == ([None], [1])


@pytest.mark.parametrize("face", ["input", "deferred"])
async def test_a_decision_passed_as_arguments_is_validated_and_gated_again(world, face):
    ran = []

    @actors.tool(approval=lambda arguments: arguments["cents"] > 100)
    async def tip(cents: int = 0) -> object:
        if not cents:
            return waits_for(face, "pass_decision_to_tool")
        ran.append(cents)
        return cents

    def policy(call, state):
        return actors.Deny("unlucky") if call.arguments["cents"] == 13 else actors.Allow()

    values = [{"cents": 5}, {"cents": "lots"}, "5", {"cents": 13}, {"cents": 500}]
    agent = scripted(*[call("tip")] * len(values), tools=[tip], policy=policy)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        for value in values:
            await give(runtime, *await world.waiting(run), value)
        [approval] = await world.waiting(run)
        assert (approval.reviewed_arguments, ran) == ({"cents": 500}, [5])
        await runtime.approve(approval)
        state = await run.wait()
    assert [bool(error) for error in errors(state)] == [False, True, True, True, False]
    assert (errors(state)[3], ran) == ("tool call denied: unlucky", [5, 500])


async def test_an_approval_does_not_cover_the_arguments_that_a_later_answer_brings(world):
    ran = []

    @actors.tool(approval=True)
    async def tip(cents: int = 0) -> object:
        ran.append(cents)
        return cents or waits_for("input", "pass_decision_to_tool")

    agent = scripted(call("tip"), tools=[tip])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        await runtime.approve(*await world.waiting(run))
        await runtime.answer(*await world.waiting(run), {"cents": 500})
        [again] = await world.waiting(run)
    assert (again.id, again.reviewed_arguments, ran) == ("approval_r_c1_2", {"cents": 500}, [0])
