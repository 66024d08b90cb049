"""A call whose body its caller runs."""

import contextvars

import anyio
import pytest

import actors
from actors.messages import ToolCall, ToolResult
from tests.runtime.kit import did_not_run, kinds, may_have_taken_effect

ASKING = actors.Agent("asking", policy=actors.Policy(default="ask"))
OPEN = actors.Agent("open")
PAY = ToolCall("bank.pay", {"cents": 5}, "call_1")
TENANT = contextvars.ContextVar("tenant")


class Body:
    """With `slow`, it works until `release` is set."""

    def __init__(self, *, slow=False):
        self.paid, self.cut_off = [], 0
        self.entered, self.release = anyio.Event(), anyio.Event()
        if not slow:
            self.release.set()

    async def __call__(self, arguments):
        self.paid.append(arguments["cents"])
        self.entered.set()
        try:
            await self.release.wait()
        except anyio.get_cancelled_exc_class():
            self.cut_off += 1
            raise
        return f"paid {arguments['cents']}"


async def waits_for(runtime, body, agent=ASKING, **options):
    with pytest.raises(actors.StillWaiting) as waiting:
        await runtime.guard(agent, PAY, body, **{"run_id": "g", "wait": 0, **options})
    return waiting.value.records


def in_background(group, runtime, body, agent=ASKING, **options):
    """The list gets the call's result."""
    results = []

    async def guard():
        results.append(await runtime.guard(agent, PAY, body, run_id="g", **options))

    group.start_soon(guard)
    return results


async def test_the_body_runs_in_the_callers_task_after_its_start_is_stored(world):
    async def body(arguments):
        stored = await kinds(await runtime.get("g"))
        return [anyio.get_current_task().id == task, TENANT.get(), stored[-1], arguments]

    async with world.open() as runtime:
        task = anyio.get_current_task().id
        TENANT.set("acme")
        result = await runtime.guard(OPEN, PAY, body, run_id="g")
        assert result == ToolResult(
            [True, "acme", "tool_started", {"cents": 5}], False, "c1", "call_1", "bank.pay"
        )
        assert await runtime.guard(OPEN, PAY, Body(), run_id="g") == result


async def test_a_held_call_holds_no_actor_and_runs_on_the_edit(world):
    body = Body()
    async with world.open() as runtime, world.open(claim="none") as desk, anyio.create_task_group() as group:
        results = in_background(group, runtime, body)
        record = await anext(desk.approvals())
        await world.until(lambda: not world.awake)
        await desk.approve(record, arguments={"cents": 4})
    assert (body.paid, results[0].content["result"]) == ([4], "paid 4")


async def test_an_approved_call_waits_for_a_caller_across_a_restart(world):
    body = Body()
    async with world.open() as runtime:
        [record] = await waits_for(runtime, body)
        assert await waits_for(runtime, body) == [record]
        await runtime.approve(record)
    async with world.open(ASKING) as runtime:
        await world.jump(86_399)
        assert [run.run_id for run in await runtime.runs(status="awaiting_caller")] == ["g"]
        assert ((await (await runtime.get("g")).settle()).status, body.paid) == ("awaiting_caller", [])
        assert (await kinds(await runtime.get("g")))[-1] == "approval_decided"
        assert (await runtime.guard(ASKING, PAY, body, run_id="g", wait=0)).content == "paid 5"


@pytest.mark.worlds("asleep")
async def test_an_approval_that_is_not_taken_in_time_is_void(world):
    body = Body()
    async with world.open() as runtime:
        await runtime.approve(*await waits_for(runtime, body, take_within=60))
        await world.jump(60)
        assert (await (await runtime.get("g")).summary()).status == "completed"
        result = await runtime.guard(ASKING, PAY, body, run_id="g")
    assert did_not_run(result.content["error"]) and not body.paid


@pytest.mark.worlds("memory")
async def test_when_the_wait_runs_out_the_record_goes_on_waiting(world):
    async def wait():
        found.extend(await waits_for(runtime, Body(), wait=25))

    found = []
    async with world.open() as runtime, anyio.create_task_group() as group:
        group.start_soon(wait)
        await world.jump(24)
        assert not found
        await world.jump(1)
        assert await world.until(lambda: found) == await runtime.pending()


@pytest.mark.parametrize("processes", [1, 2])
async def test_of_many_callers_one_runs_it_and_all_get_its_result(world, processes):
    body = Body(slow=True)
    async with world.open() as first, world.open(claim="none") as second, anyio.create_task_group() as group:
        results = [in_background(group, (first, second)[n % processes], body) for n in range(6)]
        await first.approve(await anext(first.approvals()))
        await body.entered.wait()
        assert await waits_for(first, body) == await waits_for(second, body) == []
        body.release.set()
    assert (body.paid, {result.content for [result] in results}) == ([5], {"paid 5"})


@pytest.mark.worlds("memory")
async def test_another_call_under_the_same_id_is_an_error_and_changes_nothing(world):
    async with world.open() as runtime:
        records = await waits_for(runtime, Body(), owner="acme", session="s")
        for call, options, why in [
            (ToolCall("bank.pay", {"cents": 6}, "call_1"), {"owner": "acme"}, "other calls"),
            (PAY, {}, "another owner"),
            (PAY, {"run_id": "other", "session": "s"}, "another owner"),
        ]:
            with pytest.raises(actors.InvalidArguments, match=why):
                await runtime.guard(ASKING, call, Body(), **{"run_id": "g", **options})
        with pytest.raises(actors.InvalidArguments, match="is a guarded call"):
            await runtime.call_tools(ASKING, [PAY], run_id="g", owner="acme")
        with pytest.raises(actors.InvalidArguments, match="is a guarded call"):
            await runtime.fork("g")
        with pytest.raises(actors.InvalidArguments, match="sandbox"):
            await runtime.approve(records[0], sandbox={"net": False})
        assert await runtime.pending() == records


@pytest.mark.parametrize("from_afar", [False, True])
async def test_a_cancel_from_elsewhere_reaches_the_body_and_not_its_task(world, from_afar):
    body = Body(slow=True)
    async with world.open() as runtime, world.open(claim="none") as other, anyio.create_task_group() as group:
        results = in_background(group, runtime, body, OPEN)
        await body.entered.wait()
        assert (await (await (other if from_afar else runtime).get("g")).cancel()).status == "cancelled"
        assert body.cut_off == 1
    assert may_have_taken_effect(results[0].content["error"])


@pytest.mark.parametrize("agent", [ASKING, OPEN], ids=["waiting", "writing"])
async def test_cancelling_the_caller_cancels_the_call(world, agent):
    body = Body(slow=True)
    async with world.open() as runtime:
        async with anyio.create_task_group() as group:
            in_background(group, runtime, body, agent)
            await (anext(runtime.approvals()) if agent is ASKING else body.entered.wait())
            group.cancel_scope.cancel()
        assert "result_requested" not in await kinds(await runtime.get("g"))
        assert ((await runtime.runs())[0].status, await runtime.pending()) == ("cancelled", [])
        error = (await runtime.guard(agent, PAY, body, run_id="g")).content["error"]
    assert may_have_taken_effect(error) if agent is OPEN else "awaiting approval" in error
    assert len(body.paid) == body.cut_off == (agent is OPEN)


@pytest.mark.worlds("memory")
async def test_a_cancel_after_the_approval_wins(world):
    body = Body()
    async with world.open() as runtime:
        await runtime.approve(*await waits_for(runtime, body))
        await (await runtime.get("g")).cancel()
        assert did_not_run((await runtime.guard(ASKING, PAY, body, run_id="g")).content["error"])
    assert not body.paid


@pytest.mark.worlds("memory")
async def test_a_body_that_finishes_though_it_was_cancelled_has_its_true_result(world):
    async def body(arguments):
        entered.set()
        try:
            await anyio.sleep_forever()
        except anyio.get_cancelled_exc_class():
            return "paid after all"

    entered = anyio.Event()
    async with world.open() as runtime, anyio.create_task_group() as group:
        results = in_background(group, runtime, body, OPEN)
        await entered.wait()
        await (await runtime.get("g")).cancel()
    assert results[0].content == "paid after all"


@pytest.mark.parametrize("claim", ["all", "none"])
@pytest.mark.parametrize("effect", ["write", "idempotent"])
@pytest.mark.worlds("trio", "asleep")
async def test_a_caller_whose_runtime_goes_inside_the_body_repeats_only_what_is_safe(world, effect, claim):
    async def guard(runtime):
        with pytest.raises(actors.JournalError):
            await runtime.guard(OPEN, PAY, body, run_id="g", effect=effect)

    body = Body(slow=True)
    async with anyio.create_task_group() as group, world.open(drain_timeout=0, shutdown_grace=0) as runtime:
        group.start_soon(guard, runtime)
        await body.entered.wait()
    body.release.set()
    async with world.open(claim=claim) as runtime:
        if effect == "write":
            [doubt] = await waits_for(runtime, body, OPEN)
            assert (doubt.kind, body.paid) == ("in_doubt", [5])
            await runtime.retry(doubt)
        assert (await runtime.guard(OPEN, PAY, body, run_id="g", effect=effect, wait=0)).content == "paid 5"
    assert body.paid == [5, 5]


@pytest.mark.worlds("memory")
async def test_a_runtime_that_closes_under_a_held_caller_leaves_the_record(world):
    async def guard(runtime):
        with pytest.raises(actors.JournalError, match="closed"):
            await runtime.guard(ASKING, PAY, Body(), run_id="g")

    async with anyio.create_task_group() as group, world.open() as runtime:
        group.start_soon(guard, runtime)
        record = await anext(runtime.approvals())
    async with world.open() as runtime:
        assert await runtime.pending() == [record]


@pytest.mark.worlds("memory")
@pytest.mark.parametrize(
    ("ending", "content"),
    [
        (actors.ToolError("no funds"), {"error": "no funds"}),
        (ValueError("a secret"), {"error": "The tool raised ValueError."}),
        (TimeoutError(), {"error": "The tool raised TimeoutError."}),
        (ToolResult({"retry": "in cents"}, is_error=True), {"retry": "in cents"}),
    ],
)
async def test_a_body_fails_as_a_tool_does(world, ending, content):
    async def body(arguments):
        if isinstance(ending, Exception):
            raise ending
        return ending

    async with world.open() as runtime:
        result = await runtime.guard(OPEN, PAY, body, run_id="g")
    assert (result.content, result.is_error) == (content, True)


@pytest.mark.worlds("asleep")
async def test_a_body_may_pause_any_number_of_times_on_one_approval(world):
    class Interrupt(Exception):
        pass

    async def pausing(arguments):
        raise Interrupt("which account?")

    async with world.open() as runtime:
        await runtime.approve(*await waits_for(runtime, pausing))
        for _ in range(10):
            with pytest.raises(Interrupt, match="which account"):
                await runtime.guard(ASKING, PAY, pausing, run_id="g", pauses=[Interrupt])
        assert (await runtime.guard(ASKING, PAY, Body(), run_id="g", wait=0)).content == "paid 5"
        assert (await kinds(await runtime.get("g"))).count("tool_paused") == 10


@pytest.mark.worlds("memory")
async def test_with_no_body_the_gate_only_rules(world):
    async with world.open() as runtime:
        await runtime.approve(*await waits_for(runtime, None))
        assert await runtime.guard(ASKING, PAY, None, run_id="g") is None
        assert await runtime.guard(OPEN, PAY, None, run_id="free") is None
        assert len(await runtime.runs(status="awaiting_caller")) == 2
        result = await runtime.guard(ASKING, PAY, Body(), run_id="g", wait=0)
        assert await runtime.guard(ASKING, PAY, None, run_id="g") == result


@pytest.mark.worlds("memory")
async def test_the_gate_goes_by_the_schema_or_by_the_agents_own_tool(world, bank):
    schema = {"type": "object", "properties": {"cents": {"type": "integer"}}}
    large = actors.Agent(
        "large", policy=lambda call, state: call.arguments["cents"] <= 4 or actors.Approvers()
    )
    async with world.open() as runtime:
        with pytest.raises(actors.StillWaiting) as waiting:
            await runtime.guard(
                large, ToolCall("pay", {"cents": "5"}), Body(), run_id="a", schema=schema, wait=0
            )
        with pytest.raises(actors.InvalidArguments, match="does not fit"):
            await runtime.approve(*waiting.value.records, by="ops", arguments={"cents": "many"})
        agent, call, body = bank.agent(), ToolCall("pay", {"cents": 5}), Body()
        with pytest.raises(actors.StillWaiting) as waiting:
            await runtime.guard(agent, call, body, run_id="b", wait=0)
        assert (await runtime.approve(*waiting.value.records)).reviewed_arguments["currency"] == "EUR"
        await runtime.guard(agent, call, body, run_id="b")
    assert (body.paid, bank.paid) == ([5], [])


@pytest.mark.worlds("asleep")
async def test_the_calls_of_a_session_run_side_by_side_and_share_its_grants(world):
    body = Body(slow=True)

    async def guard(number):
        await runtime.guard(ASKING, PAY, body, run_id=f"g{number}", session="s")

    async with world.open() as runtime:
        await runtime.approve(*await waits_for(runtime, body, run_id="g0", session="s"), remember=True)
        async with anyio.create_task_group() as group:
            for number in range(30):
                group.start_soon(guard, number)
            await world.until(lambda: len(body.paid) == 30)
            body.release.set()
        assert await runtime.session_messages("s") == []
        await runtime.delete_session("s")
        assert await runtime.runs() == []


@pytest.mark.worlds("memory")
async def test_callers_take_no_slots(world):
    body = Body()

    async def guard(number):
        await runtime.guard(OPEN, PAY, body, run_id=f"g{number}", wait=0)

    async with world.open(awake_runs=2, concurrent_tools=1) as runtime, anyio.create_task_group() as group:
        for number in range(50):
            group.start_soon(guard, number)
    assert len(body.paid) == 50


@pytest.mark.worlds("memory")
async def test_a_body_may_guard_calls_of_its_own_with_one_slot_and_while_the_runtime_drains(world):
    async def inner(arguments):
        return "inner"

    async def outer(arguments):
        entered.set()
        await leaving.wait()
        return (await runtime.guard(OPEN, PAY, inner, run_id="inner")).content

    async def when_it_drains():
        await world.idle()
        leaving.set()

    entered, leaving = anyio.Event(), anyio.Event()
    async with anyio.create_task_group() as group, world.open(awake_runs=1, concurrent_tools=1) as runtime:
        results = in_background(group, runtime, outer, OPEN)
        await entered.wait()
        group.start_soon(when_it_drains)
    assert results[0].content == "inner"


@pytest.mark.worlds("memory")
async def test_a_second_caller_who_gives_up_leaves_the_first_at_work(world):
    body = Body(slow=True)
    async with world.open() as runtime, anyio.create_task_group() as group:
        results = in_background(group, runtime, body, OPEN)
        await body.entered.wait()
        async with anyio.create_task_group() as second:
            in_background(second, runtime, body, OPEN)
            await world.idle()
            second.cancel_scope.cancel()
        body.release.set()
    assert (results[0].content, body.cut_off) == ("paid 5", 0)


@pytest.mark.worlds("memory")
async def test_a_grant_with_a_sandbox_does_not_pass_it(world, bank):
    call = ToolCall("pay", {"cents": 5})
    agent = bank.agent(call)
    async with world.open() as runtime:
        run = await runtime.start(agent, "Go", session="s")
        await runtime.approve(*await world.waiting(run), remember=True, sandbox={"net": False})
        with pytest.raises(actors.StillWaiting):
            await runtime.guard(agent, call, Body(), run_id="g", session="s", wait=0)


@pytest.mark.worlds("memory")
@pytest.mark.parametrize(("denied", "runs"), [("Bank.Pay", False), ("bank.pays", True)])
async def test_a_rule_that_respells_the_name_stops_it_and_one_for_a_like_name_does_not(world, denied, runs):
    body = Body()
    async with world.open() as runtime:
        await runtime.guard(actors.Agent("a", policy=actors.Policy(deny=[denied])), PAY, body, run_id="g")
    assert bool(body.paid) is runs


@pytest.mark.worlds("memory")
async def test_a_plain_functions_result_and_its_images_are_kept(world):
    image = actors.messages.Image.from_bytes(b"dot")
    async with world.open() as runtime:
        result = await runtime.guard(
            OPEN, PAY, lambda arguments: ToolResult("shot", images=(image,)), run_id="g"
        )
    assert (result.content, result.is_error, result.images) == ("shot", False, (image,))
