"""`OpenAIChatModel` or `AnthropicModel`, read with `run_stream_events`.

The approval is answered inline, and nothing is stored.
"""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from pydantic_ai import Agent, Tool, messages
from pydantic_ai.capabilities import HandleDeferredToolCalls

from ..loops import Asyncio
from ..talk import KEY, MODEL, prompt

LOOP = Asyncio


def _earlier(role, content):
    if role == "user":
        return messages.ModelRequest([messages.UserPromptPart(content)])
    return messages.ModelResponse([messages.TextPart(content)])


@asynccontextmanager
async def open_driver(store, talk):
    if talk.api == "chat":
        from pydantic_ai.models.openai import OpenAIChatModel as Model
        from pydantic_ai.providers.openai import OpenAIProvider as Provider
    else:
        from pydantic_ai.models.anthropic import AnthropicModel as Model
        from pydantic_ai.providers.anthropic import AnthropicProvider as Provider

    async def approve(ctx, requests):
        await talk.review(ctx.deps)
        return requests.build_results(approve_all=True)

    agent = Agent(
        Model(MODEL, provider=Provider(base_url=talk.url, api_key=KEY)),
        name="support",
        deps_type=str,
        tools=[Tool(talk.refund, requires_approval=talk.gated), *talk.others],
        capabilities=[HandleDeferredToolCalls(handler=approve)] if talk.gated else [],
    )
    history = [_earlier(**one) for one in talk.history]

    async def run(order):
        async with agent.run_stream_events(prompt(order), deps=order, message_history=history) as events:
            async for event in events:
                match event:
                    case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                        yield text
                    case messages.PartStartEvent(part=messages.TextPart(content=text)):
                        yield text

    async with agent:
        yield SimpleNamespace(run=run)
