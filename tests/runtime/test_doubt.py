"""A call whose outcome nobody knows."""

import anyio
import pytest

import actors
from actors.testing import assert_promises, call
from tests.runtime.faults import doomed
from tests.runtime.kit import Slow, contents, errors, scripted


async def crash_in(world, agent, slow, **options):
    async with doomed(world, agent) as runtime:
        await runtime.start(agent, "Go", run_id="r", **options)
        await slow.entered.wait()


async def test_a_write_cut_off_by_a_crash_waits_in_doubt_and_is_not_run_again(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])
    await crash_in(world, agent, slow)
    async with world.open(agent) as runtime:
        record = await anext(runtime.in_doubt())
        run = await runtime.get("r")
        assert await world.waiting(run) == [record]
        assert (record.id, record.metadata["outcome_unknown"]) == ("deferred_r_c1", True)
        assert "may still be running" in record.metadata["note"]
        assert (await run.state()).status == "awaiting_result"
        await runtime.resolve(record, "it went through", by="ops")
        assert contents(await run.wait()) == ["it went through"]
        assert_promises(await run.history())
    assert slow.outcomes == ["cancelled"]


async def test_retry_runs_it_again_with_the_same_key_and_no_second_approval(world):
    seen = []

    @actors.tool(approval=True)
    async def pay(ctx: actors.ToolContext, cents: int) -> str:
        seen.append((ctx.attempt, ctx.idempotency_key, cents))
        if ctx.attempt == 1:
            raise actors.OutcomeUnknown("for people only")
        return "paid"

    agent = scripted(call("pay", cents=5), tools=[pay])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await runtime.approve(await anext(runtime.approvals()))
        [record] = await world.waiting(run)
        assert record.request == {"cents": 5}
        await runtime.retry(record)
        assert contents(await run.wait()) == ["paid"]
    assert seen == [(1, seen[0][1], 5), (2, seen[0][1], 5)]
    assert "for people only" in record.metadata["note"]
    assert "for people only" not in repr(agent.model.requests)


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_a_call_that_is_safe_to_repeat_runs_again_by_itself(world, effect):
    slow = Slow(effect=effect)
    agent = scripted(call("slow"), tools=[slow.tool])
    await crash_in(world, agent, slow)
    slow.release.set()
    async with world.open(agent) as runtime:
        assert contents(await (await runtime.get("r")).wait()) == ["slow finished"]
    assert slow.outcomes == ["cancelled", "finished"]


async def test_a_write_that_times_out_is_in_doubt_and_the_model_is_not_asked_again(world):
    slow = Slow(timeout=30)
    agent = scripted(call("slow"), tools=[slow.tool])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await slow.entered.wait()
        await world.jump(31)
        [record] = await world.waiting(run)
        assert record.kind == "in_doubt"
        assert len(agent.model.requests) == 1


async def test_only_resolve_retry_and_cancel_end_a_doubt(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool], approval_expires_in=1)
    await crash_in(world, agent, slow, session="s")
    async with world.open(agent) as runtime, anyio.create_task_group() as tasks:
        offered = []

        async def take(cursor):
            offered.append(await anext(cursor))

        for cursor in (runtime.deferred(), runtime.approvals(), runtime.questions()):
            tasks.start_soon(take, cursor)
        run = await runtime.get("r")
        await run.resume()
        [record] = await world.waiting(run)
        await runtime.close_approvals()
        await runtime.close_input()
        await world.jump(86400)
        with pytest.raises(actors.InvalidArguments, match="not an approval"):
            await runtime.approve(record.id)
        with pytest.raises(actors.InvalidArguments, match="no deadline"):
            await runtime.amend(record, expires_in=1)
        with pytest.raises(actors.SessionBusy, match="in doubt"):
            await runtime.start(agent, "Again", session="s", if_busy="replace")
        assert (await runtime.pending(), offered) == ([record], [])
        assert "may have taken effect" in errors(await run.cancel())[0]
        tasks.cancel_scope.cancel()


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_a_call_has_five_attempts_at_most(world, effect):
    attempts = []

    @actors.tool(effect=effect)
    async def flaky(ctx: actors.ToolContext) -> str:
        attempts.append(ctx.attempt)
        raise actors.OutcomeUnknown

    agent = scripted(call("flaky"), tools=[flaky])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        while records := await world.waiting(run):
            await runtime.retry(records[0])
        assert "may have taken effect" in errors(await run.wait())[0]
    assert attempts == [1, 2, 3, 4, 5]


def interviewer(effect, questions):
    @actors.tool(effect=effect)
    async def interview(ctx: actors.ToolContext) -> list[str]:
        return [await ctx.ask(question) for question in questions]

    return scripted(call("interview"), tools=[interview])


async def crash_at_the_second_question(world, agent):
    async with doomed(world, agent) as runtime:
        await runtime.start(agent, "Go", run_id="r")
        asked = runtime.questions()
        await runtime.answer(await anext(asked), "Ada")
        return await anext(asked)


async def test_after_a_crash_a_read_keeps_its_question_and_its_earlier_answers(world):
    agent = interviewer("read", ["Name?", "Town?"])
    second = await crash_at_the_second_question(world, agent)
    async with world.open(agent) as runtime:
        await world.idle()
        run = await runtime.get("r")
        assert await runtime.pending() == [second]
        await runtime.answer(second, "Bath")
        assert contents(await run.wait()) == [["Ada", "Bath"]]


async def test_a_recorded_answer_is_not_given_to_another_question(world):
    questions = ["Name?", "Town?"]
    agent = interviewer("read", questions)
    second = await crash_at_the_second_question(world, agent)
    questions[0] = "Delete everything?"
    async with world.open(agent) as runtime:
        await world.idle()
        await runtime.answer(second, "Bath")
        fresh = await anext(runtime.questions())
        assert (fresh.id, fresh.question) == ("input_r_c1_3", "Delete everything?")
        await runtime.answer(fresh, "no")
        assert contents(await (await runtime.get("r")).wait()) == [["no", "Bath"]]


async def test_after_a_crash_a_write_has_its_question_cancelled_and_is_in_doubt(world):
    agent = interviewer("write", ["Name?", "Town?"])
    second = await crash_at_the_second_question(world, agent)
    async with world.open(agent) as runtime:
        record = await anext(runtime.in_doubt())
        assert await runtime.pending() == [record]
        assert (await runtime.record(second.id)).status == "cancelled"


@pytest.mark.parametrize("effect", ["write", "idempotent"])
@pytest.mark.parametrize("ending", ["out of attempts", "expired"])
async def test_a_call_that_was_once_cut_off_is_never_said_not_to_have_run(world, effect, ending):
    @actors.tool(effect=effect)
    async def ship(ctx: actors.ToolContext):
        """Ship the order."""
        if ctx.attempt == 1:
            raise actors.OutcomeUnknown("the line dropped")
        return actors.NeedsApproval("Again?", expires_in=60)

    async with world.open() as runtime:
        run = await runtime.start(scripted(call("ship"), tools=[ship]), "Go")
        if effect == "write":
            await runtime.retry(*await world.waiting(run))
        while waiting := await world.waiting(run):
            await (world.jump(61) if ending == "expired" else runtime.approve(*waiting))
        [error] = errors(await run.wait())
    assert error.endswith("may have taken effect.")
