"""The CPU time that `runtime.guard` adds to a call that its policy allows, beside the same body called directly."""

import itertools
import time

import actors
import actors.aio
from actors.messages import ToolCall

from ..loops import Asyncio
from ..work import ARGUMENTS, TOOL, expect
from . import WARM_UP

TURNS = 5
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}}


async def measure(contender, store, *, calls):
    agent, call = actors.Agent("desk", policy=actors.Policy()), ToolCall(TOOL, ARGUMENTS)
    numbers, entered = itertools.count(), itertools.count()

    async def body(arguments):
        return next(entered)

    async def guarded():
        number = next(numbers)
        await runtime.guard(agent, call, body, run_id=f"r{number}", session=f"s{number // 10}", schema=SCHEMA)

    open_runtime = actors.aio.open_runtime if contender.LOOP is Asyncio else actors.open_runtime
    async with open_runtime(store.address) as runtime:
        await _cpu_ms(guarded, WARM_UP)
        through = min([await _cpu_ms(guarded, calls) for _ in range(TURNS)])
    expect("bodies that ran", next(entered), WARM_UP + TURNS * calls)
    direct = await _cpu_ms(lambda: body(ARGUMENTS), calls)
    return {"added_ms": through - direct, "direct_ms": direct}


async def _cpu_ms(call, count):
    began = time.process_time()
    for _ in range(count):
        await call()
    return 1000 * (time.process_time() - began) / count
