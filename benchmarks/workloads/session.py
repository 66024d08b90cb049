"""The time of one run early in a session, and of one ten times as far in."""

import statistics
import time

import actors
from actors.testing import ScriptedModel

from ..work import ANSWER, PROMPT, expect


async def measure(contender, store, *, runs):
    """Each run is one model call, which must see the whole session. A figure is the median of five runs."""
    seen, times = [], []

    def answer(request):
        seen.append(len(request.messages))
        return ANSWER

    agent = actors.Agent("support", model=ScriptedModel(answer))
    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        for earlier in range(runs):
            began = time.perf_counter()
            state = await runtime.run(agent, PROMPT, session="long")
            times.append(1000 * (time.perf_counter() - began))
            expect("the answer", state.output, ANSWER)
            expect("messages sent to the model", seen.pop(), 2 * earlier + 1)
    return {"short_ms": statistics.median(times[: runs // 10][-5:]), "long_ms": statistics.median(times[-5:])}
