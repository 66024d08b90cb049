"""LangChain's `create_agent` with `ChatOpenAI` or `ChatAnthropic`, read with `stream_mode="messages"`.

The approval is `HumanInTheLoopMiddleware`. A gated run is saved in memory at the pause and the end
(`durability="exit"`), and any other has no saver.
"""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessageChunk, convert_to_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from ..loops import Asyncio
from ..talk import KEY, MAX_TOKENS, MODEL, prompt
from ..work import TOOL

LOOP = Asyncio


@asynccontextmanager
async def open_driver(store, talk):
    if talk.api == "chat":
        from langchain_openai import ChatOpenAI as Model
    else:
        from langchain_anthropic import ChatAnthropic as Model
    model = Model(model=MODEL, base_url=talk.url, api_key=KEY, max_tokens=MAX_TOKENS)
    gate = {"middleware": [HumanInTheLoopMiddleware({TOOL: True})], "checkpointer": InMemorySaver()}
    agent = create_agent(model, [talk.refund, *talk.others], **(gate if talk.gated else {}))
    history = convert_to_messages(talk.history)
    options = {"stream_mode": "messages", "durability": "exit" if talk.gated else None}

    async def run(order):
        inputs = [{"messages": [*history, ("user", prompt(order))]}]
        if talk.gated:
            inputs.append(Command(resume={"decisions": [{"type": "approve"}]}))
        for given in inputs:
            if isinstance(given, Command):
                await talk.review(order)
            async for message, _ in agent.astream(given, {"configurable": {"thread_id": order}}, **options):
                if isinstance(message, AIMessageChunk):
                    yield message.text

    yield SimpleNamespace(run=run)
