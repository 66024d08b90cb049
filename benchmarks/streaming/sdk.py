"""The official SDK's `create(stream=True)` in a plain loop, on asyncio. It checks nothing and stores nothing."""

import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

from ..loops import Asyncio
from ..talk import KEY, MAX_TOKENS, MODEL

LOOP = Asyncio


def _read_chat(chunk):
    """An event's text, call id and arguments."""
    if not chunk.choices:
        return None, None, None
    delta = chunk.choices[0].delta
    if delta.tool_calls:
        return None, delta.tool_calls[0].id, delta.tool_calls[0].function.arguments
    return delta.content, None, None


def _read_anthropic(event):
    if event.type == "content_block_delta":
        is_text = event.delta.type == "text_delta"
        return (event.delta.text, None, None) if is_text else (None, None, event.delta.partial_json)
    if event.type == "content_block_start" and event.content_block.type == "tool_use":
        return None, event.content_block.id, None
    return None, None, None


@asynccontextmanager
async def open_driver(store, talk):
    if talk.api == "chat":
        from openai import AsyncOpenAI

        client = AsyncOpenAI(base_url=talk.url, api_key=KEY)
        create, read = client.chat.completions.create, _read_chat
    else:
        from anthropic import AsyncAnthropic

        client = AsyncAnthropic(base_url=talk.url, api_key=KEY)
        create, read = client.messages.create, _read_anthropic
    fields = {"model": MODEL, "stream": True, "max_tokens": MAX_TOKENS, "tools": talk.tool_specs()}

    async def run(order):
        messages = talk.messages(order)
        while True:
            call_id, arguments = None, ""
            async for event in await create(messages=messages, **fields):
                text, new_id, piece = read(event)
                call_id, arguments = new_id or call_id, arguments + (piece or "")
                if text:
                    yield text
            if call_id is None:
                return
            parsed = json.loads(arguments)
            await talk.review(order)
            messages += talk.exchange(call_id, arguments, parsed, await talk.refund(**parsed))

    async with client:
        yield SimpleNamespace(run=run)
