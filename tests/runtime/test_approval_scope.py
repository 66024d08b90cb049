"""An approval covers what its maker saw, and no more."""

import pytest

import actors
from actors import NeedsApproval, Policy
from actors.testing import call
from tests.runtime.kit import contents, scripted

NO_SANDBOX, NETWORK = "Retry with no sandbox?", "Let it use the network?"


class Shell:
    """`shell` asks each of its `needs` in turn, and then runs."""

    def __init__(self, **options):
        self.ran = []

        @actors.tool(grant_keys=lambda arguments: ["any"], **options)
        async def shell(ctx: actors.ToolContext, needs: list[str]) -> object:
            for question in needs:
                if question not in ctx.approved_for:
                    return NeedsApproval(question)
            self.ran.append((ctx.approved_for, ctx.sandbox))
            return "ran"

        self.tool = shell

    def agent(self, *needs, **options):
        return scripted(*(call("shell", needs=one) for one in needs), tools=[self.tool], **options)


def reason(record):
    return record.request and record.request["reason"]


async def test_each_question_takes_an_approval_or_a_grant_of_its_own(world):
    shell, asked = Shell(approval=True), []
    async with world.open() as runtime:
        run = await runtime.start(shell.agent([], [NO_SANDBOX], [NO_SANDBOX, NETWORK], [NETWORK]), "Go")
        while pending := await world.waiting(run):
            asked += map(reason, pending)
            await runtime.approve(*pending, remember="any", sandbox=len(asked))
        grants = await runtime.grants(run.id)
    assert asked == [None, NO_SANDBOX, NETWORK]
    assert [(grant.reason, grant.sandbox) for grant in grants] == [(None, 1), (NO_SANDBOX, 2), (NETWORK, 3)]
    assert shell.ran == [((), 1), ((NO_SANDBOX,), 2), ((NO_SANDBOX, NETWORK), 3), ((NETWORK,), 3)]


async def test_a_grant_for_the_gates_question_does_not_answer_the_tools_in_the_same_words(world):
    shell = Shell()
    agent = shell.agent([NO_SANDBOX], policy=lambda call, state: NeedsApproval(NO_SANDBOX))
    async with world.open() as runtime:
        run = await runtime.start(agent, "Go")
        await runtime.approve(*await world.waiting(run), remember=True)
        assert (len(await world.waiting(run)), shell.ran) == (1, [])


@pytest.mark.parametrize("effect", ["idempotent", "write"])
async def test_a_call_that_runs_again_on_one_approval_keeps_its_sandbox(world, effect):
    sandboxes = []

    @actors.tool(approval=True, effect=effect)
    async def build(ctx: actors.ToolContext) -> None:
        sandboxes.append(ctx.sandbox)
        if ctx.attempt == 1:
            raise actors.OutcomeUnknown

    async with world.open() as runtime:
        run = await runtime.start(scripted(call("build"), tools=[build]), "Go")
        await runtime.approve(*await world.waiting(run), sandbox="no network")
        for doubt in await world.waiting(run):
            await runtime.retry(doubt)
        await run.wait()
    assert sandboxes == ["no network"] * 2


@pytest.mark.parametrize("end", ["dismiss", "cancel"])
async def test_a_write_that_ran_and_asked_a_question_to_run_again_says_that_it_was_attempted(world, end):
    @actors.tool
    async def install() -> object:
        return actors.NeedsInput("Half is installed. Go on?", resume_mode="replay_tool_call")

    async with world.open() as runtime:
        run = await runtime.start(scripted(call("install"), tools=[install]), "Go")
        [question] = await world.waiting(run)
        await (runtime.dismiss(question) if end == "dismiss" else run.cancel())
        assert "may have taken effect" in contents(await run.wait())[0]["note"]


async def test_an_edit_takes_back_what_was_approved_for_the_arguments_before_it(world):
    shell = Shell()
    async with world.open() as runtime:
        run = await runtime.start(shell.agent([NO_SANDBOX, NETWORK]), "Go")
        await runtime.approve(*await world.waiting(run))
        await runtime.approve(*await world.waiting(run), arguments={"needs": [NETWORK, NO_SANDBOX]})
        assert [reason(record) for record in await world.waiting(run)] == [NO_SANDBOX]


@pytest.mark.parametrize("end", ["deny", "policy", "cancel", "close", "expire"])
@pytest.mark.parametrize("effect", ["write", "idempotent", "read"])
async def test_a_call_that_ran_and_may_not_try_again_says_that_it_was_attempted(world, end, effect):
    denying = []
    agent = Shell(effect=effect).agent(
        [NO_SANDBOX], approval_expires_in=10, policy=lambda call, state: not denying
    )
    async with world.open() as runtime:
        run = await runtime.start(agent, "Go")
        [approval] = await world.waiting(run)
        denying.append(end == "policy")
        await {
            "deny": lambda: runtime.deny(approval),
            "policy": lambda: runtime.approve(approval),
            "cancel": run.cancel,
            "close": runtime.close_approvals,
            "expire": lambda: world.jump(11),
        }[end]()
        [said] = map(str, contents(await run.wait()))
    assert ("may have taken effect" in said) == (effect != "read")
    assert effect == "read" or "did not run" not in said


@pytest.mark.parametrize(
    "policy", [Policy(ask=["look"]), lambda call, state: call.name != "look" or NeedsApproval()]
)
async def test_an_ancestors_ask_binds_at_any_depth_whatever_the_child_allows(world, bank, policy):
    child = bank.agent(call("look"), name="child", policy=Policy(allow=["look"]))
    middle = scripted(call("child", prompt="Look"), name="middle", tools=[child.as_tool()])
    lead = scripted(call("middle", prompt="Look"), tools=[middle.as_tool()], policy=policy)
    async with world.open() as runtime:
        run = await runtime.start(lead, "Go")
        [approval] = await world.waiting(run)
        assert (approval.tool_name, bank.looks) == ("look", 0)
        await runtime.approve(approval)
        assert ((await run.wait()).status, bank.looks) == ("completed", 1)


async def test_one_request_gives_the_reasons_of_all_who_ask_and_the_earliest_deadline(world, bank):
    child = bank.agent(call("look"), name="child", policy=lambda *_: NeedsApproval("private", expires_in=99))
    lead = scripted(
        call("child", prompt="Look"),
        tools=[child.as_tool()],
        policy=lambda call, state: call.name == "child" or NeedsApproval("audited"),
        approval_expires_in=10,
    )
    async with world.open() as runtime:
        [approval] = await world.waiting(await runtime.start(lead, "Go"))
    assert reason(approval) == "private; audited"
    assert (approval.expires_at - approval.created_at).total_seconds() == 10


def _with_policy(where, policy, tools):
    turns = [call(tools[0].name)]
    if where == "own":
        return scripted(*turns, tools=lambda state: tools, policy=policy)
    if where == "wrapped":
        return scripted(*turns, tools=tools, policy=lambda call, state: policy(call, state))
    child = scripted(*turns, name="child", tools=lambda state: tools)
    return scripted(call("child", prompt="Go"), tools=[child.as_tool()], policy=policy)


@pytest.mark.worlds("memory")
@pytest.mark.parametrize("where", ["own", "wrapped", "parent"])
@pytest.mark.parametrize(
    ("policy", "is_misspelt"),
    [
        *(
            (Policy(deny=[name]), True)
            for name in (
                "delte_user",
                "DeleteUser",
                "delete_users",
                "delte_*",
                "Delete-*",
                "*_uesr",
                "*delte*",
            )
        ),
        (Policy(ask=["delete_uesr"]), True),
        (Policy(deny=["delete_order", "create_user", "create_*"]), False),
        (Policy(deny=["delete_users"], allow=["delete_user"]), False),
        (Policy(deny=["deleted_user"]), False),
    ],
)
async def test_a_rule_that_nearly_names_a_tool_on_offer_fails_the_run(world, where, policy, is_misspelt):
    ran = []

    async def body() -> None:
        ran.append(1)

    tools = [actors.tool(body, name=name) for name in ("delete_user", "deleted_user")]
    if is_misspelt or policy.allow:
        del tools[1]
    async with world.open() as runtime:
        await runtime.run(_with_policy(where, policy, tools), "Go")
        state = await (await runtime.get((await runtime.runs())[-1].run_id)).state()
    assert (state.error_code, ran) == (("agent_error", []) if is_misspelt else (None, [1]))
    assert not is_misspelt or "'delete_user'" in state.error
