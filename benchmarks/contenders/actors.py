"""Default limits and journals, through public names; only the budget of steps is raised.

Every event is stored, in memory too: each model reply, the approval and its decision, each tool's
start (before its body runs) and result, and the run's end, cancelled or not. SQLite is in WAL mode with
synchronous=FULL. Arguments are validated and pass the gate. The approver reads `runtime.approvals()`.
"""

from contextlib import asynccontextmanager

import actors
from actors.testing import ScriptedModel, call

from ..loops import Trio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL

LOOP = Trio


def make_tool(work, *, name=TOOL):
    @actors.tool(approval=work.gated, name=name)
    async def refund(ctx: actors.ToolContext, order: str, cents: int) -> str:
        """Refund an order."""
        return await work.tool(ctx.run_id)

    return refund


def make_agent(work, model=ScriptedModel):
    refund = call(TOOL, **ARGUMENTS)

    def turn(request):
        return refund if request.step < work.steps else ANSWER

    budget = actors.Budget(steps=work.steps + 1)
    return actors.Agent("support", model=model(turn), tools=[make_tool(work)], budget=budget)


class Driver:
    def __init__(self, runtime, agent, work):
        self._runtime, self._agent, self._work = runtime, agent, work

    async def run(self):
        state = await self._runtime.run(self._agent, PROMPT)
        self._work.finished(state.run_id, state.output)

    async def approve_all(self, tasks):
        async for approval in self._runtime.approvals():
            tasks.spawn(self._approve, approval)

    async def _approve(self, approval):
        await self._work.review(approval.run_id)
        await self._runtime.approve(approval)

    async def cancelled(self, run):
        state = await (await self._runtime.get(run)).state()
        return state.status == "cancelled"


@asynccontextmanager
async def open_driver(store, work, *, loop=LOOP, open_runtime=actors.open_runtime):
    agent = make_agent(work)
    async with open_runtime(store.address, agents=[agent]) as runtime, loop.tasks() as tasks:
        driver = Driver(runtime, agent, work)
        if work.gated:
            tasks.spawn(driver.approve_all, tasks)
        yield driver
        tasks.cancel()
