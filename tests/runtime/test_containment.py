"""Whatever user code raises, and whatever it changes in place, it harms its own run at most."""

import concurrent.futures
import contextlib

import pytest
import trio

import actors
from actors.abc import Model, ModelError, Observer, Reply, Toolset
from actors.messages import Message, Text, Usage
from actors.testing import ScriptedModel, call
from tests.runtime.kit import Handwritten, Slow, contents, scripted


def foreign_cancel():
    """A `trio.Cancelled` that belongs to no scope around the code that raises it."""

    async def catch():
        with trio.move_on_after(0):
            try:
                await trio.sleep_forever()
            except trio.Cancelled as cancelled:
                return cancelled

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(trio.run, catch).result()


class UnprintableError(actors.ToolError, ModelError):
    def __init__(self):
        ModelError.__init__(self, "")

    def __str__(self):
        raise AttributeError


RAISED = {
    "a group with GeneratorExit": lambda: BaseExceptionGroup("closing", [GeneratorExit()]),
    "a mixed group": lambda: BaseExceptionGroup("all", [ValueError(), KeyboardInterrupt(), foreign_cancel()]),
    "GeneratorExit": GeneratorExit,
    "KeyboardInterrupt": KeyboardInterrupt,
    "SystemExit": SystemExit,
    "another's cancel": foreign_cancel,
    "StopAsyncIteration": StopAsyncIteration,
    "an error that cannot be shown": UnprintableError,
}
PLACES = [
    *("tool", "thread", "predicate", "policy", "guardrail", "prepare", "instructions", "tools", "chooser"),
    *("model", "price", "aclose", "toolset", "trace", "working", "committed"),
]


def breaking_in(place, error):
    """An agent and an observer that raise in that one place, and the list in which they note having done so."""
    raised = []

    def at(here, value=None):
        if here == place:
            raised.append(here)
            raise error()
        return value

    async def later(here, value=None):
        await trio.lowlevel.checkpoint()
        return at(here, value)

    @actors.tool(effect="read", approval=lambda arguments: at("predicate", False))
    async def look() -> None:
        await later("tool")

    @actors.tool(effect="read")
    def count() -> None:
        at("thread")

    class Breaking(Model):
        async def respond(self, request, emit):
            await later("model")
            return Reply([Text("done")] if request.step else [call("look"), call("count")], Usage(1, 1))

        def price(self, usage):
            return at("price")

        async def aclose(self):
            await later("aclose")

    class Server(Toolset):
        name = "server"

        async def serve(self, offer):
            await later("toolset")
            offer([])
            await trio.sleep_forever()

    class Watcher(Observer):
        def trace(self, run_id):
            return at("trace")

        def working(self, state, work):
            return at("working", contextlib.nullcontext())

        def committed(self, state, events):
            at("committed")

    model, server = Breaking(), Server()
    agent = actors.Agent(
        "breaking",
        model=lambda state: at("chooser", model),
        tools=lambda state: at("tools", [look, count, server]),
        instructions=lambda state: later("instructions", ""),
        policy=lambda call, state: later("policy", True),
        guardrails=[lambda text, state: later("guardrail")],
        prepare=lambda messages, state: later("prepare", messages),
    )
    return agent, Watcher(), raised


@pytest.mark.worlds("trio", "memory", "awake")
@pytest.mark.parametrize("error", RAISED)
@pytest.mark.parametrize("place", PLACES)
async def test_nothing_that_user_code_raises_reaches_another_run(world, place, error):
    slow, (agent, observer, raised) = Slow(), breaking_in(place, RAISED[error])
    async with world.open(observer=observer) as runtime:
        bystander = await runtime.start(scripted(call("slow"), tools=[slow.tool]), "Go")
        await slow.entered.wait()
        state = await runtime.run(agent, "Go")
        assert (state.status in ("completed", "failed"), state.open_calls) == (True, [])
        slow.release.set()
        assert contents(await bystander.wait()) == ["slow finished"]
    assert raised


@pytest.mark.worlds("trio")
async def test_a_tool_may_leave_a_generator_that_holds_a_nursery(world):
    async def pages():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep_forever)
            yield 1

    @actors.tool(effect="read")
    async def search() -> None:
        async with contextlib.aclosing(pages()) as found:
            await anext(found)

    slow = Slow()
    async with world.open() as runtime:
        bystander = await runtime.start(scripted(call("slow"), name="other", tools=[slow.tool]), "Go")
        await slow.entered.wait()
        state = await runtime.run(scripted(call("search"), tools=[search]), "Go")
        assert contents(state) == [{"error": "The tool raised GeneratorExit."}]
        slow.release.set()
        assert contents(await bystander.wait()) == ["slow finished"]


def vandalise(value, seen=None):
    """Empty every list and dict that can be reached by public names."""
    seen = {} if seen is None else seen
    if isinstance(value, str | bytes | int | float | type | None) or callable(value) or id(value) in seen:
        return
    seen[id(value)] = value
    if hasattr(value, "values"):
        parts = list(value.values())
    elif hasattr(value, "__iter__"):
        parts = list(value)
    elif type(value).__module__.startswith("actors"):
        parts = [getattr(value, name) for name in dir(value) if not name.startswith("_")]
    else:
        return
    for part in parts:
        vandalise(part, seen)
    if isinstance(value, list | dict):
        value.clear()


async def test_no_user_code_can_make_the_live_state_differ_from_the_journal(world):
    asked, ran = [], []
    script = ScriptedModel(*[call("note", tags={"to": ["a"]})] * 2, '{"tags": ["a"]}')

    def handed(*values, gives=None):
        vandalise(values)
        return gives

    async def respond(request, emit):
        asked.append(repr((request.tools, request.output_schema, request.messages[:2])))
        reply = await script.respond(request, emit)
        vandalise(request)
        return reply

    @actors.tool(approval=lambda arguments: handed(arguments, gives=True))
    async def note(ctx: actors.ToolContext, tags: dict[str, list[str]]) -> dict:
        ran.append(repr((tags, ctx.metadata, ctx.sandbox)))
        ctx.state.set("tags", tags)
        return handed(tags, ctx.metadata, ctx.sandbox, ctx.state.get("tags"), gives={"noted": [1]})

    class Vandal(Observer):
        def working(self, state, work):
            return handed(state, getattr(work, "arguments", None), gives=contextlib.nullcontext())

        def committed(self, state, events):
            handed(state, events)

    agent = actors.Agent(
        "clerk",
        model=Handwritten(respond),
        tools=lambda state: handed(state, gives=[note]),
        instructions=lambda state: handed(state, gives=""),
        policy=lambda call, state: handed(call, state, gives=True),
        guardrails=[lambda text, state: handed(state)],
        output={"type": "object", "properties": {"tags": {"type": "array"}}},
    )
    async with world.open(observer=Vandal()) as runtime:
        history = [Message("user", "Hello"), Message("assistant", "Hi")]
        run = await runtime.start(agent, "Go", history=history, metadata={"teams": ["a"]})
        for _ in range(2):
            [record] = await world.waiting(run)
            vandalise(await runtime.approve(record))
            vandalise([record, await run.state()])
        vandalise(await run.wait())
        live = await run.state()
        assert live == actors.RunState.from_events(await run.history())
    assert (live.structured_output, live.map["tags"]) == ({"tags": ["a"]}, {"to": ["a"]})
    assert asked == [asked[0]] * 3
    assert ran == ["({'to': ['a']}, {'teams': ['a']}, None)"] * 2
