"""Work that fans out, at one width and at a tenth of it. Each figure is CPU time, the least of three tries."""

import functools
import gc
import time

import actors
from actors.testing import ScriptedModel, call

from ..work import ANSWER, PROMPT, expect

TRIES = 3
#: The options of the tool, the limit on tools at once, and whether the first approval is remembered.
STEPS = (
    ({}, 2000, False),
    ({}, 1, False),
    ({"alone": True}, 2000, False),
    ({"approval": True}, 2000, False),
    ({"approval": True}, 2000, True),
)


async def measure(contender, store, *, width):
    """The step's figures are those of the kind of step that grows most."""

    async def compare(work):
        return [min([await work(size) for _ in range(TRIES)]) for size in (width, max(width // 10, 1))]

    steps = [await compare(functools.partial(_step, *kind)) for kind in STEPS]
    pairs = {
        "tree": await compare(_cancel_tree),
        "queue": await compare(_replace_queue),
        "step": max(steps, key=lambda pair: pair[0] / pair[1]),
    }
    return {
        f"{name}{end}": ms
        for name, pair in pairs.items()
        for end, ms in zip(("_ms", "_few_ms"), pair, strict=True)
    }


def _cpu_stopwatch():
    gc.collect()
    began = time.process_time()
    return lambda: 1000 * (time.process_time() - began)


def _agent(name, calls, done=None, **options):
    @actors.tool(grant_keys=lambda arguments: ["any"], **options)
    async def work(number: int) -> str:
        """Do one part."""
        done.append(number)
        return "done"

    return actors.Agent(
        name, model=ScriptedModel([call("work", number=n) for n in range(calls)], ANSWER), tools=[work]
    )


async def _cancel_tree(width):
    helper = _agent("helper", 1, approval=True).as_tool(description="Does a part.")
    lead = actors.Agent("lead", model=ScriptedModel([call("helper", prompt=PROMPT)] * width), tools=[helper])
    async with actors.open_runtime() as runtime:
        await (run := await runtime.start(lead, PROMPT)).settle()
        expect("waiting sub-agents", len(await runtime.pending(limit=width + 1)), width)
        elapsed = _cpu_stopwatch()
        await run.cancel()
        ms = elapsed()
        expect("cancelled runs", len(await runtime.runs(status="cancelled", limit=width + 2)), width + 1)
    return ms


async def _replace_queue(width):
    agent = _agent("helper", 1, approval=True)
    async with actors.open_runtime() as runtime:
        for _ in range(width):
            await runtime.start(agent, PROMPT, session="busy", if_busy="queue")
        elapsed = _cpu_stopwatch()
        await (await runtime.start(agent, PROMPT, session="busy", if_busy="replace")).settle()
        ms = elapsed()
        expect("cancelled runs", len(await runtime.runs(status="cancelled", limit=width + 1)), width)
    return ms


async def _step(options, slots, remember, width):
    agent = _agent("worker", width, done := [], **options)
    async with actors.open_runtime(limits=actors.Limits(concurrent_tools=slots)) as runtime:
        elapsed = _cpu_stopwatch()
        run = await runtime.start(agent, PROMPT)
        for record in (await run.settle()).pending[: 1 if remember else width]:
            await runtime.approve(record, remember="any" if remember else False)
        for record in (await run.settle()).pending:
            await runtime.approve(record)
        await run.wait()
        ms = elapsed()
    expect("the calls that ran", sorted(done), list(range(width)))
    return ms
