"""A conversation in one wire format, encoded once however many requests carry it."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable

from .._core.data.messages import Message
from ._encoding import Items
from ._history import Turns
from ._wire import Wire


class Transcript:
    """A walk that encodes each turn once the next has begun. Until then, further messages may join it."""

    def __init__(self, kind: type[Wire], provider: str, rules: Collection[str]) -> None:
        self._wire = kind(provider, lambda _: None, rules)  # This one only writes, so it emits nothing.
        self._turns = Turns(provider, self._wire.valid_id)
        self._items = Items()

    async def add(self, messages: Iterable[Message]) -> None:
        await self._turns.add(messages, lambda turn: self._items.extend(self._wire.turn(turn)))

    async def write(self, items: Items) -> Wire:
        """Add the whole conversation to `items`, and give the wire that has seen it all. It may go on afterwards."""
        wire = copy.copy(self._wire)
        items.extend_encoded(self._items)
        await self._turns.end(lambda turn: items.extend(wire.turn(turn)))
        return wire
