"""Decoding a large JSON document a slice at a time.

`json.loads` takes up to a second over 8 MB of small values. A thread is no cure, since the decoder keeps the
interpreter's lock. So this module walks the outer arrays and objects itself, and hands runs of their items to
the standard decoder. The streaming parsers on PyPI would lose integers past 64 bits and lone surrogates.
"""

from __future__ import annotations

import json
import re
from typing import Any, NoReturn

import actors

from .._pacing import Pace
from .._unique_keys import unique_keys

#: The most characters that are decoded in one go, unless they are all one string.
SLICE = 32 * 1024
# A dict grows and is freed in one go.
_MOST_KEYS = 250_000

_SPACE = re.compile(r"[ \t\n\r]*")
_SPACES = frozenset(" \t\n\r")
_CLOSING = {"[": "]", "{": "}"}


def _items_pattern(depth: int) -> re.Pattern[str]:
    """Matches whole items, each with the comma after it, that nest no deeper than `depth`.

    It knows only strings and brackets. Whether the items are JSON is for the decoder to say.
    """
    whole = string = r'"(?>(?:[^"\\]++|\\.)*)"'
    for _ in range(depth):
        whole = string + r'|[\[{](?>(?:[^"\[\]{}]++|' + whole + r")*)[\]}]"
    return re.compile(r'(?>(?:(?>(?:[^"\[\]{},]++|' + whole + r")+),)*)")


_ITEMS = _items_pattern(12)


async def count_values(data: bytearray) -> int:
    """About how many values a document holds, at a small part of the cost of making them."""
    pace, count, in_string, escape = Pace(), 0, False, bytearray()
    for start in range(0, len(data), SLICE):
        # Without the escaped backslashes and quotes, each quote that is left opens or closes a string.
        piece = (escape + data[start : start + SLICE]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = piece[-1:] if piece.endswith(b"\\") else bytearray()
        parts = bytes(piece).split(b'"')
        outside = b"0".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
        # Each value follows a comma, or is the first in its array or object.
        count += sum(map(outside.count, (b",", b"[", b"{"))) - sum(map(outside.count, (b"[]", b"{}")))
        await pace.step()
    return count


async def decode(text: str, only_last_of: str | None = None) -> Any:
    """As `json.loads`, but NaN and a key that is given twice are a `ValueError` too.

    If the document has a long array under the key `only_last_of`, items before its last may be left out.
    """
    if len(text) <= SLICE:
        return _DECODER.decode(text)
    reader = _Reader(text)
    value = await reader.value(only_last_of)
    if await reader.peek():
        reader.fail("Extra data")
    return value


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._pace = Pace()

    def fail(self, message: str, offset: int = 0) -> NoReturn:
        raise json.JSONDecodeError(message, self._text, self._at + offset) from None

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at, self._at + SLICE)
        return found[0] if found else ""

    async def peek(self) -> str:
        """Pass over white space, and give the next character. At the end that is the empty string."""
        while (mark := self._text[self._at : self._at + 1]) in _SPACES:
            self._at += len(self._match(_SPACE))
            await self._pace.step()
        return mark

    async def _take(self, mark: str) -> None:
        if await self.peek() != mark:
            self.fail(f"Expecting {mark!r} delimiter")
        self._at += 1

    async def value(self, only_last_of: str | None = None, keeps_all: bool = True) -> Any:
        if (opening := await self.peek()) not in _CLOSING:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
            return value
        self._at += 1
        items: Any = [] if opening == "[" else {}
        has_more = await self.peek() != _CLOSING[opening]
        while has_more:
            await self._pace.step()
            await self.peek()
            if not (more := self._run(opening)):
                more = [await self.value()] if opening == "[" else await self._member(only_last_of)
                if has_more := await self.peek() != _CLOSING[opening]:
                    await self._take(",")
            items = _joined(items, more) if keeps_all or opening == "{" else more
        self._at += 1
        await self._pace.step()
        return items

    async def _member(self, only_last_of: str | None) -> dict[str, Any]:
        if await self.peek() != '"':
            self.fail("Expecting property name enclosed in double quotes")
        key = await self.value()
        await self._take(":")
        return {key: await self.value(keeps_all=key != only_last_of)}

    def _run(self, opening: str) -> Any:
        """Take the whole items that the next slice holds, through the comma after them. None if there are none."""
        if not (run := self._match(_ITEMS)):
            return None
        try:
            items = _DECODER.decode(opening + run[:-1] + _CLOSING[opening])
        except json.JSONDecodeError as error:
            self.fail(error.msg, error.pos - 1)
        self._at += len(run)
        return items


def _joined(items: Any, more: Any) -> Any:
    if isinstance(items, list):
        items += more
    elif len(items) + len(more) > _MOST_KEYS:
        raise actors.LimitExceeded(f"an object in the body is over the limit of {_MOST_KEYS:,} keys")
    elif repeated := items.keys() & more.keys():
        raise ValueError(f"the key {min(repeated)!r:.80} is given twice")
    else:
        items |= more
    return items


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


_DECODER = json.JSONDecoder(parse_constant=_not_json, object_pairs_hook=unique_keys)
