"""Agents whose model and tools do what the seed says, and tell the world what they did."""

import functools

import attrs
import trio

import actors
from actors.abc import Model, ModelError, Reply
from actors.messages import Text, ToolCall
from actors.testing import ScriptedRemote

from . import team
from .seeding import PROCESS
from .world import Entry

ACTS = (
    *("quick", "quick", "slow", "slow", "ask", "ask_twice", "ask_briefly", "stubborn", "raise", "unsure"),
    *("needs_approval", "needs_input", "needs_result", "needs_arguments", "replayed", "sleep", "poll"),
)
# The last digit of the argument `n` tells the policy what to say.
_ASK, _DENY, _HALT = 6, 7, 8
# How many agents are below the top one, and how many sub-agents each step is sure to call.
_SHAPES = {
    "single": (0, 0),
    "parent": (1, 0),
    "grandparent": (2, 0),
    "deep tree": (6, 1),
    "wide tree": (1, 20),
}


def is_gated(agent, tool, arguments):
    """What the gate must say, worked out without it."""
    if tool.startswith(("gated", "team")):
        return True
    n = arguments.get("n", 0)
    return (tool.startswith("odd") and n % 2 == 1) or (agent.policy is not None and n % 10 == _ASK)


def is_forbidden(agent, arguments):
    return agent.policy is not None and arguments.get("n", 0) % 10 in (_DENY, _HALT)


def grant_key(arguments):
    return f"n%3={arguments['n'] % 3}"


def _policy(call, state):
    verdicts = {_ASK: actors.NeedsApproval(), _DENY: actors.Deny(), _HALT: actors.Halt("halted")}
    return verdicts.get(call.arguments.get("n", 0) % 10, actors.Allow())


async def _slow_policy(call, state):
    await trio.sleep(PROCESS.get().world.pick(0, 0.01, 0.4))
    return _policy(call, state)


async def _alive():
    """The process, unless it is dead: its tasks still unwind, but they touch nothing."""
    process = PROCESS.get()
    if process.dead:
        await trio.sleep_forever()
    return process


async def _body(ctx: actors.ToolContext, n: int, act: str = "quick") -> object:
    process = await _alive()
    world, arguments = process.world, {"n": n, "act": act}
    entry = Entry(
        ctx.run_id,
        ctx.call_id,
        ctx.attempt,
        arguments,
        ctx.idempotency_key,
        ctx.sandbox,
        ctx.approved,
        process.name,
        world.position,
    )
    world.entries.append(entry)
    process.begins("effect", ctx.run_id, f"{ctx.call_id}.{ctx.attempt}", arguments)
    ctx.state.add("results", 1)
    entry.returned = await _act(ctx, process, entry) or f"{ctx.call_id}.{ctx.attempt} in {process.name}"
    return entry.returned


async def _act(ctx, process, entry):
    world = process.world
    expires_in = world.pick(None, None, 0.2, 3)
    match entry.arguments["act"]:
        case "slow":
            await trio.sleep(world.pick(0, 0.01, 0.6, 4))
        case "stubborn":
            with trio.CancelScope(shield=True):
                await trio.sleep(world.pick(0.3, 2))
        case "ask" | "ask_twice" as act:
            for question in ("first?", "second?")[: 1 if act == "ask" else 2]:
                entry.answers.append(await ctx.ask(question, expires_in=expires_in))
        case "ask_briefly":
            with trio.move_on_after(world.pick(0, 0.002, 0.3)):
                entry.answers.append(await ctx.ask("quickly?"))
        case "raise":
            raise actors.ToolError("it broke")
        case "unsure" if world.chance(0.7):
            raise actors.OutcomeUnknown("the line went dead")
        case "deadly" if not world.calm:
            process.crash()
        case "needs_approval" if not ctx.approved:
            return actors.NeedsApproval("really?", expires_in=expires_in)
        case "needs_approvers" if "who says?" not in ctx.approved_for:
            return actors.NeedsApproval("who says?", team.rules_for(entry.arguments), expires_in=expires_in)
        case "needs_input":
            return actors.NeedsInput("which?", expires_in=expires_in)
        case "needs_result":
            return actors.NeedsResult({"job": 1}, expires_in=expires_in)
        case "needs_arguments":
            return actors.NeedsInput("with what?", resume_mode="pass_decision_to_tool")
        case "replayed" if world.chance(0.7):
            return actors.NeedsResult({"job": 2}, resume_mode="replay_tool_call")
        case "sleep":
            return actors.NeedsTime(world.pick(0, 0.2, 3))
        case "poll" if world.chance(0.6):
            return actors.NeedsTime(world.pick(0, 0.2), resume_mode="replay_tool_call")
    return None


class Pause(Exception):
    """A guarded body pauses itself by this."""


def guarded_body(process, run_id):
    async def body(arguments):
        world = (await _alive()).world
        # It has no context, so its attempt and its key are found afterwards, from the journal.
        entry = Entry(run_id, "c1", None, arguments, None, None, False, process.name, world.position)
        world.entries.append(entry)
        process.begins("effect", run_id, "guarded", arguments)
        match world.pick("quick", "quick", "slow", "slow", "stubborn", "raise", "unsure", "pause"):
            case "pause":
                entry.returned = actors.NeedsTime(0)
                raise Pause
            case act:
                await _act(None, process, attrs.evolve(entry, arguments={"act": act}))
        entry.returned = f"guarded in {process.name} at {entry.position}"
        return entry.returned

    return body


_BASE = actors.tool(_body, name="base", grant_keys=lambda arguments: [grant_key(arguments)])
_GATES = {
    "free": False,
    "gated": True,
    "odd": lambda arguments: arguments["n"] % 2 == 1,
    "team": team.approval,
}


@functools.cache
def _tool(gate, effect, timeout, alone, background):
    name = "_".join([gate, effect, *["timed"] * bool(timeout), *["alone"] * alone, *["later"] * background])
    options = {"effect": effect, "timeout": timeout, "alone": alone, "background": background}
    return attrs.evolve(_BASE, name=name, approval=_GATES[gate], preview=team.preview, **options)


_LISTING = attrs.evolve(actors.background_calls, name="free_listing")


def effect_of(tool):
    return tool.split("_")[1]


class Dice(Model):
    """It draws its calls from a small pool, so that identical ones meet grants and denials."""

    def __init__(self, world, pool, steps, sub_agents=0):
        """Each of its steps calls the last of the pool so many more times."""
        self.pool = pool
        self._sub_agents = sub_agents
        self._world = world
        self._steps = steps

    def calls(self):
        pool = self.pool[:-1] if self._sub_agents else self.pool
        drawn = [self._world.pick(*pool) for _ in range(self._world.pick(1, 1, 1, 2, 2, 3))]
        return drawn + self.pool[-1:] * self._sub_agents

    async def respond(self, request, emit):
        world, process = self._world, await _alive()
        process.begins("model call", request.run_id, request.step)
        _check_pairs(world, request)
        if world.chance(0.3):
            await trio.sleep(world.pick(0, 0.01, 0.5))
        if world.chance(0.05):
            raise ModelError("overloaded", retryable=world.chance(0.8), retry_after=world.pick(None, 0.3))
        if world.chance(0.01):
            raise ModelError("too long", code="context_overflow")
        return Reply(self.calls() if request.step < self._steps and not world.is_ending else [Text("done")])


class RemoteDice(ScriptedRemote):
    """The same dice, thrown by a provider that runs the loop."""

    def __init__(self, world, pool, steps, sub_agents):
        super().__init__(
            lambda request: self.calls() if request.step < steps and not world.is_ending else "done"
        )
        self.calls = Dice(world, pool, steps, sub_agents).calls
        self._world = world

    async def _call(self, method, *args, **options):
        await _alive()
        await trio.sleep(self._world.pick(0, 0.01))
        reply = await method(*args, **options)
        if self._world.chance(0.05):
            raise ModelError("the reply was lost", retryable=True)
        return reply

    async def start(self, *args, **options):
        return await self._call(super().start, *args, **options)

    async def follow(self, *args):
        return await self._call(super().follow, *args)

    async def submit(self, turn, action, result, *, key):
        earlier = self._known(turn).results.get(action.call.id)
        if earlier is not None and earlier.content != result.content and not PROCESS.get().dead:
            self._world.fail("one result", f"the provider was sent {earlier.content}, then {result.content}")
        await self._call(super().submit, turn, action, result, key=key)


def _check_pairs(world, request):
    open_calls = []
    for message in [*request.messages, None]:
        if open_calls != [result.name for result in (message.tool_results if message else ())]:
            world.fail(
                "one result", f"the model of {request.run_id} was sent calls and results that do not pair"
            )
        open_calls = [call.name for call in (message.tool_calls if message else ())]


def draw_agents(world):
    """The top agent and those below it, by name."""
    policy = world.pick(None, None, _policy, _slow_policy)
    shape = world.pick(
        *["single"] * 70, *["parent"] * 18, *["grandparent"] * 7, *["deep tree"] * 3, *["wide tree"] * 2
    )
    world.reached[shape] += 1
    depth, sub_agents = _SHAPES[shape]
    agents, below = {}, None
    for name in [*(f"level{level}" for level in range(depth, 0, -1)), "top"]:
        below = agents[name] = _draw_agent(world, name, policy, below, 0 if below is None else sub_agents)
    return agents


def _draw_agent(world, name, policy, below, sub_agents):
    pick, tools, pool = world.pick, {}, []
    # How likely each of its tools is to work in the background.
    later = pick(0, 0, 0, 0.5, 1) if not sub_agents else 0
    for _ in range(pick(1, 2, 3)):
        effect = pick("write", "write", "idempotent", "read")
        tool = _tool(
            "team" if world.is_teamwork else pick("free", "gated", "gated", "odd", "team"),
            effect,
            pick(None, None, 0.5),
            world.chance(0.15),
            world.chance(later),
        )
        tools[tool.name] = tool
        act = "deadly" if world.chance(0.01) else pick(*ACTS)
        if tool.name.startswith("team"):
            act = pick(act, "unsure", "unsure", "needs_approvers", "needs_approvers")
        n = (
            "not a number"
            if world.chance(0.02)
            else pick(0, 1, 2, 3, 4, 5, 1, 2, 3, _ASK, _ASK, _DENY, _HALT)
        )
        if world.is_teamwork:
            n = pick(0, 1, 2, 2, 2, 3)
        pool.append(ToolCall(tool.name, {"n": n, "act": act}, pick("", "same")))
    if world.chance(later / 3):
        tools[_LISTING.name] = _LISTING
        pool.append(ToolCall(_LISTING.name, {"cancel": pick(None, "r0~c1", "r0~c2")}))
    if below is not None:
        gate = pick("free", "free", "gated")
        tools["below"] = below.as_tool(
            name=f"{gate}_agent", approval=gate == "gated", background=world.chance(later)
        )
        pool.append(ToolCall(f"{gate}_agent", {"prompt": "go"}))
    return actors.Agent(
        name,
        model=(RemoteDice if world.chance(0.1) else Dice)(
            world, pool, pick(1, 1, 1, 2) if name == "top" and not sub_agents else 1, sub_agents
        ),
        tools=tools.values(),
        policy=policy,
        budget=actors.Budget(steps=pick(*[100] * 12, 1), tool_calls=pick(*[None] * 12, 2)),
        approval_expires_in=pick(None, None, None, 0.2, 3),
        outcomes=pick(*["start_run"] * 4, "with_next_prompt"),
        compact=pick(*[None] * 6, actors.Summarize(10, write=lambda messages, state: "so far")),
    )
