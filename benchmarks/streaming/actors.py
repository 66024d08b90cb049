"""`OpenAI` or `Anthropic` with default limits. The history seeds each run, and is stored with all its events.

The host reads `run.stream()`, and the approver `runtime.approvals()`.
"""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import actors
from actors.messages import Message, TextDelta
from actors.models import Anthropic, OpenAI

from ..loops import Trio
from ..talk import KEY, MODEL, prompt

LOOP = Trio


@asynccontextmanager
async def open_driver(store, talk, *, loop=LOOP, open_runtime=actors.open_runtime):
    model = (OpenAI if talk.api == "chat" else Anthropic)(MODEL, base_url=talk.url, api_key=KEY)
    tools = [actors.tool(approval=talk.gated)(talk.refund), *map(actors.tool, talk.others)]
    agent = actors.Agent("support", model=model, tools=tools)
    history = [Message(one["role"], one["content"]) for one in talk.history]

    async def run(order):
        started = await runtime.start(agent, prompt(order), history=history)
        async for item in started.stream():
            if isinstance(item, TextDelta):
                yield item.text

    async def approve(approval):
        await talk.review(approval.reviewed_arguments["order"])
        await runtime.approve(approval)

    async def approve_all():
        async for approval in runtime.approvals():
            tasks.spawn(approve, approval)

    async with open_runtime(store.address, agents=[agent]) as runtime, loop.tasks() as tasks:
        tasks.spawn(approve_all)
        yield SimpleNamespace(run=run)
        tasks.cancel()
