"""What every actor does with a memory channel, and the way back for the answer to a message."""

from __future__ import annotations

import math
from typing import Generic, TypeVar

import trio

T = TypeVar("T")


class ReplyChannel(Generic[T]):
    """The one answer to a message. It costs a fifth as much to make as a memory channel."""

    __slots__ = ("_sent", "_value")

    def __init__(self) -> None:
        self._sent = trio.Event()

    def send(self, value: T) -> None:
        self._value = value
        self._sent.set()

    async def receive(self) -> T:
        await self._sent.wait()
        return self._value


async def send(address: trio.MemorySendChannel[T], message: T) -> None:
    """Send, and give way to other tasks only if the channel is full. For a sender that waits for a reply next."""
    try:
        address.send_nowait(message)
    except trio.WouldBlock:
        await address.send(message)


def tell(address: trio.MemorySendChannel[T], message: T) -> bool:
    """Send on a channel that has room for the message. False if nobody listens any more."""
    try:
        address.send_nowait(message)
    except trio.BrokenResourceError:
        return False
    return True


def waiting_in(mailbox: trio.MemoryReceiveChannel[T], most: float = math.inf) -> list[T]:
    """The messages that have come already."""
    messages: list[T] = []
    try:
        while len(messages) < most:
            messages.append(mailbox.receive_nowait())
    except trio.WouldBlock:
        pass
    return messages
