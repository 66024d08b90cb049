"""A scripted `Model`, and a tool with `requires_confirmation`, resumed from the live run; telemetry is off.

It is given no database, and in memory nothing is saved. On SQLite (WAL, synchronous=FULL) the harness
saves the run at the pause and at the end, and never reads it back. Neither the decision, a tool's start nor
a cancel is stored.
"""

import json
import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace

from agno.agent import Agent
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.run import RunContext
from agno.tools import tool

from ..loops import Asyncio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL
from .snapshots import open_snapshots

LOOP = Asyncio
_FUNCTION = {"name": TOOL, "arguments": json.dumps(ARGUMENTS)}


class Scripted(Model):
    def __init__(self, work):
        super().__init__(id="scripted")
        self._work = work

    async def ainvoke(self, messages, **_):
        step = len(messages) // 2
        if step < self._work.steps:
            call = {"id": f"c{step}", "type": "function", "function": _FUNCTION}
            return ModelResponse(role="assistant", tool_calls=[call])
        return ModelResponse(role="assistant", content=ANSWER)

    def _unused(self, *_, **__):
        raise NotImplementedError("The scripted workloads only await whole replies.")

    invoke = invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = (
        _unused
    )


@asynccontextmanager
async def open_driver(store, work):
    @tool(name=TOOL, requires_confirmation=work.gated)
    async def refund(run_context: RunContext, order: str, cents: int) -> str:
        """Refund an order."""
        return await work.tool(run_context.session_id)

    agent = Agent(name="support", model=Scripted(work), tools=[refund], telemetry=False)

    async def run():
        name = uuid.uuid4().hex
        output = await agent.arun(PROMPT, session_id=name)
        while output.is_paused:
            if save:
                await save(name, output.to_json(indent=None))
            await work.review(name)
            output.active_requirements[0].confirm()
            output = await agent.acontinue_run(output)
        if save:
            await save(name, output.to_json(indent=None))
        work.finished(name, output.content)

    with open_snapshots(store) as save:
        yield SimpleNamespace(run=run)
