"""What each wire format supplies: a request's body, and a reader of the events that answer it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, Literal

from .._core.data.messages import NO_USAGE, Message, Part, ReasoningDelta, TextDelta, Usage
from .._core.data.values import Json, JsonObject
from .._define.model import Emit, Request, ToolSpec

Finish = Literal["stop", "length", "refusal"]


class Wire(ABC):
    """One call in one format. `finish` stays None until the server has said how the reply ends."""

    #: Marks the reasoning that this format made, with the host unless that is the vendor's.
    label: ClassVar[str]
    path: ClassVar[str]
    history_field: ClassVar[str] = "messages"
    valid_id = re.compile(r"[a-zA-Z0-9_-]{1,40}")

    def __init__(self, provider: str, emit: Emit, rules: Collection[str]) -> None:
        self.provider = provider
        #: Each `Quirk` that this server has turned out to have.
        self.rules = rules
        #: All that the server has reported so far, or None while it has reported nothing.
        self.usage: Usage | None = None
        #: Whether any of the reply has come, be it text, reasoning or part of a call.
        self.began = False
        self.finish: Finish | None = None
        self.failure: Exception | None = None
        self._emit = emit

    def opening(self, heading: Request) -> Iterable[JsonObject]:
        """What goes in `history_field` before the first turn."""
        return ()

    @abstractmethod
    def turn(self, message: Message) -> Iterable[JsonObject]:
        """What goes in `history_field` for one turn. It is called for each in order, and before the next two."""

    def allowed(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """The settings, less any that the provider would refuse after these turns."""
        return settings

    @abstractmethod
    def fields(self, heading: Request) -> JsonObject:
        """The rest of the body. The settings are laid over it afterwards."""

    @abstractmethod
    def read(self, event: JsonObject) -> None:
        """Take in one event of the stream."""

    @abstractmethod
    def parts(self) -> Iterable[Part]:
        """The reply's content. A call's arguments are the text that the model wrote."""

    def say(self, pieces: list[str], text: str | None, *, reasoning: bool = False) -> None:
        """Keep `text`, and pass it on to whoever is watching."""
        if text:
            self.began = True
            pieces.append(text)
            self._emit(ReasoningDelta(text) if reasoning else TextDelta(text))

    def report(self, usage: Usage) -> None:
        """Keep a running total, and pass it on so that it is counted even if the call is cancelled."""
        # No call is free of tokens, so a report of zeros comes from a server that does not count.
        if usage not in (NO_USAGE, self.usage):
            self.usage = usage
            self._emit(usage)


def joined(pieces: Iterable[str]) -> str:
    """The pieces as one string, mending a surrogate pair that was split between two of them."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def openai_function(tool: ToolSpec) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def simplest(content: list[JsonObject]) -> str | list[JsonObject]:
    """Content that is one piece of text as a string, which every server's chat template can print."""
    return content[0]["text"] if len(content) == 1 and "text" in content[0] else content


def count(fields: Json, name: str) -> int:
    """A token count that a server may have left out, or set to null."""
    return max(0, int((fields or {}).get(name) or 0))


def openai_usage(usage: JsonObject | None, sent: str, received: str) -> Usage:
    """Usage as either OpenAI API reports it; they differ in the names of the two counts."""
    usage = usage or {}
    details = usage.get(f"{sent}_details")
    cached = count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
    input_tokens, output_tokens = count(usage, sent), count(usage, received)
    if input_tokens:
        # Gemini and xAI bill reasoning as output, but leave it out of that count. `reasoning_tokens` cannot
        # be added, because OpenAI's count already holds it. The total is right for all three.
        output_tokens = max(output_tokens, count(usage, "total_tokens") - input_tokens)
    return Usage(input_tokens, output_tokens, cached, count(details, "cache_write_tokens"))
