"""`OpenAIChatCompletionClient` or `AnthropicClient`, read with `run(stream=True)`. Nothing is stored."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from agent_framework import Agent, Message, tool

from ..loops import Asyncio
from ..talk import KEY, MODEL, prompt

LOOP = Asyncio


@asynccontextmanager
async def open_driver(store, talk):
    if talk.api == "chat":
        from agent_framework.openai import OpenAIChatCompletionClient as Client
    else:
        from agent_framework.anthropic import AnthropicClient as Client
    refund = tool(talk.refund, approval_mode="always_require" if talk.gated else "never_require")
    client = Client(model=MODEL, base_url=talk.url, api_key=KEY)
    agent = Agent(client, name="support", tools=[refund, *map(tool, talk.others)])
    history = [Message(one["role"], [one["content"]]) for one in talk.history]

    async def run(order):
        session, given = agent.create_session(), [*history, Message("user", [prompt(order)])]
        while True:
            requests = []
            async for update in agent.run(given, session=session, stream=True):
                requests += update.user_input_requests
                yield update.text
            if not requests:
                return
            await talk.review(order)
            given = Message("user", [requests[0].to_function_approval_response(True)])

    async with agent:
        yield SimpleNamespace(run=run)
