"""With `Agent(compact=)`, the cost of a run early in a session, and of one twenty times as far in."""

import statistics
import time

import actors
from actors.testing import ScriptedModel

from ..work import ANSWER, PROMPT, expect

#: About 250 tokens.
REPLY = ANSWER * 50
SUMMARY = "Order 7 was refunded many times."


async def measure(contender, store, *, runs, past):
    """A run costs more the longer ago the last summary was. So each figure is the mean CPU time of a stretch of
    runs, summaries included: the second half of the first twentieth, and as many at the end.
    """
    how, times, summaries = actors.Summarize(past=past), [], 0

    def answer(request):
        nonlocal summaries
        if request.instructions == how.instructions:
            summaries += 1
            return SUMMARY
        expect("whether the model was sent the summary", SUMMARY in request.messages[0].text, summaries > 0)
        return REPLY

    agent = actors.Agent("support", model=ScriptedModel(answer), compact=how)
    async with actors.open_runtime(store.address, agents=[agent]) as runtime:
        for _ in range(runs):
            began = time.process_time()
            state = await runtime.run(agent, PROMPT, session="long")
            times.append(1000 * (time.process_time() - began))
            expect("the answer", state.output, REPLY)
        expect("whether a summary was made", summaries > 0, True)
        expect("messages that the journal keeps", len(await runtime.session_messages("long")), 2 * runs)
    early = times[runs // 40 : runs // 20]
    return {
        "short_ms": statistics.mean(early),
        "long_ms": statistics.mean(times[-len(early) :]),
        "summaries": summaries,
    }
