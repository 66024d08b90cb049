"""Agents that stop in each of the ways that a run can."""

import json

import anyio

import actors
from actors.abc import Model, ModelError, Reply
from actors.messages import Image, Reasoning, ReasoningDelta, Text, TextDelta
from actors.testing import ScriptedModel, call

#: A GIF of one pixel.
SHOT = Image("data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")
SHIPPING = {
    "type": "object",
    "required": ["speed", "parcels", "address"],
    "properties": {
        "speed": {"enum": ["standard", "express"]},
        "parcels": {"type": "integer", "minimum": 1},
        "gift": {"type": "boolean"},
        "extras": {"type": "array", "items": {"enum": ["card", "ribbon"]}},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "address": {"$ref": "#/$defs/Address"},
    },
    "$defs": {
        "Address": {"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}}
    },
}


@actors.tool(approval=True, grant_keys=lambda arguments: [f"order {arguments['order']}"])
async def refund(ctx: actors.ToolContext, order: int, note: str = "") -> str:
    """Refund an order."""
    ctx.deps.append({"order": order, "note": note})
    return f"refunded {order}"


@actors.tool(approval=actors.Approvers(2, roles=["finance"], exclude=["rita"]))
async def payout(ctx: actors.ToolContext, cents: int) -> str:
    """Pay out. What became of 13 cents is never known."""
    ctx.deps.append({"cents": cents})
    if cents == 13:
        raise actors.OutcomeUnknown("the bank did not answer")
    return f"paid {cents}"


@actors.tool
async def ship():
    """Ship a replacement."""
    return actors.NeedsInput("How should it ship?", SHIPPING)


@actors.tool
async def colour():
    """Offer some colours, and take any other."""
    return actors.NeedsInput("Which colour?", {"type": "string", "examples": ["red", "blue"]})


@actors.tool
async def export():
    """Start an export."""
    return actors.NeedsResult({"job": 1})


@actors.tool
async def charge(ctx: actors.ToolContext) -> str:
    """Charge a card. The first attempt is cut off."""
    ctx.deps.append("charge")
    if ctx.deps.count("charge") == 1:
        raise actors.OutcomeUnknown("the bank did not answer")
    return "charged"


@actors.tool(effect="read")
async def hang() -> str:
    """Never return."""
    await anyio.sleep_forever()


@actors.tool(effect="read")
async def chatter(ctx: actors.ToolContext) -> str:
    """Say more than is kept for a reader, and never return."""
    ctx.so_far("three lines")
    for line in range(5_000):
        ctx.progress(f"line {line}")
    await anyio.sleep_forever()


@actors.tool(effect="read")
async def look() -> dict:
    """Take a screenshot."""
    return {"pages": [{"shot": SHOT}]}


@actors.tool(approval=True, background=True)
async def wire(ctx: actors.ToolContext, cents: int) -> str:
    """Send money, while the conversation goes on."""
    ctx.deps.append({"cents": cents})
    return f"wired {cents}"


@actors.tool(effect="read")
async def nap() -> actors.NeedsTime:
    """Sleep for a day."""
    return actors.NeedsTime(after=86_400)


@actors.tool(effect="read", background=True)
async def remind() -> actors.NeedsTime:
    """Come back in a day."""
    return actors.NeedsTime(after=86_400)


def prompt(*calls):
    """What makes the agent `clerk` make these calls."""
    return json.dumps([[one.name, one.arguments] for one in calls])


REFUND = prompt(call("refund", order=7))
WIRE = prompt(call("wire", cents=5))


def _attentively(request):
    last = request.messages[-1]
    if last.text.startswith("[A background call"):
        return f"News of {json.loads(last.text.splitlines()[-1])['tool']}."
    return "Noted." if last.tool_results else _as_prompted(request)


def _as_prompted(request):
    text = request.messages[-1].text
    if not text.startswith("["):
        return f"You said: {text}"
    return ["On it.", *(call(name, **arguments) for name, arguments in json.loads(text))]


def _report(request):
    results = next(message.tool_results for message in reversed(request.messages) if message.tool_results)
    return " | ".join(result.text for result in results)


class Writer(Model):
    """Streams some text, and then does as its prompt says: `finish`, `fail`, `hang` or `stumble` once."""

    def __init__(self):
        self.stumbled = set()

    async def respond(self, request, emit):
        how = request.messages[-1].text
        if how == "stumble" and request.run_id not in self.stumbled:
            self.stumbled.add(request.run_id)
            emit(TextDelta("A false start"))
            await anyio.sleep(0.3)
            raise ModelError("the line dropped", retry_after=0)
        emit(ReasoningDelta("Thinking."))
        emit(TextDelta("Once upon"))
        await anyio.sleep({"hang": 1e6, "fail": 0.3}.get(how, 0))
        if how == "fail":
            raise ModelError("the provider refused")
        emit(TextDelta(" a time"))
        return Reply([Reasoning("Thinking."), Text("Once upon a time")])


def make():
    tools = [refund, ship, colour, export, charge, hang, chatter, look, actors.ask_user]
    helper = actors.Agent("helper", model=ScriptedModel(call("refund", order=9), _report), tools=[refund])
    clerk = actors.Agent(
        "clerk", model=ScriptedModel(_as_prompted, _report), tools=[*tools, helper.as_tool()]
    )
    typed = actors.Agent("typed", model=ScriptedModel('{"total": 3}'), output={"type": "object"})
    patient = actors.Agent(
        "patient",
        model=ScriptedModel(_attentively),
        tools=[wire, nap, remind, refund, helper.as_tool(background=True)],
    )
    summing = actors.Summarize(past=10, keep=1, write=lambda messages, state: "They said hello.")
    terse = actors.Agent("terse", model=ScriptedModel(_as_prompted), compact=summing)
    teller = actors.Agent(
        "teller", model=ScriptedModel(_as_prompted, _report), tools=[payout, refund, colour]
    )
    return [clerk, typed, patient, terse, teller, actors.Agent("writer", model=Writer())]
