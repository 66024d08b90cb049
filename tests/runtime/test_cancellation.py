"""Cancel wins, and leaves a result for every call."""

import asyncio
import contextlib
import itertools
import threading

import anyio
import pytest

import actors
from actors._runtime.effects.tool_actor import ToolActor
from actors.abc import Reply
from actors.messages import Text, TextDelta
from actors.testing import call
from tests.runtime.kit import (
    Handwritten,
    Slow,
    check_history,
    contents,
    did_not_run,
    errors,
    kinds,
    may_have_taken_effect,
    scripted,
)

DURING_APPROVAL = "Request cancelled while awaiting approval"


async def test_a_waiting_run_is_cancelled_in_one_append_by_a_runtime_without_the_agent(world, bank):
    agent = bank.agent([call("pay", cents=1), call("ask_user", question="?")], tools=[actors.ask_user])
    async with world.open(agent) as runtime:
        waits = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open(claim="none") as runtime:
        appends = len(world.commits)
        state = await (await runtime.get("r")).cancel("changed my mind")
        assert len(world.commits) == appends + 1
        assert [(await runtime.record(one.id)).status for one in waits] == ["cancelled"] * 2
        assert await runtime.pending() == []
    assert (state.status, state.error, state.pending, state.open_calls) == (
        "cancelled",
        "changed my mind",
        [],
        [],
    )
    assert errors(state) == [DURING_APPROVAL, "Request cancelled while awaiting user input"]


async def test_a_cancel_before_the_first_step_calls_no_model(world, bank):
    agent = bank.agent()
    async with world.open(agent, claim="none") as runtime:
        await (await runtime.start(agent, "Go", run_id="r")).cancel()
    async with world.open(agent) as runtime:
        assert (await (await runtime.get("r")).wait()).status == "cancelled"
    assert agent.model.requests == []


async def test_an_approved_call_that_has_not_started_never_does_after_a_cancel(world, bank):
    agent = bank.agent(call("pay", cents=1))
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open() as runtime:
        await runtime.approve(approval)
        [error] = errors(await (await runtime.get("r")).cancel())
    async with world.open(agent):
        await world.idle()
    assert did_not_run(error) and bank.paid == []


async def test_when_approval_and_cancel_race_the_order_in_the_journal_decides(world, bank):
    agent = bank.agent(call("pay", cents=1))

    async def approve(runtime, approval):
        try:
            await runtime.approve(approval)
        except actors.AlreadyDecided as late:
            assert late.record.status == "cancelled"

    async with world.open(agent) as worker, world.open() as other:
        for head_start in range(0, 24, 3):
            bank.paid.clear()
            run = await worker.start(agent, "Go")
            [approval] = await world.waiting(run)
            theirs = await other.get(run.id)
            async with anyio.create_task_group() as group:
                group.start_soon(approve, worker, approval)
                for _ in range(head_start):
                    await anyio.lowlevel.checkpoint()
                state = await theirs.cancel()
            before, _, after = " ".join(await kinds(run)).partition("cancel_requested")
            assert "tool_started" not in after and "model_called" not in after
            assert "tool_started" in before or bank.paid == []
            [error] = errors(state)
            assert not bank.paid or error is None or may_have_taken_effect(error)


@pytest.mark.parametrize("canceller", ["its worker", "another runtime"])
async def test_a_run_cancelled_between_results_has_them_all_and_its_session_goes_on(world, bank, canceller):
    slow = Slow()
    agent = bank.agent([call("look"), call("slow"), call("pay", cents=1)], tools=[slow.tool])
    async with world.open(agent) as runtime, world.open() as other:
        await runtime.start(agent, "Go", run_id="r", session="s")
        await slow.entered.wait()
        await world.idle()
        state = await (await (runtime if canceller == "its worker" else other).get("r")).cancel()
        assert (state.status, slow.outcomes) == ("cancelled", ["cancelled"])
        follower = scripted(name="follower")
        assert (await runtime.run(follower, "And now?", session="s")).status == "completed"
    looked, interrupted, waited = errors(state)
    assert looked is None and may_have_taken_effect(interrupted) and waited == DURING_APPROVAL
    assert len(follower.model.requests[0].messages[2].tool_results) == 3


async def test_a_call_that_queued_for_a_slot_is_said_not_to_have_run(world, bank):
    slow = Slow()
    agent = bank.agent([call("slow"), call("look")], tools=[slow.tool])
    async with world.open(agent, concurrent_tools=1) as runtime:
        run = await runtime.start(agent, "Go")
        await slow.entered.wait()
        running, queued = errors(await run.cancel())
    assert may_have_taken_effect(running) and did_not_run(queued) and bank.looks == 0


async def test_a_model_call_that_queued_for_a_slot_is_not_made_after_a_cancel(world):
    asked, release = [], anyio.Event()

    async def respond(request, emit):
        asked.append(request.run_id)
        await release.wait()
        return Reply([Text("done")])

    agent = actors.Agent("slow", model=Handwritten(respond))
    async with world.open(agent, concurrent_models=1) as runtime, world.open() as other:
        first = await runtime.start(agent, "Go", run_id="first")
        await world.idle()
        await runtime.start(agent, "Go", run_id="second")
        await world.idle()
        await (await other.get("second")).cancel()
        release.set()
        await first.wait()
    assert asked == ["first"]


async def test_a_run_cancelled_in_mid_sentence_keeps_the_text_so_far(world):
    closed, begun = [], anyio.Event()

    async def respond(request, emit):
        try:
            emit(TextDelta("Once upon"))
            emit(TextDelta(" a time"))
            begun.set()
            await anyio.Event().wait()
        finally:
            closed.append(True)

    agent = actors.Agent("teller", model=Handwritten(respond))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Tell", session="s")
        await begun.wait()
        state = await run.cancel()
        assert closed == [True]
        assert await runtime.session_messages("s") == list(state.messages)
    assert (state.messages[-1].role, state.messages[-1].text, state.output) == (
        "assistant",
        "Once upon a time",
        None,
    )


async def test_cancelling_an_ended_run_changes_nothing(world, bank):
    agent = bank.agent(call("pay", cents=1))
    async with world.open(agent) as runtime:
        completed, cancelled = await runtime.start(agent, "Go"), await runtime.start(agent, "Go")
        await runtime.approve(*await world.waiting(completed))
        for run, state in ((completed, await completed.wait()), (cancelled, await cancelled.cancel("first"))):
            assert await run.cancel("second") == state == await run.state()


async def test_many_cancels_at_once_record_one(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await slow.entered.wait()
        async with anyio.create_task_group() as group:
            for _ in range(5):
                group.start_soon(run.cancel)
        assert (await kinds(run))[-3:] == ["cancel_requested", "tool_completed", "run_cancelled"]


class Stubborn:
    """A tool that finishes its work whatever happens: behind a shield, or in a thread."""

    def __init__(self, how):
        self.entered = False
        self.release = anyio.Event() if how == "shield" else threading.Event()

        async def shielded() -> str:
            with anyio.CancelScope(shield=True):
                self.entered = True
                while not self.release.is_set():
                    with contextlib.suppress(asyncio.CancelledError):  # no shield holds it off
                        await self.release.wait()
            return "the true result"

        def threaded() -> str:
            self.entered = True
            self.release.wait(60)
            return "the true result"

        tool = actors.tool(shielded if how == "shield" else threaded, name="stubborn")
        self.agent = scripted(call("stubborn"), tools=[tool])


@pytest.mark.parametrize("how", ["shield", "thread"])
async def test_a_tool_that_finishes_within_the_grace_gets_its_true_result(world, how):
    tool = Stubborn(how)
    async with world.open(cancel_grace=5) as runtime, anyio.create_task_group() as group:
        run = await runtime.start(tool.agent, "Go")
        await world.until(lambda: tool.entered)
        group.start_soon(run.cancel)
        await world.jump(4)
        assert (await kinds(run))[-1] == "cancel_requested"
        tool.release.set()
        state = await run.wait()
    assert (state.status, contents(state), state.steps) == ("cancelled", ["the true result"], 1)


@pytest.mark.parametrize("how", ["shield", "thread"])
async def test_a_tool_that_outlasts_the_grace_is_logged_and_its_result_dropped(world, how, caplog):
    tool = Stubborn(how)
    async with world.open(cancel_grace=5) as runtime, anyio.create_task_group() as group:
        run = await runtime.start(tool.agent, "Go")
        await world.until(lambda: tool.entered)
        group.start_soon(run.cancel)
        await world.jump(5.1)
        state = await run.wait()
        tool.release.set()
        await world.idle()
        assert await run.state() == state
    assert state.status == "cancelled" and may_have_taken_effect(*errors(state))
    assert "stubborn" in caplog.text and b"the true result" not in world.written()


async def test_a_tool_that_breaks_while_it_is_cancelled_may_still_have_taken_effect(world):
    entered = anyio.Event()

    @actors.tool
    async def clumsy() -> None:
        try:
            entered.set()
            await anyio.Event().wait()
        finally:
            raise OSError("could not clean up")

    agent = scripted(call("clumsy"), tools=[clumsy])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await entered.wait()
        state = await run.cancel()
    assert state.status == "cancelled" and may_have_taken_effect(*errors(state))


@pytest.mark.parametrize("wait", ["wait", "settle"])
async def test_cancelling_a_wait_or_the_starter_leaves_the_run_alone(world, wait):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])

    async def watch(runtime):
        await getattr(await runtime.start(agent, "Go", run_id="r"), wait)()

    async with world.open(agent) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(watch, runtime)
            await slow.entered.wait()
            group.cancel_scope.cancel()
        slow.release.set()
        assert contents(await (await runtime.get("r")).wait()) == ["slow finished"]


async def test_whenever_the_scope_around_run_is_cancelled_no_run_is_left_behind(world, bank):
    agent = bank.agent(call("look"), call("pay", cents=1))
    async with world.open(agent) as runtime:
        # How many turns of the loop it takes to make a run varies, so the cancel comes later until some were made.
        for delay in itertools.count():
            async with anyio.create_task_group() as group:
                group.start_soon(runtime.run, agent, "Go")
                for _ in range(delay):
                    await anyio.lowlevel.checkpoint()
                group.cancel_scope.cancel()
            if len(await runtime.runs()) >= 12:
                break
        await world.idle()
        runs = await runtime.runs()
        assert {one.status for one in runs} == {"cancelled"}
        for one in runs:
            check_history((await (await runtime.get(one.run_id)).state()).messages)
        assert world.awake == set()


@pytest.mark.parametrize("leaving", ["normally", "by an exception"])
async def test_leaving_the_block_of_a_run_early_cancels_it(world, bank, leaving):
    agent = bank.agent(call("pay", cents=1))
    async with world.open(agent) as runtime:
        try:
            async with await runtime.start(agent, "Go") as run:
                await world.waiting(run)
                if leaving == "by an exception":
                    raise KeyError
        except KeyError:
            assert leaving == "by an exception"
        assert errors(await run.state()) == [DURING_APPROVAL]


async def test_a_decision_whose_caller_is_cancelled_is_committed_whole_or_not_at_all(world, bank):
    agent = bank.agent(lambda request: "done" if request.step else call("pay", cents=int(request.run_id)))
    approved = []
    async with world.open(agent) as runtime:
        for delay in range(8):
            run = await runtime.start(agent, "Go", run_id=str(delay), session=f"s{delay}")
            [approval] = await world.waiting(run)
            async with anyio.create_task_group() as group:
                group.start_soon(lambda approval=approval: runtime.approve(approval, remember=True))
                for _ in range(delay**2):
                    await anyio.lowlevel.checkpoint()
                group.cancel_scope.cancel()
            await world.idle()
            outcome = (
                (await runtime.record(approval.id)).status,
                len(await runtime.grants(f"s{delay}")),
                (await run.settle()).status,
            )
            assert outcome in (("pending", 0, "awaiting_approval"), ("approved", 1, "completed"))
            approved += [delay] * outcome[1]
    assert bank.paid == approved and approved


@pytest.mark.worlds("trio")
async def test_a_tool_that_is_cancelled_before_its_task_has_had_a_turn_is_never_entered(
    world, bank, monkeypatch
):
    turn, work = anyio.Event(), ToolActor.run

    async def late(tool):
        with anyio.CancelScope(shield=True):
            await turn.wait()
        return await work(tool)

    monkeypatch.setattr(ToolActor, "run", late)
    async with world.open() as runtime:
        run = await runtime.start(bank.agent(call("look")), "Go")
        await world.idle()
        async with anyio.create_task_group() as group:
            group.start_soon(run.cancel)
            await world.idle()
            turn.set()
        [error] = errors(await run.state())
    assert bank.looks == 0 and "may have taken effect" not in error
