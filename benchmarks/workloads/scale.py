"""The same queue of runs for one worker process and for four, with a slow model and a cap on awake runs."""

import actors

from ..loops import Trio, repeat
from ..work import ANSWER, PROMPT, Work, expect
from . import WARM_UP, stopwatch
from .fleet import open_fleet


async def measure(contender, store, *, runs, awake_runs, model_seconds):
    """A run is two model calls and a tool. This process only starts the runs and awaits their ends."""
    agent, figures = contender.make_agent(Work()), {}
    async with actors.open_runtime(store.address, agents=[agent], claim="none") as runtime:
        for name, workers in ("one", 1), ("four", 4):
            with open_fleet(store, workers, awake_runs=awake_runs, model_seconds=model_seconds) as starts:
                ended = await _drain(runtime, agent, WARM_UP)
                elapsed = stopwatch()
                ended += await _drain(runtime, agent, runs)
                figures[f"{name}_runs_per_s"] = runs / elapsed()
            expect("runs whose tool did not run, or ran unasked", set(starts) ^ set(ended), set())
    return figures


async def _drain(runtime, agent, runs):
    ended = []

    async def run():
        state = await (await runtime.start(agent, PROMPT)).wait()
        expect("the answer", state.output, ANSWER)
        ended.append(state.run_id)

    await repeat(Trio, run, at_once=runs, more=lambda started: started < runs)
    return ended
