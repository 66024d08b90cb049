"""What a session's requests leave out or add, because one model refused them as they were.

The history is sent whole with every request, so whatever is refused once would be refused for good. The
adjustment that got a request through is therefore kept in the reply to it, as a `Reasoning` with no text, and
every later request to that model repeats it. Any worker then sends the same earlier turns as the last one
did, which prompt caches and Claude's signed thinking depend on. What was said stays in the journal unchanged.
"""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from .._core.data.frozen import changed
from .._core.data.messages import Image, Message, Part, Reasoning, Text, ToolResult
from .._core.data.values import as_text
from .._define.model import ToolSpec

REFUSED_IMAGE = "[An image was left out: the provider refused it.]"
REFUSED_TEXT = "[Some text was left out: the provider refused it.]"

_SAMPLE = 2**15


class Quirk(enum.StrEnum):
    """A rule that only some servers have, and that others would refuse a request for keeping."""

    SHORT_IDS = "short_ids"
    REPLY_AFTER_RESULTS = "reply_after_results"
    ALWAYS_REASONING = "always_reasoning"
    SIGNED_CALLS = "signed_calls"
    NO_OUTPUT_FORMAT = "no_output_format"
    NO_STREAM_OPTIONS = "no_stream_options"


class Piece(NamedTuple):
    """An image, a text or a result's text in a user's message, after `replies` assistant messages."""

    replies: int
    digest: str


@attrs.frozen(kw_only=True)
class Adjustments:
    rules: frozenset[str] = frozenset()
    left_out: frozenset[Piece] = frozenset()
    #: The digests of the tools whose schemas go as words.
    tools_sent_as_text: frozenset[str] = frozenset()
    #: How many of the first replies go without their reasoning.
    replies_without_reasoning: int = 0

    def note(self, label: str, replies: int) -> Reasoning:
        """The part that keeps these in the next reply. It counts back from there, as `prepare=` may trim."""
        data = {
            "rules": sorted(map(str, self.rules)),
            "left_out": sorted([replies - piece.replies, piece.digest] for piece in self.left_out),
            "worded_tools": sorted(self.tools_sent_as_text),
            "earlier_reasoning_left_out": bool(self.replies_without_reasoning),
        }
        return Reasoning(provider=label, data={key: value for key, value in data.items() if value})

    def applied_to(self, messages: Iterable[Message]) -> Iterator[Message]:
        affected = {piece.replies for piece in self.left_out}
        for replies, message in numbered(messages):
            if message.role == "assistant" and replies < self.replies_without_reasoning:
                yield Message("assistant", [one for one in message.content if type(one) is not Reasoning])
            elif message.role == "user" and replies in affected:
                yield Message("user", [self._shown(replies, part) for part in message.content])
            else:
                yield message

    def _shown(self, replies: int, part: Part) -> Part:
        def refused(content: str) -> bool:
            return Piece(replies, digest(content)) in self.left_out

        match part:
            case Text(text) if refused(text):
                return Text(REFUSED_TEXT)
            case Image(url) if refused(url):
                return Text(REFUSED_IMAGE)
            case ToolResult():
                result = changed(part, content=REFUSED_TEXT) if refused(part.text) else part
                return with_images_left_out(result, [one for one in part.images if not refused(one.url)])
        return part


def with_images_left_out(result: ToolResult, kept: Sequence[Image]) -> ToolResult:
    notes = [REFUSED_IMAGE] * (len(result.images) - len(kept))
    return changed(result, content="\n".join([result.text, *notes]), images=tuple(kept))


def without_earlier_images(messages: Sequence[Message]) -> Iterator[Message]:
    """The messages, of which only the last keeps its images."""

    def shown(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return with_images_left_out(part, ())
        return Text(REFUSED_IMAGE) if isinstance(part, Image) else part

    for at, message in enumerate(messages, 1):
        yield message if at == len(messages) else Message(message.role, list(map(shown, message.content)))


def merged(several: Sequence[Adjustments]) -> Adjustments:
    return Adjustments(
        rules=frozenset(rule for one in several for rule in one.rules),
        left_out=frozenset(piece for one in several for piece in one.left_out),
        tools_sent_as_text=frozenset(tool for one in several for tool in one.tools_sent_as_text),
        replies_without_reasoning=max((one.replies_without_reasoning for one in several), default=0),
    )


def adjustments_in(reasoning: Iterable[tuple[int, Reasoning]], label: str) -> Adjustments:
    """What the replies of the model `label` keep. Each part comes with the number of replies before its own."""
    return merged([_read(note, replies) for replies, note in reasoning if note.provider == label])


def _read(note: Reasoning, replies: int) -> Adjustments:
    data = note.data or {}
    return Adjustments(
        rules=frozenset(data.get("rules", ())),
        left_out=frozenset(Piece(replies - back, digest) for back, digest in data.get("left_out", ())),
        tools_sent_as_text=frozenset(data.get("worded_tools", ())),
        replies_without_reasoning=replies if data.get("earlier_reasoning_left_out") else 0,
    )


def numbered(messages: Iterable[Message]) -> Iterator[tuple[int, Message]]:
    """Each message, with the number of assistant messages before it."""
    replies = 0
    for message in messages:
        yield replies, message
        replies += message.role == "assistant"


def digest(content: str) -> str:
    """It reads only the length and the ends, since every request would otherwise hash megabytes of images."""
    sample = f"{len(content)}:{content[:_SAMPLE]}:{content[-_SAMPLE:]}"
    return hashlib.sha256(sample.encode(errors="surrogatepass")).hexdigest()[:16]


def tool_digest(tool: ToolSpec) -> str:
    """It changes with the schema, so that a tool which has been mended is sent in full again."""
    return digest(as_text([tool.name, tool.parameters]))
