"""The agents that the tests name on command lines. A prompt lists the calls of the first step, as JSON."""

import asyncio
import json
from pathlib import Path

import trio

import actors
from actors.testing import ScriptedModel, call


def effect(line):
    with open("effects", "a") as file:
        file.write(f"{line}\n")


@actors.tool(approval=True, grant_keys=lambda arguments: ["any"])
def pay(cents: int, memo: str = "") -> str:
    """Pay."""
    effect(f"pay {cents}")
    return f"paid {cents}"


@actors.tool(
    approval=actors.Approvers(2, roles=["finance"], exclude=["rita"]),
    preview=lambda arguments: arguments["memo"],
)
def payout(cents: int, memo: str = "") -> str:
    """Pay, once two people agree."""
    effect(f"payout {cents}")
    return f"paid {cents}"


@actors.tool
async def hold(ctx: actors.ToolContext) -> str:
    """Work until the file `release` exists."""
    effect("hold")
    while not Path("release").exists():
        await trio.sleep(0.02)
    return "released"


@actors.tool
async def flaky(ctx: actors.ToolContext) -> str:
    """Lose the reply to the first attempt."""
    effect("flaky")
    if ctx.attempt == 1:
        raise actors.OutcomeUnknown("the line went dead")
    return "sent"


@actors.tool
def ship(order: str) -> actors.NeedsResult:
    """Wait for the warehouse."""
    return actors.NeedsResult({"order": order})


@actors.tool
def ask(schema: dict) -> actors.NeedsInput:
    """Ask for a value."""
    return actors.NeedsInput("Which?", schema)


@actors.tool
async def confirm(ctx: actors.ToolContext) -> bool:
    """Ask from inside the tool."""
    ctx.progress("halfway", done=1, total=2)
    return await ctx.confirm("Sure?")


@actors.tool(effect="read", timeout=1)
async def chatter(ctx: actors.ToolContext) -> str:
    """Say more than is kept for a reader, and run out of time."""
    ctx.so_far("three lines")
    for line in range(5_000):
        ctx.progress(f"line {line}")
    await trio.sleep_forever()


@actors.tool
def crash(text: str) -> str:
    """Raise."""
    raise RuntimeError(text)


@actors.tool(approval=True)
async def on_asyncio() -> str:
    """Use asyncio."""
    await asyncio.sleep(0.001)
    return "asyncio"


@actors.tool
def look() -> actors.messages.Image:
    """Take a screenshot."""
    return actors.messages.Image.from_bytes(b"pixels")


@actors.tool(approval=True, background=True)
def wire(cents: int) -> str:
    """Pay, while the conversation goes on."""
    effect(f"wire {cents}")
    return f"wired {cents}"


@actors.tool(effect="read")
def nap(seconds: float) -> actors.NeedsTime:
    """Sleep."""
    return actors.NeedsTime(after=seconds)


@actors.tool(effect="read", background=True)
def remind(seconds: float) -> actors.NeedsTime:
    """Come back later."""
    return actors.NeedsTime(after=seconds)


def turn(request):
    last = request.messages[-1]
    if last.text.startswith("[A background call"):
        result = json.loads(last.text.splitlines()[-1]).get("result")
        return call("pay", cents=1) if result == "wired 99" else f"News: {result}"
    if request.step:
        return "Results: " + " ".join(result.text for result in last.tool_results)
    if not last.text.startswith("["):
        return f"You said {last.text}, in message {len(request.messages)}."
    return [call(name, **arguments) for name, arguments in json.loads(last.text)]


tools = [pay, payout, hold, flaky, ship, ask, confirm, chatter, crash, on_asyncio, look, actors.ask_user]
clerk = actors.Agent("clerk", model=ScriptedModel(turn), tools=tools)
boss = actors.Agent("boss", model=ScriptedModel(turn), tools=[clerk.as_tool()])
hasty = actors.Agent("hasty", model=ScriptedModel(turn), tools=tools, approval_expires_in=0.3)
patient = actors.Agent(
    "patient", model=ScriptedModel(turn), tools=[wire, pay, nap, remind, clerk.as_tool(background=True)]
)
summing = actors.Summarize(past=10, keep=1, write=lambda messages, state: "They said hello.")
terse = actors.Agent("terse", model=ScriptedModel(turn), compact=summing)
broken = actors.Agent("broken", model=ScriptedModel())
modelless = actors.Agent("modelless", tools=[pay])
both = [clerk, boss]
