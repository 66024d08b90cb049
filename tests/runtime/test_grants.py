"""Approvals that a session remembers."""

import pytest

import actors
from actors.testing import call
from tests.runtime.kit import errors, scripted


class Shell:
    """Its agent runs the command that is the latest prompt."""

    def __init__(self):
        self.ran = []

        @actors.tool(approval=True, grant_keys=lambda arguments: [f"folder:{arguments['folder']}"])
        async def shell(command: str, folder: str = "src") -> None:
            self.ran.append(command)

        self.tool, self.agent = shell, self.agent_with(shell)

    def agent_with(self, tool, **options):
        def turn(request):
            if request.step:
                return "done"
            command, _, folder = request.messages[-1].text.partition(" in ")
            return call(tool.name, command=command, folder=folder or "src")

        return scripted(turn, tools=[tool], **options)


@pytest.fixture
def shell():
    return Shell()


async def remember(world, runtime, agent, prompt, *, session="s", remember=True, **options):
    run = await runtime.start(agent, prompt, session=session)
    decided = await runtime.approve(*await world.waiting(run), remember=remember, **options)
    await run.wait()
    return decided


async def asks(runtime, agent, prompt, *, session="s"):
    async with await runtime.start(agent, prompt, session=session) as run:
        return (await run.settle()).status == "awaiting_approval"


async def test_a_grant_covers_identical_calls_in_its_session_alone_after_a_restart_too(world, shell):
    async with world.open() as runtime:
        await remember(world, runtime, shell.agent, "git status")
    async with world.open() as runtime:
        assert not await asks(runtime, shell.agent, "git status")
        for other in ("git status; rm x", "git status ", "git", "GIT STATUS", "git status in /"):
            assert await asks(runtime, shell.agent, other)
        assert await asks(runtime, shell.agent, "git status", session="other")
        assert await asks(runtime, shell.agent, "git status", session=None)
    assert shell.ran == ["git status"] * 2


async def test_a_grant_covers_no_other_agent_and_no_other_tool(world, shell):
    twin = actors.tool(shell.tool.function, name="sudo", approval=True)
    async with world.open() as runtime:
        await remember(world, runtime, shell.agent, "ls")
        assert await asks(runtime, shell.agent_with(shell.tool, name="stranger"), "ls")
    async with world.open() as runtime:
        assert await asks(runtime, shell.agent_with(twin), "ls")


async def test_a_plain_approval_is_not_remembered(world, shell):
    async with world.open() as runtime:
        await remember(world, runtime, shell.agent, "ls", remember=False)
        assert await runtime.grants("s") == []
        assert await asks(runtime, shell.agent, "ls")


async def test_a_run_with_no_session_remembers_for_itself_whatever_the_spelling(world, bank):
    agent = bank.agent(call("pay", cents=5), call("pay", currency="EUR", cents="5"))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        await runtime.approve(*await world.waiting(run), remember=True)
        assert (await run.settle()).status == "completed"
    assert bank.paid == [5, 5]


async def test_what_is_remembered_is_the_call_as_edited(world, shell):
    async with world.open() as runtime:
        await remember(world, runtime, shell.agent, "rm -r x", arguments={"command": "ls x", "folder": "src"})
        assert await asks(runtime, shell.agent, "rm -r x")
        assert not await asks(runtime, shell.agent, "ls x")
    assert shell.ran == ["ls x"] * 2


async def test_each_use_of_a_grant_leaves_a_record_that_names_it(world, shell):
    async with world.open() as runtime:
        first = await remember(world, runtime, shell.agent, "ls", by="ann")
        [grant] = await runtime.grants("s")
        await runtime.run(shell.agent, "ls", session="s", run_id="again")
        use = await runtime.record("approval_again_c1")
    assert (grant.agent, grant.tool, grant.by, grant.approval_id) == ("clerk", "shell", "ann", first.id)
    assert (use.status, use.reviewed_arguments) == ("approved", {"command": "ls", "folder": "src"})
    assert use.decision.metadata["grant"] == grant.key


async def test_a_revoked_grant_asks_again(world, shell):
    async with world.open() as runtime:
        await remember(world, runtime, shell.agent, "ls")
        await remember(world, runtime, shell.agent, "pwd")
        revoked, kept = await runtime.grants("s")
        await runtime.revoke("s", revoked.key)
        assert await runtime.grants("s") == [kept]
        assert await asks(runtime, shell.agent, "ls")
        assert not await asks(runtime, shell.agent, "pwd")
        for session, key in (("s", revoked.key), ("nowhere", kept.key)):
            with pytest.raises(actors.NotFound):
                await runtime.revoke(session, key)


async def test_a_revocation_from_another_runtime_reaches_a_run_that_is_under_way(world, bank):
    agent = bank.agent(call("pay", cents=5), call("pay", cents=6), call("pay", cents=5))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay", session="s")
        await runtime.approve(*await world.waiting(run), remember=True)
        [other] = await world.waiting(run)
        async with world.open() as admin:
            await admin.revoke("s", *await admin.grants("s"))
        await runtime.approve(other)
        assert len(await world.waiting(run)) == 1
    assert bank.paid == [5, 6]


async def test_a_wider_key_covers_every_call_that_offers_it(world, shell):
    async with world.open() as runtime:
        decided = await remember(world, runtime, shell.agent, "ls in docs", remember="folder:docs")
        assert decided.metadata["grant_keys"] == ["folder:docs"]
        assert [grant.key for grant in await runtime.grants("s")] == ["folder:docs"]
        assert not await asks(runtime, shell.agent, "cat a in docs")
        assert await asks(runtime, shell.agent, "ls in etc")
        assert await asks(runtime, shell.agent_with(shell.tool, name="stranger"), "ls in docs")


async def test_a_key_that_the_call_does_not_offer_is_refused(world, shell):
    async with world.open() as runtime:
        run = await runtime.start(shell.agent, "ls", session="s")
        [approval] = await world.waiting(run)
        with pytest.raises(actors.InvalidArguments, match="folder:"):
            await runtime.approve(approval, remember="folder:/")
        assert (await world.waiting(run), await runtime.grants("s")) == ([approval], [])


async def test_an_amended_call_does_not_offer_the_keys_of_its_first_arguments(world, shell):
    async with world.open() as runtime:
        [asked] = await world.waiting(await runtime.start(shell.agent, "ls in etc", session="s"))
        amended = await runtime.amend(asked, arguments={"command": "ls", "folder": "docs"})
        assert [one.metadata.get("grant_keys") for one in (amended, *await runtime.pending())] == [None, None]
        with pytest.raises(actors.InvalidArguments, match="offers: none"):
            await runtime.approve(amended, remember="folder:etc")
        restored = await runtime.amend(amended, arguments=asked.reviewed_arguments)
        assert restored.metadata["grant_keys"] == ["folder:etc"]


async def test_a_grant_never_beats_a_deny(world, shell):
    async with world.open() as runtime:
        await remember(world, runtime, shell.agent, "ls")
    async with world.open() as runtime:
        strict = shell.agent_with(shell.tool, policy=lambda call, state: actors.Deny("frozen"))
        assert errors(await runtime.run(strict, "ls", session="s")) == ["tool call denied: frozen"]
    assert shell.ran == ["ls"]


async def test_a_grant_carries_the_sandbox_of_its_approval(world):
    sandboxes = []

    @actors.tool(approval=True)
    async def build(ctx: actors.ToolContext) -> None:
        sandboxes.append(ctx.sandbox)

    agent = scripted(call("build"), call("build"), tools=[build])
    async with world.open() as runtime:
        await remember(world, runtime, agent, "Build", sandbox="root")
    assert sandboxes == ["root", "root"]


async def test_a_grant_answers_a_tool_that_asks_for_approval_itself(world):
    @actors.tool
    async def build(ctx: actors.ToolContext) -> object:
        return "built" if ctx.approved else actors.NeedsApproval()

    agent = scripted(call("build"), tools=[build])
    async with world.open() as runtime:
        await remember(world, runtime, agent, "Build")
        assert not await asks(runtime, agent, "Build")
