"""A conversation, in a form that belongs to no provider."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs

from .frozen import changed
from .values import Json, JsonObject, as_text, copied


@attrs.frozen(slots=False)
class Text:
    """Text that a person or a model wrote."""

    text: str


@attrs.frozen(slots=False)
class Image:
    """An image, by its `https:` or `data:` URL."""

    url: str

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png") -> Image:
        """An image that carries its own bytes."""
        import base64

        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")


@attrs.frozen(slots=False)
class Reasoning:
    """A model's reasoning. `signature` and `data` go back unchanged, and only to `provider`."""

    text: str = ""
    signature: str | None = None
    provider: str | None = None
    data: JsonObject | None = None


@attrs.frozen(slots=False)
class ToolCall:
    """A request to run a tool.

    `arguments` is an object, or the model's raw text where that is not one. In a message, `id` is the
    provider's: it may be empty or repeated. In `RunState.open_calls` and for a policy it is the
    runtime's (`c1`, `c2`, ...).
    """

    name: str
    arguments: Json = attrs.field(factory=dict)
    id: str = ""


@attrs.frozen(slots=False)
class ToolResult:
    """The one result of a call. `call_id` is the runtime's name for the call, and `id` the provider's."""

    content: Json = None
    is_error: bool = False
    call_id: str = ""
    id: str = ""
    name: str = ""
    images: tuple[Image, ...] = ()

    @property
    def text(self) -> str:
        """The content as a model is sent it: a string as it is, anything else as JSON."""
        return as_text(self.content)


@attrs.frozen(slots=False)
class BackgroundResult:
    """How a background call ended. It is a tool's data in a message with the role `user`, and not the user's words.

    `run_id` is that of the call's own run, which its receipt named.
    """

    run_id: str
    name: str
    content: Json = None
    is_error: bool = False
    images: tuple[Image, ...] = ()


Part: TypeAlias = Text | Image | Reasoning | ToolCall | ToolResult | BackgroundResult


def _parts(content: str | tuple[Part, ...] | list[Part]) -> tuple[Part, ...]:
    return (Text(content),) if isinstance(content, str) else tuple(content)


@attrs.frozen(slots=False)
class Message:
    """One turn of a conversation.

    The results of an assistant message's calls are the next message, with the role `user`: one for
    each call, in the order of the calls. Pair them by position, never by id.
    """

    role: Literal["system", "user", "assistant"]
    content: tuple[Part, ...] = attrs.field(converter=_parts)

    @property
    def text(self) -> str:
        """The text parts, joined."""
        return "".join([part.text for part in self.content if type(part) is Text])

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls among the parts."""
        return [part for part in self.content if type(part) is ToolCall]

    @property
    def tool_results(self) -> list[ToolResult]:
        """The results among the parts."""
        return [part for part in self.content if type(part) is ToolResult]


Prompt: TypeAlias = str | Message | Sequence[str | Text | Image]


@attrs.frozen(slots=False)
class Usage:
    """Tokens spent. `input_tokens` includes those read from and written to a cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        if other is NO_USAGE:
            return self
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


NO_USAGE = Usage()


@attrs.frozen
class TextDelta:
    """More of the reply that the model is writing."""

    text: str


@attrs.frozen
class ReasoningDelta:
    """More of the model's reasoning."""

    text: str


@attrs.frozen
class TextReset:
    """The model call failed or was replaced: discard the deltas since the last reply."""


@attrs.frozen
class SubAgentText:
    """What a sub-agent is writing, in the run `run_id`."""

    run_id: str
    item: TextDelta | ReasoningDelta | TextReset


@attrs.frozen
class Progress:
    """What a running tool last said of itself. It is never stored.

    One that is `dropped` says only that a reader who had fallen behind has missed some of the call's progress.
    """

    call_id: str
    message: str = ""
    done: float | None = None
    total: float | None = None
    dropped: bool = False


def lone_text(message: Message) -> str | None:
    """The text of a message that holds nothing else. Most are like that, and can be handled with little work."""
    content = message.content
    return content[0].text if len(content) == 1 and type(content[0]) is Text else None


def detached(message: Message) -> Message:
    """A message that shares no JSON with `message`, so that user code may change it. All else in one is frozen."""
    if all(type(part) is Text for part in message.content):
        return message
    return changed(message, content=tuple(map(_detached_part, message.content)))


def _detached_part(part: Part) -> Part:
    match part:
        case ToolCall():
            return changed(part, arguments=copied(part.arguments))
        case ToolResult() | BackgroundResult():
            return changed(part, content=copied(part.content))
        case Reasoning():
            return changed(part, data=copied(part.data))
    return part
