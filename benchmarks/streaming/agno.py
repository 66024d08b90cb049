"""`OpenAIChat` or `Claude`, read with `arun(stream=True)` and resumed from the live run. Nothing is stored."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from agno.agent import Agent
from agno.models.message import Message
from agno.run.agent import RunContentEvent, RunOutput
from agno.tools import tool

from ..loops import Asyncio
from ..talk import KEY, MODEL, prompt

LOOP = Asyncio
_STREAM = {"stream": True, "yield_run_output": True}


@asynccontextmanager
async def open_driver(store, talk):
    if talk.api == "chat":
        from agno.models.openai import OpenAIChat

        model = OpenAIChat(id=MODEL, base_url=talk.url, api_key=KEY)
    else:
        from agno.models.anthropic import Claude

        model = Claude(id=MODEL, api_key=KEY, client_params={"base_url": talk.url})
    tools = [tool(requires_confirmation=talk.gated)(talk.refund), *map(tool, talk.others)]
    agent = Agent(name="support", model=model, tools=tools, telemetry=False)
    history = [Message(**one) for one in talk.history]

    async def run(order):
        events = agent.arun(
            [*history, Message(role="user", content=prompt(order))], session_id=order, **_STREAM
        )
        while True:
            async for event in events:
                if isinstance(event, RunContentEvent):
                    yield event.content or ""
                elif isinstance(event, RunOutput):
                    output = event
            if not output.is_paused:
                return
            await talk.review(order)
            output.active_requirements[0].confirm()
            events = agent.acontinue_run(output, **_STREAM)

    yield SimpleNamespace(run=run)
