"""Finding the adjustments with which a provider takes a request that it refused.

Providers differ in their limits, change them, and hide behind gateways, so nothing is guessed from a model's
name. A refusal is free and its words say what kind of thing was wrong, but seldom which one. For each kind
there is a short list of remedies, from the one that loses least to the one that loses most.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from .._core.data.messages import Image, Message, Reasoning, Text, ToolResult
from .._define.model import ModelError, Request, ToolSpec
from .._pacing import Pace
from ._adjustments import Adjustments, Piece, Quirk, adjustments_in, digest, merged, numbered, tool_digest
from ._history import originals, wire_name
from ._walks import Survey, walked

logger = logging.getLogger("actors.models")

#: How many images, texts or tools are each suspected alone, before several are together.
SINGLE_SUSPECTS = 8

ABOUT_IMAGES = re.compile(r"image|\bvision|multimodal|media.type|^HTTP 413", re.IGNORECASE)

Remedies: TypeAlias = Callable[["RemedySearch"], Awaitable[Iterable[Adjustments]]]


class RemedySearch:
    """One call's search. `label` names the model, and `known` is what its earlier replies keep."""

    def __init__(self, request: Request, label: str, known: Adjustments, replies: int) -> None:
        self.request = request
        self.replies = replies
        self.current = known
        self.refusal = ""
        self._label = label
        self._known = known
        self._untried: dict[Remedies, Iterator[Adjustments]] = {}
        #: For each kind, the remedy in force and the refusal that called for it.
        self._chosen: dict[Remedies, tuple[Adjustments, str]] = {}

    @classmethod
    async def begin(cls, request: Request, label: str) -> RemedySearch:
        survey = await walked(request.messages, Survey())
        return cls(request, label, adjustments_in(survey.reasoning, label), survey.replies)

    async def advance(self, refusal: str) -> bool:
        """Move `current` to the next remedy for `refusal`, and say whether there was one."""
        self.refusal = refusal
        for words, kind in _KINDS:
            if not re.search(words, refusal, re.IGNORECASE):
                continue
            if kind not in self._untried:
                self._untried[kind] = iter(await kind(self))
            for remedy in self._untried[kind]:
                self._chosen[kind] = remedy, refusal
                self.current = merged([self._known, *self._learned()])
                return True
            if kind in self._chosen and self._chosen[kind][1] == refusal:
                del self._chosen[kind]  # It made no difference, so it must not outlast the search.
        return False

    async def messages(self) -> Sequence[Message]:
        """The request's messages with the current adjustments. They must not be changed."""
        return await self.adjusted() or originals(self.request)

    async def adjusted(self) -> list[Message] | None:
        """The same, or None if the adjustments change no message."""
        if not (self.current.left_out or self.current.replies_without_reasoning):
            return None
        adjusted, pace = [], Pace()
        for message in self.current.applied_to(originals(self.request)):
            await pace.step()
            adjusted.append(message)
        return adjusted

    async def notes(self, *, was_blocked: bool) -> list[Reasoning]:
        """What the reply is to keep. Input that a filter blocked would be blocked in every later request."""
        learned = self._learned()
        if was_blocked:
            blocked = {**await self.texts(spare_prompt=False), **await self.images()}
            learned.append(_without([piece for piece in blocked if piece.replies == self.replies]))
        return [merged(learned).note(self._label, self.replies)] if learned else []

    async def images(self) -> dict[Piece, int]:
        """The size of each image that is still sent, oldest first."""
        sizes, pace = {}, Pace()
        for replies, message in numbered(originals(self.request)):
            await pace.step()
            for part in message.content if message.role == "user" else ():
                for image in part.images if isinstance(part, ToolResult) else [part]:
                    await pace.step()
                    if isinstance(image, Image):
                        sizes[Piece(replies, digest(image.url))] = len(image.url)
        return self._still_sent(sizes)

    async def texts(self, *, spare_prompt: bool) -> dict[Piece, int]:
        """The size of each text and result that has come since the last reply."""
        sizes, pace, messages = {}, Pace(), originals(self.request)
        for at, (replies, message) in enumerate(numbered(messages), 1):
            for part in message.content:
                await pace.step()
                is_spared = spare_prompt and at == len(messages) and isinstance(part, Text)
                is_new = replies == self.replies and message.role == "user"
                if is_new and isinstance(part, Text | ToolResult) and not is_spared:
                    sizes[Piece(replies, digest(part.text))] = len(part.text)
        return self._still_sent(sizes)

    def _learned(self) -> list[Adjustments]:
        return [remedy for remedy, _ in self._chosen.values()]

    def _still_sent(self, sizes: dict[Piece, int]) -> dict[Piece, int]:
        return {piece: size for piece, size in sizes.items() if piece not in self._known.left_out}


def log_retry(request: Request, failure: ModelError) -> None:
    logger.warning("run %s sends a refused request again, adjusted: %s", request.run_id, failure)


def _without(pieces: Sequence[Piece]) -> Adjustments:
    return Adjustments(left_out=frozenset(pieces))


def _one_then_more(suspects: Sequence[Piece]) -> list[Adjustments]:
    doubling = (2**power for power in range(1, (len(suspects) - 1).bit_length() + 1))
    alone = [_without([piece]) for piece in suspects[:SINGLE_SUSPECTS]]
    return alone + [_without(suspects[:count]) for count in doubling] if suspects else []


def _keeping(rule: Quirk) -> Remedies:
    async def remedies(search: RemedySearch) -> list[Adjustments]:
        return [] if rule in search.current.rules else [Adjustments(rules=frozenset({rule}))]

    return remedies


async def _no_output_format(search: RemedySearch) -> Iterable[Adjustments]:
    has_format = search.request.output_schema is not None
    return await _keeping(Quirk.NO_OUTPUT_FORMAT)(search) if has_format else []


async def _schemas_as_words(search: RemedySearch) -> Iterator[Adjustments]:
    """One more tool for each refusal that names another, and then all of them."""
    digests, pace = {}, Pace()
    for tool in search.request.tools:
        await pace.step()
        digests[tool.name] = tool_digest(tool)

    def remedies() -> Iterator[Adjustments]:
        worded = search.current.tools_sent_as_text
        for _ in range(SINGLE_SUSPECTS):
            named = {digests[name] for name in _named_tools(search.request.tools, search.refusal)}
            if named <= worded:
                break
            yield Adjustments(tools_sent_as_text=(worded := worded | named))
        if not worded.issuperset(digests.values()):
            yield Adjustments(tools_sent_as_text=frozenset(digests.values()))

    return remedies()


def _named_tools(tools: Sequence[ToolSpec], refusal: str) -> list[str]:
    """A refusal quotes a tool's name, or gives its place in the list."""
    quoted = re.findall(r"(?:function|tool) \W{1,2}([\w-]+)", refusal)
    places = re.findall(r"(?:function_declarations|tools)\W(\d{1,6})\b(?!\W+function_declarations)", refusal)
    return [tool.name for at, tool in enumerate(tools) if wire_name(tool.name) in quoted or str(at) in places]


async def _no_reasoning(search: RemedySearch) -> list[Adjustments]:
    """All of it goes, because Claude's later blocks are bound to the earlier ones."""
    pace = Pace()
    for replies, message in numbered(originals(search.request)):
        await pace.step()
        if replies >= search.current.replies_without_reasoning and any(
            type(one) is Reasoning for one in message.content
        ):
            return [Adjustments(replies_without_reasoning=search.replies)]
    return []


async def _fewer_images(search: RemedySearch) -> list[Adjustments]:
    """The older half goes at once, so that many steps pass before the start of the history changes again."""
    sizes = await search.images()
    oldest_first, total = list(sizes), sum(sizes.values())
    giant = [[piece] for piece, size in sizes.items() if total > size > total / 2]
    kept = (len(sizes) >> halvings for halvings in range(1, len(sizes).bit_length() + 1))
    return [_without(pieces) for pieces in giant + [oldest_first[: len(sizes) - count] for count in kept]]


async def _no_images(search: RemedySearch) -> list[Adjustments]:
    images = await search.images()
    return [_without(list(images))] if images else []


async def _without_an_image(search: RemedySearch) -> list[Adjustments]:
    """The older images have mostly been taken before, so the newest and largest is suspected first."""
    sizes = await search.images()
    return _one_then_more(sorted(sizes, key=lambda piece: (piece.replies, sizes[piece]), reverse=True))


async def _without_a_text(search: RemedySearch) -> list[Adjustments]:
    """A refusal of the latest prompt itself fails the run, so that its author learns of it."""
    sizes = await search.texts(spare_prompt=True)
    return _one_then_more(sorted(sizes, key=sizes.__getitem__, reverse=True))


#: The words of each kind of refusal, the more particular first. A kind that has no remedy left is passed over.
_KINDS: list[tuple[str, Remedies]] = [
    (r"tool.call.id.*length of 9", _keeping(Quirk.SHORT_IDS)),
    (r"role .?user.? after role .?tool|roles must alternate", _keeping(Quirk.REPLY_AFTER_RESULTS)),
    (
        r"reasoning_content.*(passed back|missing)|missing.*reasoning_content",
        _keeping(Quirk.ALWAYS_REASONING),
    ),
    (r"missing.{0,9}thought.?signature", _keeping(Quirk.SIGNED_CALLS)),
    (r"stream_options", _keeping(Quirk.NO_STREAM_OPTIONS)),
    (r"response_format|text\.format|output_config\.format|json_schema|grammar", _no_output_format),
    (r"schema|function_declarations|tools\W+\d+\W.*parameters", _schemas_as_words),
    (r"signature|encrypted.content|thinking|\breasoning(_content|_details)?\b", _no_reasoning),
    (r"^HTTP 413|many.image|too much media|(at most|up to|maximum( of)?) \d+ image", _fewer_images),
    (r"support (images|image input|vision|multimodal)|image input is not|unknown variant .image", _no_images),
    (ABOUT_IMAGES.pattern, _without_an_image),
    (
        r"content.(filter|policy|exists risk)|flagged|data_inspection",
        _without_a_text,
    ),
]
