"""A scripted `Model`, and a tool with `needs_approval`, resumed from the live `RunState`; tracing is off.

It has no store for a paused run, and in memory nothing is saved. On SQLite (WAL, synchronous=FULL) the
harness saves the state at the pause and the items at the end, and never reads them back. Neither the
decision, a tool's start nor a cancel is stored: a crash inside a tool goes unnoticed.
"""

import json
import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace

import agents
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from ..loops import Asyncio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL
from .snapshots import open_snapshots

LOOP = Asyncio
_ARGUMENTS = json.dumps(ARGUMENTS)
_ANSWER = ResponseOutputMessage(
    id="answer",
    type="message",
    role="assistant",
    status="completed",
    content=[ResponseOutputText(type="output_text", text=ANSWER, annotations=[])],
)


class Scripted(agents.Model):
    def __init__(self, work):
        self._work = work

    async def get_response(self, system_instructions, input, *_, **__):
        step = len(input) // 2
        item = _ANSWER
        if step < self._work.steps:
            item = ResponseFunctionToolCall(
                type="function_call", call_id=f"c{step}", name=TOOL, arguments=_ARGUMENTS
            )
        return agents.ModelResponse(output=[item], usage=agents.Usage(), response_id=None)

    def stream_response(self, *_, **__):
        raise NotImplementedError("No workload streams.")


@asynccontextmanager
async def open_driver(store, work):
    @agents.function_tool(name_override=TOOL, needs_approval=work.gated)
    async def refund(ctx: agents.RunContextWrapper[dict], order: str, cents: int) -> str:
        """Refund an order."""
        return await work.tool(ctx.context["run"])

    agents.set_tracing_disabled(True)
    agent = agents.Agent("support", model=Scripted(work), tools=[refund])
    options = {"max_turns": work.steps + 1, "run_config": agents.RunConfig(tracing_disabled=True)}

    async def run():
        name = uuid.uuid4().hex
        result = await agents.Runner.run(agent, PROMPT, context={"run": name}, **options)
        while result.interruptions:
            state = result.to_state()
            if save:
                await save(name, state.to_string())
            await work.review(name)
            state.approve(result.interruptions[0])
            result = await agents.Runner.run(agent, state, **options)
        if save:
            await save(name, json.dumps(result.to_input_list()))
        work.finished(name, result.final_output)

    with open_snapshots(store) as save:
        yield SimpleNamespace(run=run)
