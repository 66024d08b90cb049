"""The ready tool with which a model asks a person."""

from __future__ import annotations

from .._core.data.values import JsonObject
from .schema.shape import Shape
from .tool import AnyTool, Tool
from .verdicts import NeedsInput

_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "question": {"type": "string", "description": "What to ask."},
        "choices": {
            "type": ["array", "null"],
            "items": {"type": "string"},
            "description": "The answers to choose from. Leave it out for an answer in the user's own words.",
        },
        "or_free_text": {
            "type": ["boolean", "null"],
            "description": "Whether the user may also give an answer that is not among the choices.",
        },
    },
    "required": ["question"],
    "additionalProperties": False,
}


async def _ask_user(
    question: str, choices: list[str] | None = None, or_free_text: bool | None = None
) -> NeedsInput:
    if not choices:
        return NeedsInput(question)
    offered = list(dict.fromkeys(choices))
    return NeedsInput(
        question, {"type": "string", "examples": offered} if or_free_text else {"enum": offered}
    )


#: A ready tool for `Agent(tools=)`, with which the model asks a person a question, with or without choices.
#: The run sleeps until someone calls `runtime.answer` or `runtime.dismiss`.
ask_user: AnyTool = Tool(
    function=_ask_user,
    name="ask_user",
    description="Ask the user a question and wait for the answer.",
    effect="read",
    # The schema is written out, and checked on first use, so that importing the package builds no parser.
    shape=Shape(_SCHEMA, lambda value: Shape.of_schema(_SCHEMA).parse(value)),
)
