"""What holds for each framework's gate, with the real framework and a scripted model."""

import asyncio
import contextlib
import contextvars
import functools
import importlib
import sys

import pytest

import actors
from actors.gates import Halted
from benchmarks.faults import hosts
from benchmarks.faults.hosts import CONVERSATION

from .kit import ASK, EDITED, REFUND, decided, first_resumable, refunds, stored_results

POLICY = """
default = "deny"

[[rule]]
tools = ["refund"]
action = "ask"
approvers = { count = 2, exclude_from = "metadata.user" }
"""


@pytest.fixture(params=hosts.FRAMEWORKS)
def make_host(request, tmp_path):
    return functools.partial(hosts.load(request.param), tmp_path)


async def test_a_held_call_runs_once_it_is_approved(runtime, make_host):
    refund, orders = refunds()
    host = make_host([refund], [[REFUND]], runtime, policy=ASK, metadata=lambda context: {"user": "bo"})
    work = asyncio.create_task(host.start())
    record = await anext(runtime.approvals())
    assert (record.action_name, record.reviewed_arguments) == ("refund", {"order": "7"})
    assert (record.session_id, orders) == (CONVERSATION, [])
    assert await runtime.pending(metadata={"user": "bo"}) == [record]
    await runtime.approve(record)
    assert not await work
    assert (await host.results(), orders) == (["refunded 7"], ["7"])


@pytest.mark.parametrize("pause", [False, True])
async def test_an_allowed_call_runs_at_once_with_the_callers_context_variables(runtime, make_host, pause):
    user = contextvars.ContextVar("user")

    async def whoami() -> str:
        """Name the user."""
        return user.get()

    host = make_host([whoami], [[("whoami", {}, "a")]], runtime, policy=ASK, pause=pause)
    user.set("bo")
    assert not await host.start()
    assert await host.results() == ["bo"]


@pytest.mark.parametrize("pause", [False, True])
async def test_a_policys_denial_reaches_the_model_in_words(runtime, make_host, pause):
    refund, orders = refunds()
    host = make_host([refund], [[REFUND]], runtime, policy=actors.Policy(deny=["refund"]), pause=pause)
    assert not await host.start()
    assert (await host.results(), orders) == (["tool call denied: the policy does not allow refund"], [])


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize(
    ("decide", "options", "told", "refunded"),
    [
        ("deny", {"reason": "too late"}, "tool call denied: too late", []),
        ("approve", {"arguments": {"order": "8"}}, f"refunded 8\n\n{EDITED}", ["8"]),
    ],
    ids=["denied", "edited"],
)
async def test_a_decision_reaches_the_model_in_words(
    runtime, make_host, pause, decide, options, told, refunded
):
    refund, orders = refunds()
    host = make_host([refund], [[REFUND]], runtime, policy=ASK, pause=pause)
    if pause:
        assert await host.start()
        await getattr(runtime, decide)(await anext(runtime.approvals()), **options)
        assert not await host.resume()
    else:
        await decided(runtime, host.start(), decide, **options)
    assert (await host.results(), orders) == ([told], refunded)


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (lambda call, state: actors.Halt("fraud"), "fraud"),
        (actors.Policy(deny=["Refund"]), "matches no tool"),
    ],
    ids=["halt", "misspelt"],
)
async def test_a_policy_that_halts_stops_the_agent(runtime, make_host, pause, policy, said):
    refund, orders = refunds()
    with pytest.raises(Exception, match=said) as raised:
        await make_host([refund], [[REFUND]], runtime, policy=policy, pause=pause).start()
    # OpenAI Agents wraps what a tool raises.
    assert Halted in (type(raised.value), type(raised.value.__cause__))
    assert orders == []


async def test_a_policy_file_asks_two_people_who_did_not_ask_themselves(runtime, make_host, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    refund, orders = refunds()
    options = {"policy": actors.Policy.from_file(tmp_path / "policy.toml"), "pause": True}
    host = make_host([refund], [[REFUND]], runtime, metadata=lambda context: {"user": "bo"}, **options)
    await host.start()
    [record] = await runtime.pending()
    with pytest.raises(actors.NotAllowed):
        await runtime.approve(record, by="bo")
    await runtime.approve(record.id, by="ana")
    assert await host.resume()
    await runtime.approve(record.id, by="cy")
    assert not await host.resume()
    [entry] = await runtime.audit(session=CONVERSATION)
    assert (entry.by, entry.tool, orders) == (("ana", "cy"), "refund", ["7"])


async def test_an_edit_must_fit_the_tools_schema(runtime, make_host):
    host = make_host([refunds()[0]], [[REFUND]], runtime, policy=ASK, pause=True)
    await host.start()
    with pytest.raises(actors.InvalidArguments, match="order"):
        await runtime.approve(await anext(runtime.approvals()), arguments={"order": ["8"]})


async def test_a_value_that_the_framework_would_convert_does_not_slip_past_the_policy(runtime, make_host):
    forced = []

    async def delete(force: bool) -> str:
        """Delete a folder."""
        forced.append(force)
        return "deleted"

    script = [[("delete", {"force": force}, f"call-{force}") for force in ("true", "yes", 1, False)]]
    await make_host(
        [delete], script, runtime, policy=lambda call, state: call.arguments["force"] is not True
    ).start()
    assert forced == [False]


async def test_saying_yes_to_the_framework_approves_nothing(runtime, make_host):
    refund, orders = refunds()
    host = make_host([refund], [[REFUND]], runtime, policy=ASK, pause=True)
    assert [await host.start(), await host.resume(), await host.resume()] == [True] * 3
    [record] = await runtime.pending()
    assert orders == []
    await runtime.approve(record)
    assert not await host.resume()
    assert orders == ["7"]


async def test_parallel_calls_are_decided_one_by_one(runtime, make_host):
    refund, orders = refunds()
    calls = [("refund", {"order": order}, f"call-{at}") for at, order in enumerate("778")]
    host = make_host([refund], [calls], runtime, policy=ASK, pause=True)
    assert await host.start()
    *same, other = sorted(await runtime.pending(), key=lambda record: record.reviewed_arguments["order"])
    await runtime.approve(other)
    assert await host.resume()
    assert orders == ["8"]
    await runtime.approve(same[0])
    assert await host.resume()
    assert orders == ["8", "7"]
    await runtime.deny(same[1], reason="twice")
    assert not await host.resume()
    assert sorted(await host.results()) == ["refunded 7", "refunded 8", "tool call denied: twice"]
    assert len(orders) == 2


async def test_many_calls_run_side_by_side(runtime, make_host):
    together = asyncio.Barrier(30)

    async def meet(seat: int) -> int:
        """Wait for the others."""
        await together.wait()
        return seat

    host = make_host(
        [meet], [[("meet", {"seat": at}, f"call-{at}") for at in range(30)]], runtime, policy=ASK
    )
    await host.start()
    assert await host.results() == [str(at) for at in range(30)]


async def test_a_remembered_approval_holds_for_the_conversation(runtime, make_host):
    refund, orders = refunds()
    host = make_host(
        [refund], [[REFUND], [("refund", {"order": "7"}, "call-2")]], runtime, policy=ASK, pause=True
    )
    await host.start()
    await runtime.approve(await anext(runtime.approvals()), remember=True)
    assert not await host.resume()
    assert orders == ["7", "7"]


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai"])
async def test_an_id_that_comes_again_in_a_later_turn_is_a_new_call(runtime, framework, tmp_path):
    refund, orders = refunds()
    host = hosts.load(framework)(tmp_path, [refund], [[REFUND], [REFUND]], runtime, policy=ASK, pause=True)
    assert await host.start()
    await runtime.approve(await anext(runtime.approvals()))
    assert await host.resume()
    await runtime.deny(await anext(runtime.approvals()), reason="once is enough")
    assert not await host.resume()
    assert (await host.results(), orders) == (["refunded 7", "tool call denied: once is enough"], ["7"])


async def test_the_host_is_told_which_conversation_can_go_on(runtime, make_host):
    options = {"policy": ASK, "pause": True, "metadata": lambda context: {"user": "bo"}}
    host = make_host([refunds()[0]], [[REFUND], [("refund", {"order": "8"}, "call-2")]], runtime, **options)
    others = actors.Agent("other", tools=[actors.tool(refunds()[0])], policy=ASK)
    await decided(runtime, runtime.call_tools(others, [actors.messages.ToolCall(*REFUND)]))
    await host.start()
    await runtime.deny(await anext(runtime.approvals()))
    async with contextlib.aclosing(host.gate.resumable()) as resumable:
        first = await anext(resumable)
    assert (first.conversation, first.metadata, first.record.status) == (
        CONVERSATION,
        {"user": "bo"},
        "denied",
    )

    async with contextlib.aclosing(host.gate.resumable()) as resumable:
        assert await anext(resumable) == first  # it was not seen to be handled
        assert await host.resume()
        telling = asyncio.ensure_future(anext(resumable))
        await host.gate.cancel(CONVERSATION, "the customer left", by="bo")
        second = await telling
    assert second.record.status == "cancelled"
    assert await first_resumable(host.gate) == second
    assert not await host.resume()
    assert "cancelled" in (await host.results())[1]


async def test_an_approval_that_expires_lets_the_conversation_go_on(runtime, make_host):
    refund, orders = refunds()
    host = make_host([refund], [[REFUND]], runtime, policy=ASK, pause=True, approval_expires_in=0.2)
    if await host.start():
        await first_resumable(host.gate)
        assert not await host.resume()
    assert "expired" in (await host.results())[0]
    assert orders == []


async def test_cancelling_the_framework_cancels_a_held_call(runtime, make_host):
    work = asyncio.create_task(make_host([refunds()[0]], [[REFUND]], runtime, policy=ASK).start())
    record = await anext(runtime.approvals())
    work.cancel()
    await asyncio.wait([work])
    assert (await (await runtime.get(record.run_id)).wait()).status == "cancelled"


async def test_cancelling_the_framework_inside_a_write_leaves_a_result_that_says_so(runtime, make_host):
    entered = asyncio.Event()

    async def hang() -> str:
        """Never end."""
        entered.set()
        await asyncio.Event().wait()

    work = asyncio.create_task(make_host([hang], [[("hang", {}, "a")]], runtime, policy=ASK).start())
    await entered.wait()
    work.cancel()
    await asyncio.wait([work])
    [run] = await runtime.runs()
    [result] = (await (await runtime.get(run.run_id)).wait()).results
    assert "may have taken effect" in result.text


async def test_effects_are_given_by_name_or_pattern(runtime, make_host):
    tools = [refunds()[0] for _ in range(3)]
    for tool, name in zip(tools, ["get_order", "get_lock", "pay"], strict=True):
        tool.__name__ = name
    script = [[(tool.__name__, {"order": "7"}, tool.__name__)] for tool in tools]
    effects = {"get_lock": "idempotent", "get_*": "read"}
    await make_host(tools, script, runtime, policy=ASK, effects=effects).start()
    started = runtime.events(kinds="tool_started")
    assert [(await anext(started)).effect for _ in tools] == ["read", "idempotent", "write"]


async def test_a_result_over_the_journals_limit_reaches_the_framework_whole(runtime, make_host):
    async def dump() -> str:
        """Give a great deal."""
        return "x" * 2_000_000

    host = make_host([dump], [[("dump", {}, "a")]], runtime, policy=ASK)
    await host.start()
    assert [len(result) for result in await host.results()] == [2_000_000]
    assert "was cut here" in (await stored_results(runtime))[0].text


async def test_a_conversation_is_kept_to_its_owner(runtime, make_host):
    refund, orders = refunds()
    await make_host(
        [refund], [[REFUND]], runtime, policy=ASK, pause=True, owner=lambda context: "acme"
    ).start()
    await runtime.approve(await anext(runtime.approvals()))
    with pytest.raises(Exception, match="owner"):
        await make_host(
            [refund], [[REFUND]], runtime, policy=ASK, pause=True, owner=lambda context: "zeta"
        ).resume()
    assert orders == []


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"effects": {"lookup": "safe"}}, "the effect of lookup is 'read'"),
        ({"effects": ["lookup"]}, "effects= is a dict"),
        ({"metadata": {"user": "bo"}}, "metadata= is a function"),
        ({"policy": "ask"}, "policy="),
    ],
)
async def test_a_wrong_option_is_named(runtime, make_host, options, error):
    with pytest.raises((TypeError, ValueError), match=error):
        make_host([], [], runtime, **{"policy": ASK} | options)


def test_a_runtime_that_has_not_been_entered_is_refused(make_host):
    with pytest.raises(TypeError, match="async with"):
        make_host([], [], actors.aio.open_runtime(), policy=ASK)


@pytest.mark.parametrize(
    ("framework", "package"), [("langchain",) * 2, ("pydantic_ai",) * 2, ("openai_agents", "agents")]
)
def test_a_missing_framework_names_the_extra(framework, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"actors.gates.{framework}", raising=False)
    with pytest.raises(ImportError, match=rf"trio-actors\[{framework.replace('_', '-')}\]"):
        importlib.import_module(f"actors.gates.{framework}")


async def test_a_default_that_json_cannot_hold_does_not_stop_the_agent(runtime, make_host):
    async def search(below: float = float("inf")) -> str:
        """Search by price."""
        return f"below {below}"

    host = make_host([search], [[("search", {}, "call-1")]], runtime, policy=actors.Policy())
    await host.start()
    assert await host.results() == ["below inf"]


async def test_an_edit_of_a_number_to_the_bool_that_equals_it_is_what_runs(runtime, make_host):
    async def refund(cents: bool | int) -> str:
        """Refund some cents, or all of them."""
        return repr(cents)

    host = make_host([refund], [[("refund", {"cents": 1}, "call-1")]], runtime, policy=ASK)
    await decided(runtime, host.start(), arguments={"cents": True})
    assert (await host.results())[0].startswith("True")
