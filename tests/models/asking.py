"""Calling a model with no runtime."""

import json

import pytest

from actors.abc import ModelError, Request, ToolSpec
from actors.messages import Message, ToolCall

REFUND = ToolSpec(
    "refund",
    "Refund an order.",
    {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]},
)


async def ask(model, *messages, emit=lambda delta: None, **fields):
    try:
        return await model.respond(Request(messages or [Message("user", "Hi")], **fields), emit)
    finally:
        await model.aclose()


async def failure(model, *messages, **fields):
    with pytest.raises(ModelError) as caught:
        await ask(model, *messages, **fields)
    return caught.value


def calls(reply):
    """Each call's name and parsed arguments."""
    found = [part for part in reply.content if isinstance(part, ToolCall)]
    return [(call.name, call.arguments and json.loads(call.arguments)) for call in found]
