"""What a tool returned, as the content and the images of its result.

A result differs from other values in that it is never refused for its size or for one empty cell: the tool has run,
and the model needs to hear of it. So NaN becomes null, and what is over the limit is cut, with a note.
"""

from __future__ import annotations

import contextlib
import decimal
from collections.abc import Iterator
from itertools import accumulate, chain, compress, islice
from typing import Any

from .limits import Limits
from .messages import Image, Text
from .simpler import is_array
from .values import MOST_PER_COUNTED_BYTE, Json, PlainCopy, decode, encode, json_size

# Past the limit, the copy still looks for images among this many members of each collection, and this many in all.
_MEMBERS_PAST_LIMIT = 100
_VALUES_PAST_LIMIT = 20_000
_MEMBERS_AT_ONCE = 50_000
# The bytes of `{"error":}`, which goes around the text of an error.
_ERROR_BYTES = 10
_PARTS = frozenset({Image, Text})


class ResultCopy(PlainCopy):
    """Call `advance` until the copy `is_complete`, and then `finish`. An image leaves a note in its place."""

    def __init__(self, value: object, limits: Limits) -> None:
        super().__init__(value, limits.json_depth, limits.result_bytes)
        self._value: Any = value
        self._limits = limits
        self._images: list[Image] = []
        self._values_left = _VALUES_PAST_LIMIT
        self._most_members: int | None = None

    def finish(self) -> tuple[Json, tuple[Image, ...]]:
        """The content and the images. If the copy is not complete, the content is cut where it stands."""
        content, limits, images = self._content(), self._limits, tuple(self._images)
        size = limits.result_bytes
        if images and _are_over(images, limits.message_bytes):
            note = f"[Images were left out here: they are over the limit of {limits.message_bytes:,} bytes.]"
            content, images = f"{note}\n{content}" if type(content) is str else [note, content], ()
        elif self.is_complete and self.counted * MOST_PER_COUNTED_BYTE <= size:
            return content, images
        if self.counted > size or json_size(content, size) > size:
            return _cut_to_bytes(content, size, _over(limits)), images
        if not self.is_complete:
            return _cut_to_bytes(content, size, "its run was stopped before all of it was read"), images
        return content, images

    def _content(self) -> Json:
        """A list of text and images is the text, with the images. Those need no note of their places."""
        value, form = self._value, self.form
        if isinstance(value, Image):
            return ""
        if type(value) not in (list, tuple) or _PARTS.isdisjoint(map(type, value[: len(form)])):
            return form
        rest = list(compress(form, [type(item) is not Image for item in value[: len(form)]]))
        return "\n".join(rest) if set(map(type, rest)) <= {str} else rest

    def _simpler(self, value: Any) -> object:
        if isinstance(value, Text):
            return value.text
        if isinstance(value, Image):
            self._images.append(Image(str(value.url)))
            return f"[image {len(self._images)}]"
        if isinstance(value, decimal.Decimal) and not value.is_finite():
            return None
        return super()._simpler(value)

    def _not_finite(self, value: float) -> Json:
        return None

    def _members(self, item: Any, is_object: bool) -> Iterator[tuple[Any, Any]]:
        if len(item) <= _MEMBERS_PAST_LIMIT and type(item) in (dict, list):
            return iter(item.copy().items()) if is_object else enumerate(item)
        members = islice(item.items() if is_object else enumerate(item), self._most_members)
        if type(item) is list or is_array(item):
            return members
        # Other tasks run between two pieces of the copy, and a dict, set or deque must not grow while it is read.
        return chain(tuple(islice(members, _MEMBERS_AT_ONCE)), members)

    def _overflow(self, key: Any, item: Json) -> tuple[Any, Json]:
        is_first, self._values_left = self._values_left == _VALUES_PAST_LIMIT, self._values_left - 1
        if is_first or not self._values_left:
            most = self._most_members = _MEMBERS_PAST_LIMIT if is_first else 0
            self._open[:] = [(islice(members, most), copy, is_set) for members, copy, is_set in self._open]
        if not is_first:
            # Nothing of this member will be seen, but its key must replace none that came before.
            return f"\0{self._values_left}", "" if type(item) is str else item
        kept = self._limits.result_bytes
        return key[:kept] if type(key) is str else key, item[:kept] if type(item) is str else item


def _are_over(images: tuple[Image, ...], most: int) -> bool:
    sizes = (json_size(image.url, most) + len('{"url":},') for image in images)
    return any(total > most for total in accumulate(sizes))


def _over(limits: Limits) -> str:
    return f"it is over the limit of {limits.result_bytes:,} bytes"


def _cut_to_bytes(form: Json, size: int, why: str) -> str:
    """The start of a value as text, and a note. Together they take at most `size` bytes of JSON."""
    note = f"\n[The result was cut here: {why}.]"
    text = form if type(form) is str else encode(form).decode().lstrip()
    data = encode(text[:size])[:-1]
    # The last character may have lost some of its bytes, or some of its escape.
    for end in range(min(len(data), size + 1 - len(encode(note))), 2, -1):
        with contextlib.suppress(ValueError):
            return str(decode(data[:end] + b'"')) + note
    return note[: max(size - 4, 0)]


def text_result(text: str, limits: Limits, *, is_error: bool = False) -> str:
    """A text that is to be a result, or the message of an error result."""
    size = limits.result_bytes - _ERROR_BYTES * is_error
    if len(text) * MOST_PER_COUNTED_BYTE + 3 <= size or json_size(text, size) <= size:
        return text
    return _cut_to_bytes(text, size, _over(limits))


def whole_result(value: object, limits: Limits) -> tuple[Json, tuple[Image, ...]]:
    """A result's content and images, made in one go."""
    copy = ResultCopy(value, limits)
    copy.advance()
    return copy.finish()
