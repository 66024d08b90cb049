"""What is read of AG-UI's `RunAgentInput`.

A client sends the whole thread with each request, and the protocol's own model would check and keep all of it.
These models name only the fields that are used, and pass over the others at no cost.
"""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic.alias_generators import to_camel

import actors
from actors.messages import Image, Text

from ._reading import Name

_MOST_PARTS = 1_000
_MOST_ENTRIES = 10_000


class _Lenient(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        alias_generator=to_camel, populate_by_name=True, use_attribute_docstrings=True
    )


class PartSource(_Lenient):
    type: Name
    value: str
    mime_type: Name | None = None


class MessagePart(_Lenient):
    type: Name
    text: str | None = None
    source: PartSource | None = None

    def content(self) -> Text | Image:
        match self.type, self.text, self.source:
            case "text", str(text), _:
                return Text(text)
            case "image", _, PartSource(type="data", mime_type=str(mime_type), value=data):
                return Image(f"data:{mime_type};base64,{data}")
            case "image", _, PartSource(type="url", value=url) if url.startswith(("https:", "data:")):
                return Image(url)
        raise actors.InvalidArguments(
            f"a message holds text, and images as data or https URLs: not this {self.type}"
        )


class UserMessage(_Lenient):
    id: Name
    role: Literal["user"]
    content: str | Annotated[list[MessagePart], pydantic.Field(max_length=_MOST_PARTS, fail_fast=True)]

    def prompt(self) -> str | list[Text | Image]:
        return self.content if isinstance(self.content, str) else [part.content() for part in self.content]


class ResumeEntry(_Lenient):
    interrupt_id: Annotated[str, pydantic.Field(max_length=4_000)]
    status: Literal["resolved", "cancelled"]
    payload: Any = None


def _last_if_the_users(messages: object) -> object:
    if not isinstance(messages, list):
        return messages
    match messages[-1:]:
        case [{"role": str(role)}] if role != "user":
            return []
        case last:
            return last


def _asks_to_follow(props: object) -> bool:
    return isinstance(props, dict) and props.get("follow") is True


class RunAgentInput(_Lenient):
    """As the AG-UI protocol defines it. Its other fields are allowed, and ignored."""

    #: Lets the decoder drop a long thread as it goes.
    only_last_of: ClassVar[str] = "messages"

    thread_id: Name
    run_id: Name
    messages: Annotated[
        list[UserMessage],
        pydantic.BeforeValidator(_last_if_the_users),
        pydantic.WithJsonSchema({"type": "array", "items": {"type": "object"}}),
    ]
    """Only the last is read, and only if it is the user's."""
    resume: Annotated[list[ResumeEntry], pydantic.Field(max_length=_MOST_ENTRIES, fail_fast=True)] | None = (
        None
    )
    follow: Annotated[
        bool,
        pydantic.BeforeValidator(_asks_to_follow),
        pydantic.WithJsonSchema({"properties": {"follow": {"type": "boolean"}}}),
    ] = pydantic.Field(default_factory=bool, alias="forwardedProps")
    """With `follow`, the stream stays open for as long as the thread has background calls."""
