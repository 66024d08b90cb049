"""The HTTP client's raw bytes and orjson, on Trio. It has no SDK, checks nothing and stores nothing."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx2
import orjson

from ..loops import Trio
from ..talk import MAX_TOKENS, MODEL

LOOP = Trio


def _read_chat(event):
    """An event's text, call id and arguments."""
    delta = event["choices"][0]["delta"] if event["choices"] else {}
    if calls := delta.get("tool_calls"):
        return None, calls[0]["id"], calls[0]["function"]["arguments"]
    return delta.get("content"), None, None


def _read_anthropic(event):
    part = event.get("delta") or event.get("content_block") or {}
    return part.get("text"), part.get("id"), part.get("partial_json")


@asynccontextmanager
async def open_driver(store, talk):
    path, read = (
        ("/chat/completions", _read_chat) if talk.api == "chat" else ("/v1/messages", _read_anthropic)
    )
    fields = {"model": MODEL, "stream": True, "max_tokens": MAX_TOKENS, "tools": talk.tool_specs()}

    async def run(order):
        messages = talk.messages(order)
        while True:
            body, rest, call_id, arguments = orjson.dumps(fields | {"messages": messages}), b"", None, ""
            async with client.stream("POST", talk.url + path, content=body) as response:
                async for data in response.aiter_raw():
                    *events, rest = (rest + data).split(b"\n\n")
                    for event in events:
                        if event.endswith(b"}"):
                            text, new_id, piece = read(orjson.loads(event.partition(b"data: ")[2]))
                            call_id, arguments = new_id or call_id, arguments + (piece or "")
                            if text:
                                yield text
            if call_id is None:
                return
            parsed = orjson.loads(arguments)
            await talk.review(order)
            messages += talk.exchange(call_id, arguments, parsed, await talk.refund(**parsed))

    limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)  # These are the SDKs' own.
    async with httpx2.AsyncClient(timeout=None, limits=limits) as client:
        yield SimpleNamespace(run=run)
