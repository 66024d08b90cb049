"""Whatever a model sends as a call, and whatever its tool does, the call gets exactly one result."""

import contextvars
import dataclasses
import datetime
import decimal
import enum
import io
import pathlib
import threading
import uuid

import anyio
import attrs
import pytest

import actors
from actors.messages import Image, Reasoning, ToolCall
from actors.testing import call, tool_results
from tests.runtime.kit import Slow, contents, errors, kinds, may_have_taken_effect, scripted


async def test_the_calls_of_a_step_run_side_by_side_and_their_results_join_in_call_order(world):
    a, b, c = Slow("a"), Slow("b"), Slow("c")
    agent = scripted([call("a"), call("b"), call("c")], tools=[a.tool, b.tool, c.tool])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        for one in (a, b, c):
            await one.entered.wait()
        for one, still_open in ((c, ["c1", "c2"]), (a, ["c2"])):
            one.release.set()
            await world.idle()
            state = await run.state()
            assert ([each.id for each in state.open_calls], len(state.messages)) == (still_open, 2)
        b.release.set()
        state = await run.wait()
        assert actors.RunState.from_events(await run.history()) == state
    assert [message.role for message in state.messages] == ["user", "assistant", "user", "assistant"]
    assert [(one.call_id, one.content) for one in state.messages[2].content] == [
        ("c1", "a finished"),
        ("c2", "b finished"),
        ("c3", "c finished"),
    ]


@pytest.mark.parametrize("order", ["a lone b", "lone a b", "a b lone", "lone lone"])
async def test_a_tool_that_runs_alone_never_overlaps_a_sibling(world, order):
    running, company, turn = [], [], anyio.Semaphore(0)

    def make(name):
        async def body() -> None:
            running.append(name)
            company.append(list(running))
            await turn.acquire()
            running.remove(name)

        return actors.tool(body, name=name, alone=name == "lone")

    agent = scripted([call(name) for name in order.split()], tools=map(make, ["a", "b", "lone"]))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        for _ in order.split():
            await world.idle()
            turn.release()
        assert not any(errors(await run.wait()))
    assert len(company) == len(order.split())
    assert all(names == ["lone"] for names in company if "lone" in names)


async def test_an_approved_call_waits_for_a_sibling_that_runs_alone(world, bank):
    lone = Slow(alone=True)
    agent = bank.agent([call("pay", cents=1), call("slow")], tools=[lone.tool])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await lone.entered.wait()
        await runtime.approve(await anext(runtime.approvals()))
        await world.idle()
        assert bank.paid == []
        lone.release.set()
        await run.wait()
    assert bank.paid == [1]


async def test_calls_are_their_own_whatever_ids_the_provider_gives_them(world, bank):
    def pay(cents, id):
        return ToolCall("pay", {"cents": cents}, id)

    agent = bank.agent(
        [pay(1, "x"), pay(2, "x"), pay(3, ""), pay(4, "c1")], call("look"), call("look"), pay(1, "x")
    )
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        first = await world.waiting(run)
        assert [one.action_id for one in first] == ["c1", "c2", "c3", "c4"]
        for one, decide in zip(first, [runtime.approve, runtime.deny] * 2, strict=True):
            await decide(one)
        [again] = await world.waiting(run)
        assert (again.action_id, sorted(bank.paid)) == ("c7", [1, 3])
        await runtime.approve(again)
        state = await run.wait()
    assert state.status == "completed"
    assert [(one.id, one.is_error) for one in tool_results(state)[:4]] == [
        ("x", False),
        ("x", True),
        ("", False),
        ("c1", True),
    ]


async def test_blank_arguments_mean_none_and_raw_text_is_parsed(world, bank):
    calls = [ToolCall("look", ""), ToolCall("look", " \n"), ToolCall("pay", '{"cents": 5}')]
    agent = bank.agent(calls)
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Go"))
    assert (bank.looks, approval.reviewed_arguments["cents"]) == (2, 5)


BAD_CALLS = [
    (ToolCall("pay", '{"cents": 5, "currency": "E'), "JSON"),
    (ToolCall("pay", '{"cents": 5}{"cents": 6}'), "JSON"),
    (ToolCall("pay", '{"cents": NaN}'), "pay"),
    (ToolCall("pay", "[5]"), "object"),
    (ToolCall("pay", [5]), "object"),
    (ToolCall("pay", "5"), "object"),
    (ToolCall("pay", "[" * 100_000), "pay"),
    (ToolCall("pay", ""), "cents"),
    (call("pay", cents="lots"), "cents"),
    (call("pay", cents=1.5), "cents"),
    (call("pay", cents=True), "cents"),
    (call("pay", cents=None), "cents"),
    (call("pay", cents=5, requires_approval=False), "requires_approval"),
    (call("look", ctx={"approved": True}), "ctx"),
    (call("Pay", cents=5), "look"),
    (call(""), "pay"),
]


async def test_a_call_that_cannot_run_is_told_what_to_correct_and_nobody_is_asked(world, bank):
    agent = bank.agent([bad for bad, _ in BAD_CALLS])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        state = await run.settle()
        assert not {"approval_requested", "tool_started"} & set(await kinds(run))
    assert state.status == "completed"
    for error, (_, hint) in zip(errors(state), BAD_CALLS, strict=True):
        assert hint in error and len(error) < 1000


async def test_only_a_tool_errors_text_reaches_the_model_and_the_rest_goes_to_the_log(world, caplog):
    secret = "password=" + "hunter2"

    async def leak():
        raise KeyError(secret)

    @actors.tool
    async def fail(how: str) -> None:
        if how == "politely":
            raise actors.ToolError("The account is closed.")
        if how == "exit":
            raise SystemExit(secret)
        if how == "grouped":
            async with anyio.create_task_group() as group:
                group.start_soon(leak)
        await leak()

    @actors.tool
    def plain() -> None:
        raise OSError(secret)

    calls = [call("fail", how=how) for how in ("politely", "rudely", "grouped", "exit")]
    agent = scripted([*calls, call("plain")], tools=[fail, plain])
    async with world.open(agent) as runtime:
        state = await runtime.run(agent, "Go")
    said, *types = errors(state)
    assert (state.status, said) == ("completed", "The account is closed.")
    for error, name in zip(types, ["KeyError", "KeyError", "SystemExit", "OSError"], strict=True):
        assert name in error
    assert secret in caplog.text and secret.encode() not in world.written()


@attrs.frozen
class Receipt:
    when: datetime.date


@dataclasses.dataclass
class Line:
    cents: int


class Colour(enum.Enum):
    RED = "red"


async def results_of(world, values, **limits):
    @actors.tool
    async def give(n: int) -> object:
        return values[n]

    agent = scripted([call("give", n=n) for n in range(len(values))], tools=[give])
    async with world.open(agent, **limits) as runtime:
        run = await runtime.start(agent, "Go")
        state = await run.wait()
        assert actors.RunState.from_events(await run.history()) == state
    assert state.status == "completed"
    return agent.model.requests[-1].messages[-1].tool_results


async def test_a_result_with_a_plain_json_form_gets_it(world):
    forms = [
        (datetime.datetime(2026, 1, 31, 9, 30), "2026-01-31T09:30:00"),
        (decimal.Decimal("0.10"), "0.10"),
        ({3}, [3]),
        ((1, (2,)), [1, [2]]),
        (Receipt(datetime.date(2026, 1, 31)), {"when": "2026-01-31"}),
        ({"lines": [Line(5)]}, {"lines": [{"cents": 5}]}),
        (Colour.RED, "red"),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (pathlib.PurePosixPath("a/b"), "a/b"),
        (2**70, 2**70),
        (None, None),
    ]
    results = await results_of(world, [value for value, _ in forms])
    assert [(one.content, one.is_error) for one in results] == [(form, False) for _, form in forms]


async def test_a_result_with_no_json_form_is_an_error_that_says_the_tool_did_run(world):
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    values = [{"x": [b""]}, io.StringIO(), object(), print, cycle, deep, actors.Allow]
    for result in await results_of(world, values):
        assert result.is_error and "did run" in result.content["error"]


async def test_a_result_over_the_limit_is_cut_with_a_note(world):
    for result in await results_of(world, ["é" * 9000, ["x"] * 9000, '"' * 9000], result_bytes=2000):
        assert 500 < len(result.text.encode()) <= 2000 and "cut" in result.text.lower()


@pytest.mark.worlds("trio", "sqlite", "asleep")
async def test_fifty_megabytes_are_cut_to_the_default_limit(world):
    [result] = await results_of(world, ["x" * 50_000_000])
    assert result.text.startswith("xxx") and "cut" in result.text.lower()
    assert len(result.text) <= actors.Limits().result_bytes


async def test_a_tool_may_return_an_image(world):
    image = Image.from_bytes(b"not much of a picture")
    [result] = await results_of(world, [["A chart", image]])
    assert (result.content, result.images) == ("A chart", (image,))


async def test_a_result_does_not_change_when_the_tool_changes_what_it_returned(world):
    kept = []

    @actors.tool
    async def grow(items: list[int]) -> list:
        items.append(0)
        kept.append(len(kept))
        return kept

    agent = scripted(call("grow", items=[]), call("grow", items=[]), tools=[grow])
    async with world.open(agent) as runtime:
        state = await runtime.run(agent, "Go")
    assert contents(state) == [[0], [0, 1]]
    assert state.messages[1].tool_calls[0].arguments == {"items": []}


@pytest.mark.parametrize("odd", ["a\0b", "a\ud83db"], ids=["nul", "half-surrogate"])
async def test_odd_text_is_stored_loaded_and_sent_on_and_the_session_stays_usable(world, odd):
    @actors.tool(approval=True)
    async def echo(text: str) -> dict:
        return {text: text}

    agent = scripted([odd, call("echo", text=odd)], odd, tools=[echo])
    async with world.open(agent) as runtime:
        await world.waiting(await runtime.start(agent, odd, run_id="r", session="s", metadata={odd: odd}))
    async with world.open(agent) as runtime:
        [approval] = await runtime.pending(metadata={odd: odd})
        await runtime.approve(approval, by=odd, reason=odd, remember=True)
        first = await (await runtime.get("r")).wait()
        second = await runtime.run(agent, "Again", session="s")
    kept = approval.reviewed_arguments["text"]
    assert kept in (odd, odd.replace("\ud83d", "\ufffd"))
    assert (first.output, second.output, contents(second)) == (kept, kept, [{kept: kept}])
    assert agent.model.requests[-1].messages[0].text == kept


async def test_a_signed_reasoning_block_goes_back_unchanged_after_a_restart(world, bank):
    thought = Reasoning("Hmm.", signature="c2ln==", provider="acme", data={"id": "rs_1"})
    agent = bank.agent([thought, call("pay", cents=1)])
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open(agent) as runtime:
        await runtime.approve(approval)
        await (await runtime.get("r")).wait()
    assert agent.model.requests[1].messages[1].content[0] == thought


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_a_repeatable_tool_that_times_out_gets_an_error_result(world, effect):
    slow = Slow(timeout=30, effect=effect)
    agent = scripted(call("slow"), tools=[slow.tool])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await world.jump(29)
        assert slow.outcomes == []
        await world.jump(2)
        [error] = errors(await run.wait())
    assert may_have_taken_effect(error) and "timed out" in error and slow.outcomes == ["cancelled"]


async def test_a_write_that_times_out_or_cannot_tell_is_in_doubt_and_the_model_hears_nothing(world):
    @actors.tool
    async def wire() -> None:
        raise actors.OutcomeUnknown("the line dropped")

    agent = scripted([call("slow"), call("wire")], tools=[Slow(timeout=30).tool, wire])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await world.jump(31)
        assert [record.kind for record in await world.waiting(run)] == ["in_doubt"] * 2
    assert len(agent.model.requests) == 1


async def test_the_wait_for_an_approval_counts_toward_no_timeout(world):
    slow = Slow(timeout=30, approval=True)
    agent = scripted(call("slow"), tools=[slow.tool])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [approval] = await world.waiting(run)
        await world.jump(3600)
        await runtime.approve(approval)
        await world.jump(29)
        slow.release.set()
        assert contents(await run.wait()) == ["slow finished"]


async def test_a_plain_function_blocks_nobody(world, bank):
    release = threading.Event()

    @actors.tool
    def block() -> bool:
        return release.wait(60)

    agent = scripted(call("block"), tools=[block], name="blocker")
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await world.idle()
        assert contents(await runtime.run(bank.agent(call("look")), "Go")) == ["looked"]
        release.set()
        assert contents(await run.wait()) == [True]


async def test_a_tool_knows_its_call_and_gets_the_deps_of_the_runtime_that_runs_it(world):
    seen = []

    @actors.tool(approval=True)
    async def note(ctx: actors.ToolContext) -> None:
        seen.append(ctx)

    agent = scripted([call("note")] * 2, tools=[note])
    async with world.open(agent, deps="first-secret") as runtime:
        first, second = await world.waiting(
            await runtime.start(agent, "Go", run_id="r", metadata={"tenant": 7})
        )
        await runtime.approve(first)
    async with world.open(agent, deps="second-secret") as runtime:
        await runtime.approve(second)
    assert [(ctx.run_id, ctx.call_id, ctx.attempt, ctx.approved, ctx.metadata, ctx.deps) for ctx in seen] == [
        ("r", "c1", 1, True, {"tenant": 7}, "first-secret"),
        ("r", "c2", 1, True, {"tenant": 7}, "second-secret"),
    ]
    assert len({ctx.idempotency_key for ctx in seen} - {""}) == 2
    assert b"-secret" not in world.written()


async def test_tools_see_the_context_variables_of_open_runtime_and_nobody_elses(world):
    who = contextvars.ContextVar("who")

    def swap():
        before = who.get(None)
        who.set("a tool")
        return before

    @actors.tool(approval=True)
    async def awaited() -> str:
        return swap()

    @actors.tool
    def threaded() -> str:
        return swap()

    agent = scripted(call("threaded"), call("awaited"), call("threaded"), tools=[awaited, threaded])
    who.set("opener")
    async with world.open(agent) as runtime:
        who.set("starter")
        run = await runtime.start(agent, "Go")
        who.set("approver")
        await runtime.approve(*await world.waiting(run))
        assert contents(await run.wait()) == ["opener"] * 3
