"""Searching and counting what waits, and the figures of a journal."""

import math

import pytest

import actors
from actors import Approver, Approvers
from actors.messages import ToolCall
from actors.testing import call
from tests.runtime.faults import doomed
from tests.runtime.kit import Slow, scripted

pytestmark = pytest.mark.worlds("trio", "asleep")
RULE = Approvers(2, roles=["finance"], exclude=["Eve"], escalate_after=60, escalate_to=["cfo"])
ANN = Approver("ann", roles=["finance"])


@actors.tool(approval=RULE, preview=lambda arguments: "three rows")
async def wire(order: str, script: str = "") -> str:
    return "sent"


@actors.tool
async def nap() -> actors.NeedsTime:
    return actors.NeedsTime(1000)


async def populate(world, runtime, bank):
    for run_id, agent, prompt in (
        ("a", scripted(call("wire", script="x " * 50_000, order="A-4411"), name="desk", tools=[wire]), "Go"),
        ("b", bank.agent(call("pay", cents=4411, currency="100%_\0")), "Rückerstattung für Zoë"),
        (
            "c",
            scripted(call("ask_user", question="Which size?"), name="asker", tools=[actors.ask_user]),
            "Go",
        ),
        ("d", scripted(call("nap"), name="napper", tools=[nap]), "word " * 200),
    ):
        await world.waiting(
            await runtime.start(agent, prompt, run_id=run_id, metadata={"shop": f"north-{run_id}"})
        )


async def queue(runtime, **where):
    found = "".join(one.run_id for one in await runtime.pending(**where))
    assert await runtime.count_pending(**where) == len(found)
    return found


async def test_the_queue_is_searched_and_counted(world, bank):
    async with world.open() as runtime:
        await populate(world, runtime, bank)
        for where, wanted in (
            ({}, "abcd"),
            ({"text": " "}, "abcd"),
            ({"text": "4411"}, "ab"),
            ({"text": "a-4411 ROWS"}, "a"),
            ({"text": "ZOE\u0308"}, "b"),
            ({"text": "%_"}, "b"),
            ({"text": "size"}, "c"),
            ({"text": "north-d"}, "d"),
            ({"text": "revision"}, ""),
            ({"text": "' OR 1=1 --\ud83d"}, ""),
            ({"agent": "asker"}, "c"),
            ({"tool": wire}, "a"),
            ({"tool": "pay", "text": "4411", "kind": "approval", "metadata": {"shop": "north-b"}}, "b"),
            ({"tool": "pay", "run_id": "a"}, ""),
            ({"kind": ["input", "timer"]}, "cd"),
        ):
            assert await queue(runtime, **where) == wanted, where


async def test_i_can_decide_follows_roles_votes_edits_and_escalation(world, bank):
    async with world.open() as runtime:
        await populate(world, runtime, bank)
        many_roles = Approver("max", roles=[*map(str, range(999)), "finance"])
        people = ANN, many_roles, Approver("eve", roles=["finance"]), Approver("cy", roles=["cfo"]), "dee"

        async def queues():
            return [await queue(runtime, decidable_by=person) for person in people]

        assert await queues() == ["abc", "abc", "bc", "bc", "bc"]
        record = await runtime.approve((await runtime.pending())[0], by=ANN)
        assert await queues() == ["bc", "abc", "bc", "bc", "bc"]
        await world.jump(60)
        assert await queues() == ["bc", "abc", "bc", "abc", "bc"]
        await runtime.amend(record, arguments={"order": "B-7", "script": ""}, by=many_roles)
        assert await queues() == ["abc", "abc", "bc", "abc", "bc"]


async def test_a_change_moves_no_record_and_a_cursor_still_yields_it_again(world, bank):
    async with world.open() as runtime:
        await populate(world, runtime, bank)
        approvals, first_page = runtime.approvals(), await runtime.pending(limit=1)
        assert [(await anext(approvals)).run_id for _ in range(2)] == ["a", "b"]
        amended = await runtime.amend(first_page[0], arguments={"order": "B-7", "script": ""}, by=ANN)
        assert await anext(approvals) == amended
        voted = await runtime.approve(amended, by=ANN)
        assert await anext(approvals) == voted
        assert [await queue(runtime, text=text) for text in ("", "b-7", "a-4411")] == ["abcd", "a", ""]
        assert [one.run_id for one in await runtime.pending(after=first_page.cursor)] == ["b", "c", "d"]


async def test_runs_show_their_prompt_and_are_searched(world, bank):
    async with world.open() as runtime:
        await populate(world, runtime, bank)
        await runtime.call_tools(bank.agent(name="host"), [ToolCall("look"), ToolCall("look")], run_id="e")
        await runtime.run(scripted(name="idler"), "nul \0, half \ud83d", run_id="f")
        prompts = [run.prompt for run in await runtime.runs()]
        assert prompts[1::3] == ["Rückerstattung für Zoë", "look, look"]
        assert prompts[3::2] == [("word " * 100)[:499] + "…", "nul \0, half \ud83d"]
        for text, wanted in (
            ("RÜCK zoë", "b"),
            ("north-c", "c"),
            ("idler half", "f"),
            ("go", "ac"),
            ("absent", ""),
        ):
            assert "".join(run.run_id for run in await runtime.runs(text=text)) == wanted


def some(counts):
    return {name: count for name, count in counts.items() if count}


async def test_counts_follow_runs_records_and_decisions(world, bank):
    async with world.open() as runtime:
        await populate(world, runtime, bank)
        await world.jump(30)
        await runtime.deny((await runtime.pending(run_id="b"))[0])
        await (await runtime.get("b")).wait()
        await (await runtime.get("c")).cancel()
        counts = await runtime.counts()
        assert counts.runs.keys() == set(actors.Status)
        assert some(counts.runs) == {
            "awaiting_approval": 1,
            "awaiting_result": 1,
            "completed": 1,
            "cancelled": 1,
        }
        assert counts.waiting == {"approval": 1, "input": 0, "deferred": 0, "in_doubt": 0, "timer": 1}
        assert some(counts.oldest_waiting) == {"approval": 30, "timer": 30}
        assert counts.decisions == {("approval", "denied", "person"): 1, ("input", "cancelled", "cancel"): 1}
        buckets = dict(counts.time_to_decide.buckets)
        assert (buckets[10], buckets[60], buckets[math.inf], counts.time_to_decide.sum) == (0, 1, 1, 30)
        assert counts.commit_latency.count == len(world.commits)

        await runtime.delete_session("b", keep_audit=True)
        later = await runtime.counts()
        assert (later.runs["completed"], later.decisions) == (0, counts.decisions)


async def test_counts_show_a_run_that_lost_its_worker_and_then_its_takeover(world):
    slow = Slow(effect="read")
    agent = scripted(call("slow"), tools=[slow.tool])
    async with doomed(world, agent) as runtime:
        await runtime.start(agent, "Go", run_id="r")
        await slow.entered.wait()
        assert (await runtime.counts()).unattended == 0
    async with world.open(claim="none") as runtime:
        await world.jump(100)
        counts = await runtime.counts()
        assert (counts.unattended, counts.oldest_unattended, counts.takeovers) == (1, 100, 0)
    slow.release.set()
    async with world.open(agent) as runtime:
        await (await runtime.get("r")).wait()
        counts = await runtime.counts()
        assert (counts.unattended, counts.oldest_unattended, counts.takeovers) == (0, 0, 1)
