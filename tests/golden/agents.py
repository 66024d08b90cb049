"""The agents of the golden runs. A run's metadata holds its script: for each step, `[tool, arguments]` pairs."""

import attrs
import trio

import actors
from actors.abc import ModelError
from actors.messages import Image, Reasoning, ToolCall, Usage
from actors.testing import ScriptedModel, ScriptedRemote, call

ODD = {"nul": "a\x00b", "half a pair": "\ud800", "big": 2**70, "text": "é\U0001f600"}


@actors.tool(approval=True, grant_keys=lambda arguments: ["any amount"])
async def pay(ctx: actors.ToolContext, cents: int) -> str:
    ctx.deps.effects.append((ctx.run_id, cents))
    ctx.state.add("paid", cents)
    ctx.state.append("payments", cents)
    ctx.state.set("last", {"cents": cents})
    return f"paid {cents}"


@actors.tool(approval=True)
async def hurry(ctx: actors.ToolContext, seconds: float) -> object:
    return "in time" if ctx.attempt > 1 else actors.NeedsApproval("soon", expires_in=seconds)


TWO = actors.Approvers(2, roles=["finance"], exclude=["requester"], escalate_after=0, escalate_to=["board"])


@actors.tool(preview=lambda arguments: f"- 0\n+ {arguments['cents']}")
async def wire(ctx: actors.ToolContext, cents: int) -> object:
    return f"wired {cents}" if ctx.approved else actors.NeedsApproval("large", TWO)


@actors.tool(effect="read")
async def look(what: str) -> object:
    return {"odd": ODD, "picture": ["a dot", Image.from_bytes(b"dot")]}[what]


@actors.tool(effect="read", alone=True)
async def tidy() -> str:
    return "tidied"


@actors.tool
async def choose() -> object:
    return actors.NeedsInput("How many?", {"type": "integer"})


@actors.tool
async def order() -> object:
    return actors.NeedsResult({"job": 7})


@actors.tool(effect="read")
async def chat(ctx: actors.ToolContext) -> object:
    return [await ctx.ask("First?"), await ctx.ask("Second?")]


@actors.tool
async def send(ctx: actors.ToolContext) -> str:
    return await ctx.deps.slow(ctx)


@actors.tool(effect="idempotent")
async def book(ctx: actors.ToolContext) -> str:
    return await ctx.deps.slow(ctx)


@actors.tool(effect="read")
async def nap(seconds: float) -> object:
    return actors.NeedsTime(seconds)


class Outside:
    """The tools' `deps`. Slow work hangs in the runs that are named."""

    def __init__(self, *hanging):
        self.effects = []
        self._hanging = hanging

    async def slow(self, ctx):
        self.effects.append((ctx.run_id, ctx.idempotency_key))
        if ctx.run_id in self._hanging:
            await trio.sleep_forever()
        return "finished"


def _model(state):
    def turn(request):
        script = state.metadata["script"]
        if script == "fail":
            raise ModelError("the model is gone", usage=Usage(1, 0))
        if request.step >= len(script) or not state.messages[0].text:
            return "done"
        return [
            Reasoning("hmm", "signed", "scripted"),
            *(ToolCall(*one, "wire") for one in script[request.step]),
        ]

    return ScriptedModel(turn, usage=Usage(10, 5, 2, 1), cost_usd=0.25)


helper = actors.Agent("helper", model=ScriptedModel(call("pay", cents=9), "helped"), tools=[pay])
TOOLS = [
    pay,
    hurry,
    wire,
    look,
    tidy,
    choose,
    order,
    chat,
    send,
    book,
    nap,
    attrs.evolve(pay, name="pay_later", background=True),
    helper.as_tool(),
]
AGENTS = [
    actors.Agent("clerk", model=_model, tools=TOOLS),
    actors.Agent("miser", model=_model, tools=TOOLS, budget=actors.Budget(steps=1)),
    actors.Agent(
        "terse",
        model=_model,
        tools=TOOLS,
        compact=actors.Summarize(1, write=lambda messages, state: "so far"),
    ),
    actors.Agent("typed", model=ScriptedModel("no", '{"n": 1}'), output={"type": "object"}),
    actors.Agent(
        "guarded", model=ScriptedModel("secret"), guardrails=[lambda text, state: actors.Replace("no")]
    ),
    actors.Agent("remote", model=ScriptedRemote(call("look", what="odd"), "seen"), tools=[look]),
]
