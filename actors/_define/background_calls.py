"""The ready tool with which a model lists and cancels its background calls."""

from __future__ import annotations

from .._core.data.values import JsonObject
from .schema.shape import Shape
from .tool import AnyTool, Tool

_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "cancel": {"type": ["string", "null"], "description": "The name of one to cancel, from its receipt."}
    },
    "additionalProperties": False,
}


def _list(cancel: str | None = None) -> JsonObject:
    # It has no body. Once the gate has passed a call, the run decides it from its session's log.
    raise TypeError("background_calls runs only inside a runtime")


#: A ready tool for `Agent(tools=)`, with which the model lists its session's background calls or cancels one.
background_calls: AnyTool = Tool(
    function=_list,
    name="background_calls",
    description="List your calls that are still at work or waiting in the background, or cancel one of them.",
    shape=Shape(_SCHEMA, lambda value: Shape.of_schema(_SCHEMA).parse(value)),
)
