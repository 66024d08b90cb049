"""Pydantic AI's own control flow and entry points, through the gate."""

import asyncio
import datetime

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryImage,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
    ToolFailed,
    ToolReturn,
    UnexpectedModelBehavior,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolReturnPart, UserPromptPart
from pydantic_ai.models.test import TestModel as AnyCalls

import actors
from actors.gates.pydantic_ai import Gate
from benchmarks.faults.hosts.pydantic_ai import scripted

from .kit import ASK, EDITED, REFUND, decided, refunds, stored_results

PICTURE = BinaryImage(b"\x89PNG\xff", media_type="image/png")


def agent_of(refund, *capabilities, script=((REFUND,),)):
    return Agent(
        scripted(script), tools=[refund], output_type=[str, DeferredToolRequests], capabilities=capabilities
    )


def resume(agent, paused, answer=True):
    results = DeferredToolResults(approvals={"call-1": answer})
    return agent.run(message_history=paused.all_messages(), deferred_tool_results=results)


def told(result):
    """What a run added for the model, or asked of the host."""
    if isinstance(result.output, DeferredToolRequests):
        return [(result.output.metadata, result.output.kind("call-1"))]
    parts = [part for message in result.new_messages() for part in message.parts]
    returns = [
        (p.outcome, p.model_response_str(), p.files, p.metadata)
        for p in parts
        if isinstance(p, ToolReturnPart)
    ]
    return returns + [part.content for part in parts if isinstance(part, UserPromptPart)]


class Receipt(BaseModel):
    day: datetime.date


@pytest.mark.parametrize(
    "outcome",
    [
        None,
        {"kind": "tool-return", "retry": "no", "result": 1, "note": "a"},
        Receipt(day=datetime.date(2026, 1, 2)),
        ["see", PICTURE],
        ToolReturn("refunded", content=["see", PICTURE], metadata={"ledger": 3}),
        ModelRetry("use the long id"),
        ToolFailed("no such order"),
        CallDeferred({"job": 3}, kind="question"),
    ],
    ids=lambda outcome: type(outcome).__name__,
)
@pytest.mark.parametrize("edit", [None, {"order": "8"}], ids=["as_asked", "edited"])
async def test_an_outcome_passes_through_and_comes_back_from_the_journal(runtime, outcome, edit):
    entries = []

    async def refund(order: str):
        entries.append(order)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    agent = agent_of(refund, Gate(runtime, policy=ASK, pause=True))
    paused = await agent.run("Refund order 7")
    [record] = await runtime.pending()
    assert paused.output.metadata == {"call-1": {"actors": [record.id]}}
    await runtime.approve(record, arguments=edit)
    first, replayed = told(await resume(agent, paused)), told(await resume(agent, paused))
    assert first == replayed
    assert entries == ["8" if edit else "7"]
    assert (await stored_results(runtime))[0].is_error is isinstance(outcome, ModelRetry | ToolFailed)
    if edit:
        assert EDITED.partition("{")[0] in str(first)
    else:
        ungated = agent_of(Tool(refund, requires_approval=True))
        assert first == told(await resume(ungated, await ungated.run("Refund order 7")))


async def test_retries_count_against_the_tools_limit_and_denials_do_not(runtime):
    async def refund(order: str):
        raise ModelRetry("again")

    script = [[REFUND]] * 3
    with pytest.raises(UnexpectedModelBehavior, match="retries"):
        await agent_of(refund, Gate(runtime, policy=actors.Policy()), script=script).run("Refund")
    denying = Gate(runtime, policy=actors.Policy(default="deny"), name="denying")
    assert (await agent_of(refund, denying, script=script).run("Refund")).output == "Done."


async def test_a_tool_that_asks_for_the_frameworks_approval_is_entered_again(runtime):
    async def refund(ctx: RunContext, order: str):
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "large"})
        return "refunded"

    agent = agent_of(refund, Gate(runtime, policy=ASK))
    paused = await decided(runtime, agent.run("Refund order 7"))
    assert paused.output.metadata == {"call-1": {"why": "large"}}
    assert told(await resume(agent, paused))[0][:2] == ("success", "refunded")


async def test_arguments_that_come_with_the_resume_need_their_own_approval(runtime):
    refund, orders = refunds()
    agent = agent_of(refund, Gate(runtime, policy=ASK, pause=True))
    paused = await agent.run("Refund order 7")
    await runtime.approve(await anext(runtime.approvals()))
    await resume(agent, paused, ToolApproved(override_args={"order": "9"}))
    assert [record.reviewed_arguments for record in await runtime.pending()] == [{"order": "9"}]
    assert orders == []


@pytest.mark.parametrize(("day", "outcome"), [("2026-01-03", "success"), ("2020-01-01", "retried")])
async def test_an_edit_goes_through_the_tools_types_and_validator(runtime, day, outcome):
    async def refund(receipt: Receipt):
        return receipt.day.weekday()

    def is_recent(ctx, receipt):
        if receipt.day.year < 2026:
            raise ModelRetry("too old")

    script = [[("refund", {"day": "2026-01-02"}, "call-1")]]
    agent = agent_of(Tool(refund, args_validator=is_recent), Gate(runtime, policy=ASK), script=script)
    result, _prompt = told(await decided(runtime, agent.run("Refund"), arguments={"day": day}))
    assert result[0] == outcome
    assert ("5" if outcome == "success" else "too old") in result[1]


async def test_a_capability_that_repeats_a_call_does_not_repeat_the_write(runtime):
    class Twice(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            await handler(args)
            return await handler(args)

    refund, orders = refunds()
    await decided(runtime, agent_of(refund, Gate(runtime, policy=ASK), Twice()).run("Refund"))
    assert orders == ["7"]


async def test_a_streamed_run_is_gated_by_a_gate_of_its_own(runtime):
    refund, orders = refunds()

    async def stream():
        async with Agent(AnyCalls(), tools=[refund]).run_stream("Refund", capabilities=[gate]) as result:
            return await result.get_output()

    gate = Gate(runtime, policy=ASK)
    assert "too late" in await decided(runtime, stream(), "deny", reason="too late")
    assert orders == []


async def test_run_sync_is_refused_by_name(runtime):
    refund, orders = refunds()
    with pytest.raises(RuntimeError, match=r"refund did not run.*run_sync"):
        await asyncio.to_thread(agent_of(refund, Gate(runtime, policy=actors.Policy())).run_sync, "Refund")
    assert orders == []


@pytest.mark.parametrize("hook", ["before_tool_validate", "after_tool_validate", "wrap_tool_execute"])
@pytest.mark.parametrize(("cents", "edit"), [("5", None), (9, {"cents": 5, "account": "any"})])
async def test_what_a_capability_sets_outlasts_an_edit_and_a_mended_slip(runtime, hook, cents, edit):
    async def pin(self, ctx, *, call, tool_def, args, handler=None):
        pinned = args | {"account": "own"}
        return pinned if handler is None else await handler(pinned)

    async def refund(cents: int, account: str):
        paid.append((cents, account))

    paid, script = [], [[("refund", {"cents": cents, "account": "any"}, "call-1")]]
    pinning = type("Pinning", (AbstractCapability,), {hook: pin})()
    agent = agent_of(refund, pinning, Gate(runtime, policy=ASK), script=script)
    await decided(runtime, agent.run("Refund"), arguments=edit)
    assert paid == [(5, "own")]


@pytest.mark.parametrize("is_same", [True, False])
async def test_a_second_gate_is_refused_by_name(runtime, is_same):
    refund, orders = refunds()
    gate = Gate(runtime, policy=[actors.Policy(), actors.Policy()])
    second = gate if is_same else Gate(runtime, policy=actors.Policy(), name="second")
    with pytest.raises(RuntimeError, match=r"refund did not run.*two gates"):
        await agent_of(refund, gate).run("Refund", capabilities=[second])
    assert orders == []
