import asyncio

import actors
from actors.testing import ScriptedModel, call


def agent_of(function, **options):
    """An agent that calls `function` once, as the tool `work`, and then says "done"."""
    tool = actors.tool(function, name="work", description="Work.", **options)
    return actors.Agent("worker", model=ScriptedModel(call("work"), "done"), tools=[tool])


def result_of(state):
    [result] = state.results or [one for message in state.messages for one in message.tool_results]
    return result


async def state_of(runtime, run_id):
    return await (await runtime.get(run_id)).state()


class Slow:
    """A tool that works until it is cancelled or released, and takes some turns of the loop to unwind."""

    def __init__(self, **options):
        self.entered, self.release, self.unwinding = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.may_unwind = asyncio.Event()
        self.may_unwind.set()
        self.unwound = False
        self.agent = agent_of(self.work, **options)

    async def work(self) -> str:
        self.entered.set()
        try:
            await self.release.wait()
            return "worked"
        finally:
            self.unwinding.set()
            await self.may_unwind.wait()
            await asyncio.sleep(0.01)
            self.unwound = True
