"""Walks over a run's messages, which go on at each step from where the step before left off.

The whole history is sent with every request, but nearly all of it was in the last one too. So what a walk has
worked out is kept in the run's memo, beside the messages that it has seen. If the next request begins with those
very objects, only the rest are walked. After anything else, such as a compaction, the walk starts over. A memo
holds one walk of each kind, and is dropped when its run ends or sleeps.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from .._core.data.messages import Message, Reasoning
from .._define.model import MessageCopies
from .._pacing import Pace


class Walk(Protocol):
    async def add(self, messages: Iterable[Message]) -> None:
        """Take in the next messages."""


W = TypeVar("W", bound=Walk)


async def walked(messages: Sequence[Message], fresh: W, variant: object = None) -> W:
    """A walk that has taken in `messages`: `fresh`, or else an earlier one of the same class and `variant`."""
    if not (isinstance(messages, MessageCopies) and messages.are_unread):
        await fresh.add(messages)
        return fresh
    walk, originals = fresh, list(messages.originals)
    # The walk is out of the memo while it works, so one that is cancelled halfway is not used again.
    kept, kept_variant, seen = messages.memo.pop(type(fresh), (fresh, variant, []))
    if kept_variant == variant and len(seen) <= len(originals) and all(map(operator.is_, seen, originals)):
        walk, new = kept, originals[len(seen) :]
    else:
        new = originals
    await walk.add(new)
    messages.memo[type(fresh)] = walk, variant, originals
    return walk


class Survey:
    """What must be known of the messages before the first of them can be encoded."""

    def __init__(self) -> None:
        self.system_texts: list[str] = []
        #: How many of the messages are the assistant's.
        self.replies = 0
        #: Each piece of reasoning in those, with the number of replies before its own.
        self.reasoning: list[tuple[int, Reasoning]] = []

    async def add(self, messages: Iterable[Message]) -> None:
        pace = Pace()
        for message in messages:
            await pace.step()
            if message.role == "system":
                self.system_texts.append(message.text)
            elif message.role == "assistant":
                for part in message.content:
                    if type(part) is Reasoning:
                        self.reasoning.append((self.replies, part))
                self.replies += 1
