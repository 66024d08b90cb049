"""`OpenAIChatCompletionsModel`, read with `run_streamed` and resumed from the live `RunState`.

Tracing is off, and nothing is stored. It has no adapter of its own for Anthropic's format.
"""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import agents
from openai import AsyncOpenAI

from ..loops import Asyncio
from ..talk import KEY, MODEL

LOOP = Asyncio


@asynccontextmanager
async def open_driver(store, talk):
    agents.set_tracing_disabled(True)
    client = AsyncOpenAI(base_url=talk.url, api_key=KEY)
    refund = agents.function_tool(talk.refund, needs_approval=talk.gated)
    tools = [refund, *map(agents.function_tool, talk.others)]
    agent = agents.Agent("support", model=agents.OpenAIChatCompletionsModel(MODEL, client), tools=tools)
    options = {"max_turns": talk.steps + 1, "run_config": agents.RunConfig(tracing_disabled=True)}

    async def run(order):
        given = talk.messages(order)
        while True:
            result = agents.Runner.run_streamed(agent, given, **options)
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    yield event.data.delta
            if not result.interruptions:
                return
            given = result.to_state()
            await talk.review(order)
            given.approve(result.interruptions[0])

    async with client:
        yield SimpleNamespace(run=run)
