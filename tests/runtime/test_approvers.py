"""Who may decide a call, and how many of them it takes."""

import anyio
import pytest

import actors
from actors import Approver, Approvers
from actors._views import has_voted
from actors.testing import call
from tests.runtime.kit import contents, errors, kinds, scripted

FIRST, SECOND, THIRD = (Approver(name, roles=["finance"]) for name in ("first", "second", "third"))
REQUESTER, INTERN = Approver("requester", roles=["finance"]), Approver("intern")
MANAGER, LAWYER = Approver("manager", roles=["board"]), Approver("lawyer", roles=["legal"])
TWO = Approvers(2, roles=["finance"], exclude=["requester"])


def by_amount(arguments):
    if arguments["dollars"] <= 100:
        return True
    return Approvers(2 if arguments["dollars"] > 1000 else 1, roles=["finance"], exclude=["requester"])


class Desk:
    """`refunded` has the dollars and the sandbox of each time that `refund` was entered."""

    def __init__(self, approval=TWO, then=None, **options):
        self.refunded = []

        @actors.tool(approval=approval, grant_keys=lambda arguments: ["any"], **options)
        async def refund(ctx: actors.ToolContext, dollars: int) -> object:
            self.refunded.append((dollars, ctx.sandbox))
            return then(ctx) if then and ctx.attempt == 1 else f"refunded {dollars}"

        self.tool = refund

    def agent(self, dollars=5000, **options):
        return scripted(call("refund", dollars=dollars), tools=[self.tool], **options)


async def asking(world, runtime, agent, **options):
    run = await runtime.start(agent, "go", **options)
    [record] = await world.waiting(run)
    return run, record


def voters(record):
    return [vote.by for vote in record.votes]


async def test_it_takes_so_many_different_people_across_a_restart(world):
    desk = Desk()
    agent = desk.agent()
    async with world.open() as runtime:
        run, record = await asking(world, runtime, agent)
        assert (record.approvers, record.votes_needed) == ((TWO,), 2)
        for again in (FIRST, FIRST, Approver(" First", roles=["finance"])):
            voted = await runtime.approve(record, by=again, reason="seen")
            assert (voted.is_pending, voted.revision, voted.votes_needed) == (True, 1, 1)
        assert (await kinds(run)).count("vote_cast") == 1
    async with world.open(claim="none") as runtime:
        assert await runtime.pending() == [voted] == [actors.records.load(actors.records.dump(voted))]
        decided = await runtime.approve(record.id, by=SECOND)
        assert (decided.status, voters(decided), decided.votes_needed) == ("approved", ["first", "second"], 0)
    assert not desk.refunded
    async with world.open(agent) as runtime:
        assert contents(await (await runtime.get(run.id)).wait()) == ["refunded 5000"]


@pytest.mark.worlds("trio", "memory", "asleep")
@pytest.mark.parametrize(
    ("by", "why"),
    [
        (None, "with a name"),
        (" ", "with a name"),
        ("first", "the role 'finance'"),
        (INTERN, "the role 'finance'"),
        (REQUESTER, "excluded"),
        (Approver("Requester", roles=["finance"]), "excluded"),
    ],
)
async def test_anyone_else_changes_nothing(world, by, why):
    async with world.open() as runtime:
        run, record = await asking(world, runtime, Desk().agent())
        before = await run.history()
        for decide in (
            lambda: runtime.approve(record, by=by),
            lambda: runtime.approve(record, by=by, arguments={"dollars": 1}),
            lambda: runtime.deny(record, by=by),
            lambda: runtime.amend(record, by=by, arguments={"dollars": 1}),
            lambda: runtime.amend(record, by=by, expires_in=0),
        ):
            with pytest.raises(actors.NotAllowed, match=why) as refused:
                await decide()
            assert (refused.value.record, refused.value.reason) == (record, record.why_not(by))
        assert await run.history() == before
        assert record.why_not(FIRST) is None


@pytest.mark.worlds("memory")
async def test_one_denial_denies(world):
    desk = Desk()
    async with world.open() as runtime:
        run, record = await asking(world, runtime, desk.agent())
        await runtime.approve(record, by=FIRST)
        assert (await runtime.deny(record, by=SECOND, reason="no")).status == "denied"
        assert (errors(await run.wait()), desk.refunded) == (["tool call denied: no"], [])


@pytest.mark.worlds("asleep")
async def test_of_many_votes_at_once_exactly_enough_count(world):
    desk, late = Desk(Approvers(20)), []

    async def vote(runtime, name):
        try:
            await runtime.approve(record, by=name)
        except actors.AlreadyDecided:
            late.append(name)

    async with world.open() as runtime, world.open(claim="none") as other:
        run, record = await asking(world, runtime, desk.agent())
        async with anyio.create_task_group() as group:
            for number in range(30):
                group.start_soon(vote, (runtime, other)[number % 2], f"voter {number}")
        await run.wait()
        assert (len((await runtime.record(record.id)).votes), len(late), len(desk.refunded)) == (20, 10, 1)


@pytest.mark.worlds("memory")
@pytest.mark.parametrize("how", ["amend", "approve"])
async def test_an_edit_clears_the_votes_and_the_preview(world, how):
    desk = Desk(preview=lambda arguments: f"- 0\n+ {arguments['dollars']}")
    async with world.open() as runtime:
        run, record = await asking(world, runtime, desk.agent())
        assert record.preview == "- 0\n+ 5000"
        await runtime.approve(record, by=FIRST)
        edit = {"by": SECOND, "arguments": {"dollars": 7}, "decision_id": "d"}
        edited = await getattr(runtime, how)(record, **edit)
        assert edited == await getattr(runtime, how)(record, **edit)
        assert (edited.revision, voters(edited), edited.preview) == (2, ["second"] * (how == "approve"), None)
        assert edited.metadata["requested_arguments"] == {"dollars": 5000}
        assert edited.metadata["edited_by"] == "second"
        with pytest.raises(actors.StaleRevision):
            await runtime.approve(record, by=FIRST)
        assert (await runtime.approve(edited, by=SECOND, arguments={"dollars": 7})).is_pending
        await runtime.approve(edited, by=FIRST)
        assert contents(await run.wait())[0]["result"] == "refunded 7"


@pytest.mark.worlds("memory")
async def test_a_sandbox_clears_the_votes_and_holds_for_the_later_ones(world):
    desk = Desk()
    async with world.open() as runtime:
        run, record = await asking(world, runtime, desk.agent())
        await runtime.approve(record, by=FIRST)
        boxed = await runtime.approve(record, by=SECOND, sandbox={"net": False})
        assert (voters(boxed), boxed.metadata["sandbox"]) == (["second"], {"net": False})
        await runtime.approve(boxed, by=FIRST)
        assert contents(await run.wait()) == ["refunded 5000"]
    assert desk.refunded == [(5000, {"net": False})]


@pytest.mark.parametrize("dollars", [50, 150])
@pytest.mark.worlds("asleep")
async def test_an_edit_that_calls_for_more_approvers_waits_for_them(world, dollars):
    desk = Desk(by_amount, preview=lambda arguments: f"${arguments['dollars']}")
    async with world.open() as runtime:
        run, record = await asking(world, runtime, desk.agent(dollars))
        await runtime.approve(record, by=FIRST, arguments={"dollars": 90_000})
        [again] = await world.waiting(run)
        assert (again.reviewed_arguments, again.preview) == ({"dollars": 90_000}, "$90000")
        assert (again.votes_needed, again.metadata["edited_by"], desk.refunded) == (2, "first", [])
        for person in (FIRST, SECOND):
            await runtime.approve(again, by=person)
        assert contents(await run.wait())[0]["result"] == "refunded 90000"


@pytest.mark.worlds("memory")
@pytest.mark.parametrize(
    ("editor", "waits"), [(FIRST, False), (INTERN, True), (REQUESTER, True), (None, True)]
)
async def test_an_edit_goes_on_only_if_its_voter_satisfies_the_new_rule(world, editor, waits):
    async with world.open() as runtime:
        run, record = await asking(world, runtime, Desk(by_amount).agent(50))
        await runtime.approve(record, by=editor, arguments={"dollars": 150})
        assert bool((await run.settle()).pending) is waits


@pytest.mark.worlds("memory")
@pytest.mark.parametrize(("dollars", "waits"), [(120, False), (90_000, True)])
async def test_a_body_that_names_approvers_is_asked_about_an_edit(world, dollars, waits):
    paid = []

    @actors.tool
    async def refund(ctx: actors.ToolContext, dollars: int) -> object:
        if not ctx.approved:
            return actors.NeedsApproval("large", by_amount({"dollars": dollars}))
        return paid.append((dollars, ctx.approved_for))

    async with world.open() as runtime:
        run, record = await asking(world, runtime, scripted(call("refund", dollars=150), tools=[refund]))
        await runtime.approve(record, by=FIRST, arguments={"dollars": dollars})
        pending = (await run.settle()).pending
        assert (len(pending), len(paid)) == (waits, not waits)
        for again in pending:
            await runtime.approve(await runtime.approve(again, by=SECOND), by=THIRD)
        await run.wait()
    assert paid == [(dollars, ("large",))]


@pytest.mark.worlds("memory")
async def test_a_request_of_the_body_keeps_the_approvers_of_the_gate(world):
    desk = Desk(then=lambda ctx: actors.NeedsApproval("sure?"))
    async with world.open() as runtime:
        run, record = await asking(world, runtime, desk.agent())
        await runtime.approve(await runtime.approve(record, by=FIRST), by=SECOND)
        [again] = await world.waiting(run)
        assert (again.approvers, again.votes) == ((TWO,), ())


@pytest.mark.worlds("memory")
async def test_the_rules_of_tool_policy_and_ancestor_all_hold(world):
    desk = Desk(Approvers(roles=["finance"]))
    child = desk.agent(name="child", policy=lambda call, state: Approvers(roles=["legal"]))

    def above(call, state):
        return call.name != "refund" or actors.NeedsApproval("above", Approvers(3, exclude=["requester"]))

    parent = scripted(call("child", prompt="go"), tools=[child.as_tool()], policy=above)
    async with world.open() as runtime:
        run, record = await asking(world, runtime, parent)
        with pytest.raises(actors.NotAllowed):
            await runtime.approve(record, by=REQUESTER)
        for person in (FIRST, SECOND, INTERN):
            assert (await runtime.approve(record, by=person)).is_pending
        await runtime.approve(record, by=LAWYER)
        await run.wait()
    assert len(desk.refunded) == 1


@pytest.mark.worlds("memory")
async def test_no_grant_passes_it_and_none_is_made_from_it(world):
    desk = Desk(by_amount)
    async with world.open() as runtime:
        await runtime.grant("s", "any", agent="clerk", tool="refund", by=FIRST)
        run, record = await asking(world, runtime, desk.agent(150), session="s")
        await runtime.grant("s", "any", agent="clerk", tool="refund", by=SECOND)
        for remember in (True, "any"):
            with pytest.raises(actors.InvalidArguments, match="cannot be remembered"):
                await runtime.approve(record, by=FIRST, remember=remember)
        assert (await run.settle()).pending == [record]
        assert "grant_keys" not in record.metadata


def unknown(ctx):
    raise actors.OutcomeUnknown("the bank timed out after taking the order")


@pytest.mark.parametrize("decision", ["retry", "resolve"])
@pytest.mark.worlds("asleep")
async def test_a_call_in_doubt_has_its_approvers(world, decision):
    desk = Desk(then=unknown)
    async with world.open() as runtime:
        run, record = await asking(world, runtime, desk.agent())
        await runtime.approve(await runtime.approve(record, by=FIRST), by=SECOND)
        [doubt] = await world.waiting(run)
        assert await runtime.pending() == [doubt]
        [start] = [one for one in await run.history() if one.kind == "tool_started"]
        assert doubt.metadata["idempotency_key"] == start.key
        assert doubt.metadata["note"].endswith("The tool said: the bank timed out after taking the order")
        for by in (None, INTERN, REQUESTER):
            with pytest.raises(actors.NotAllowed):
                await getattr(runtime, decision)(doubt, by=by)
        if decision == "retry":
            assert (await runtime.retry(doubt, by=FIRST)).is_pending
        await getattr(runtime, decision)(doubt, by=THIRD)
        await run.wait()
    assert len(desk.refunded) == (2 if decision == "retry" else 1)


@pytest.mark.worlds("memory")
async def test_a_call_in_doubt_has_the_approvers_that_its_edit_called_for(world):
    async with world.open() as runtime:
        run, record = await asking(world, runtime, Desk(by_amount, then=unknown).agent(50))
        await runtime.approve(record, by=FIRST, arguments={"dollars": 150})
        [doubt] = await world.waiting(run)
        assert doubt.why_not(INTERN)


@pytest.mark.worlds("memory")
async def test_anyone_gives_an_outside_result_but_a_retry_goes_back_to_the_approvers(world):
    desk = Desk(then=lambda ctx: actors.NeedsResult())
    async with world.open() as runtime:
        run, record = await asking(world, runtime, desk.agent())
        await runtime.approve(await runtime.approve(record, by=FIRST), by=SECOND)
        [deferred] = await world.waiting(run)
        assert deferred.why_not(None) is None
        await runtime.retry(deferred)
        [again] = await world.waiting(run)
        assert (again.kind, again.votes_needed, len(desk.refunded)) == ("approval", 2, 1)


@pytest.mark.worlds("memory")
async def test_two_people_may_use_one_decision_id(world):
    async with world.open() as runtime:
        _, record = await asking(world, runtime, Desk(Approvers(3)).agent())
        for person in (FIRST, SECOND):
            await runtime.approve(record, by=person, decision_id="message")
        denied = await runtime.deny(record, by=FIRST, decision_id="message")
    assert (denied.status, voters(denied)) == ("denied", ["first", "second"])


@pytest.mark.worlds("memory")
async def test_a_retry_meets_the_approvers_that_a_deploy_has_added(world):
    before, after = Desk(True, then=unknown), Desk(Approvers(roles=["finance"]))
    async with world.open() as runtime:
        run, record = await asking(world, runtime, before.agent())
        await runtime.approve(record, by=FIRST)
        [doubt] = await world.waiting(run)
    async with world.open(after.agent()) as runtime:
        await runtime.retry(doubt)
        [again] = await world.waiting(await runtime.get(run.id))
    assert (again.kind, after.refunded) == ("approval", [])


@pytest.mark.worlds("memory")
async def test_the_rules_of_a_body_outlast_a_further_request_of_the_gate(world):
    desk, legal = Desk(False, then=lambda ctx: actors.NeedsApproval("large", TWO)), Approvers(roles=["legal"])
    async with world.open() as runtime:
        agent = desk.agent(policy=lambda call, state: not desk.refunded or legal)
        run, record = await asking(world, runtime, agent)
        await runtime.approve(await runtime.approve(record, by=FIRST), by=SECOND)
        [again] = await world.waiting(run)
    assert set(again.approvers) == {TWO, legal}


@pytest.mark.worlds("memory")
async def test_a_decision_that_is_the_result_takes_no_edit(world):
    asks = actors.NeedsApproval(approvers=TWO, resume_mode="use_decision_as_tool_result")
    async with world.open() as runtime:
        _, record = await asking(world, runtime, Desk(lambda arguments: asks).agent())
        with pytest.raises(actors.InvalidArguments, match="not called again"):
            await runtime.approve(record, by=FIRST, arguments={"dollars": 90_000})


async def test_the_sweeps_and_a_load_vote_by_themselves():
    desk = Desk()
    await actors.testing.crash_sweep(desk.agent(), "go")
    assert (await actors.testing.load(desk.agent(), "go", runs=3, at_once=3)).completed == 3


@pytest.mark.worlds("asleep")
async def test_a_fork_carries_no_votes(world):
    async with world.open() as runtime:
        run, record = await asking(world, runtime, Desk().agent())
        voted = await runtime.approve(record, by=FIRST)
        fork = await runtime.fork(run.id)
        [copy] = await runtime.pending(run_id=fork.id)
        assert (copy.approvers, copy.votes) == ((TWO,), ())
        assert (await runtime.approve(copy, by=SECOND)).is_pending
        assert await runtime.record(record.id) == voted


@pytest.mark.worlds("asleep")
async def test_a_fork_lists_each_of_several_records_that_had_votes(world):
    agent = scripted([call("refund", dollars=1), call("refund", dollars=2)], tools=[Desk().tool])
    async with world.open() as runtime:
        run = await runtime.start(agent, "go")
        for record in await world.waiting(run):
            await runtime.approve(record, by=FIRST)
        fork = await runtime.fork(run.id)
        cursor = runtime.approvals()
        assert len({(await anext(cursor)).id for _ in range(4)}) == 4
        assert (await fork.cancel()).status == "cancelled"


@pytest.mark.parametrize("is_open", [True, False])
async def test_escalation_lets_further_roles_decide(world, is_open):
    rule = Approvers(2, roles=["finance"], escalate_after=3600, escalate_to=["board"])
    agent = Desk(rule).agent(approval_expires_in=86_400)
    async with world.open() as runtime:
        run, record = await asking(world, runtime, agent)
        await runtime.approve(record, by=FIRST)
        await world.jump(3599)
        with pytest.raises(actors.NotAllowed):
            await runtime.approve(record, by=MANAGER)
        if is_open:
            await world.jump(1)
            assert (await kinds(run))[-1] == "record_escalated"
    await world.jump(10)
    async with world.open(agent) as runtime:
        [escalated] = await runtime.pending()
        assert (escalated.revision, voters(escalated), escalated.why_not(MANAGER)) == (1, ["first"], None)
        assert "escalates_at" not in escalated.metadata
        await runtime.approve(record, by=MANAGER)
        run = await runtime.get(run.id)
        assert contents(await run.wait()) == ["refunded 5000"]
        assert (await kinds(run)).count("record_escalated") == 1


@pytest.mark.worlds("memory")
async def test_each_rule_escalates_at_its_own_time_and_the_cursor_tells(world):
    rules = [
        Approvers(roles=["finance"], escalate_after=10, escalate_to=["board"]),
        Approvers(roles=["legal"], escalate_after=20, escalate_to=["board"]),
    ]
    agent = Desk(lambda arguments: actors.NeedsApproval(approvers=rules)).agent(approval_expires_in=30)
    async with world.open() as runtime:
        await runtime.start(agent, "go")
        records = runtime.approvals()
        record = await anext(records)
        await world.jump(10)
        assert (await anext(records)).metadata["escalated_after"] == 10
        assert (await runtime.approve(record, by=MANAGER)).is_pending
        assert voters(await anext(records)) == ["manager"]
        await world.jump(10)
        assert (await anext(records)).votes_needed == 1
        assert (await runtime.approve(record, by=MANAGER)).status == "approved"


@pytest.mark.worlds("memory")
@pytest.mark.parametrize("children", [1, 40])
async def test_a_cancel_records_who_made_it_all_the_way_down(world, children):
    child = Desk().agent(name="child")
    parent = scripted([call("child", prompt="go")] * children, tools=[child.as_tool()])
    async with world.open() as runtime:
        run = await runtime.start(parent, "go")
        records = await world.waiting(run)
        await run.cancel("not wanted", by=INTERN)
        assert [one.by for one in await run.history() if "cancel" in one.kind] == ["intern"] * 2
        assert {(await runtime.record(one.id)).decision.decided_by for one in records} == {"intern"}


@pytest.mark.worlds("memory")
async def test_a_prompt_that_replaces_a_run_records_who_sent_it(world):
    agent = Desk().agent()
    async with world.open() as runtime:
        _, record = await asking(world, runtime, agent, session="s")
        await runtime.start(agent, "instead", session="s", if_busy="replace", by=INTERN)
        assert (await runtime.record(record.id)).decision.decided_by == "intern"


@pytest.mark.worlds("memory")
async def test_previews_are_joined_and_every_cut_is_marked(world):
    async def preview(arguments):
        return "line\n"

    def policy(call, state):
        return actors.NeedsApproval("r" * 20_000, preview="p" * 1_000_000)

    async with world.open() as runtime:
        _, record = await asking(world, runtime, Desk(preview=preview).agent(policy=policy))
    assert len(record.preview) == 100_000 and record.preview.startswith("line\n\n\nppp")
    assert record.preview.endswith("[cut: 1,000,007 characters in all]")
    assert record.request["reason"].endswith("[cut: 20,000 characters in all]")


@pytest.mark.worlds("memory")
@pytest.mark.parametrize("preview", [lambda arguments: 1 / 0, lambda arguments: arguments])
async def test_a_preview_that_breaks_says_so_and_the_call_still_waits(world, preview):
    async with world.open() as runtime:
        _, record = await asking(world, runtime, Desk(preview=preview).agent())
    assert record.preview.startswith("There is no preview: preview= of refund ")


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: Approvers(0), "count="),
        (lambda: Approvers(True), "count="),
        (lambda: Approvers(101), "count="),
        (lambda: Approvers(exclude=[None]), "exclude="),
        (lambda: Approvers(exclude=None), "exclude="),
        (lambda: Approvers(roles=map(str, range(1001))), "the limit is 1,000"),
        (lambda: Approvers(escalate_after=5), "go together"),
        (lambda: Approvers(escalate_to=["board"]), "go together"),
        (lambda: Approvers(escalate_after=-1, escalate_to=["board"]), "escalate_after="),
        (lambda: Approver(""), "name"),
        (lambda: actors.NeedsApproval(approvers="finance"), "approvers="),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(make, why):
    with pytest.raises((ValueError, TypeError), match=why):
        make()


def test_one_role_needs_no_list():
    assert Approver("a", roles="finance").roles == Approvers(roles="finance").roles == ("finance",)


@pytest.mark.parametrize("spelling", ["ANN", " ann ", "\uff41nn"])
async def test_a_front_end_knows_a_voter_under_any_spelling(world, spelling):
    @actors.tool(approval=actors.Approvers(2))
    async def wire() -> None: ...

    async with world.open() as runtime:
        [record] = await world.waiting(await runtime.start(scripted(call("wire"), tools=[wire]), "Go"))
        record = await runtime.approve(record, by="ann")
    assert (has_voted(record, spelling), has_voted(record, "bob")) == (True, False)
