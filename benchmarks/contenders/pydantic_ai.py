"""`FunctionModel`, and a tool that requires approval, answered inline by `HandleDeferredToolCalls`.

It has no store, and in memory nothing is saved. On SQLite (WAL, synchronous=FULL) the harness saves the
messages twice, at the pause and at the end, and never reads them back. Neither the decision, a tool's
start nor a cancel is stored: a crash inside a tool goes unnoticed.
"""

import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace

from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage, UsageLimits

from ..loops import Asyncio
from ..work import ANSWER, ARGUMENTS, PROMPT, TOOL
from .snapshots import open_snapshots

LOOP = Asyncio


def _build(work, save):
    async def model(messages, info):
        step = len(messages) // 2
        part = ToolCallPart(TOOL, ARGUMENTS, f"c{step}") if step < work.steps else TextPart(ANSWER)
        # With no usage given, FunctionModel estimates one from the whole history at every step.
        return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    async def refund(ctx: RunContext[str], order: str, cents: int) -> str:
        """Refund an order."""
        return await work.tool(ctx.deps)

    async def approve(ctx, requests):
        if save:
            await save(ctx.deps, ModelMessagesTypeAdapter.dump_json(ctx.messages))
        await work.review(ctx.deps)
        return requests.build_results(approve_all=True)

    return Agent(
        FunctionModel(model),
        name="support",
        deps_type=str,
        tools=[Tool(refund, name=TOOL, requires_approval=work.gated)],
        capabilities=[HandleDeferredToolCalls(handler=approve)] if work.gated else [],
    )


@asynccontextmanager
async def open_driver(store, work):
    limits = UsageLimits(request_limit=None)

    async def run():
        name = uuid.uuid4().hex
        result = await agent.run(PROMPT, deps=name, usage_limits=limits)
        if save:
            await save(name, result.all_messages_json())
        work.finished(name, result.output)

    with open_snapshots(store) as save:
        agent = _build(work, save)
        yield SimpleNamespace(run=run)
