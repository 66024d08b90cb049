"""A slot: one token of a `trio.CapacityLimiter`, which belongs to no task and so can be handed from one to another.

Runs at work, tool bodies and model calls are all limited in the same way. Whoever is about to start one takes a
slot first, and whoever does the work releases it.
"""

from __future__ import annotations

import trio


class Slot:
    __slots__ = ("_limiter",)

    def __init__(self, limiter: trio.CapacityLimiter) -> None:
        self._limiter: trio.CapacityLimiter | None = limiter

    @classmethod
    def if_free(cls, limiter: trio.CapacityLimiter) -> Slot | None:
        slot = cls(limiter)
        try:
            limiter.acquire_on_behalf_of_nowait(slot)
        except trio.WouldBlock:
            return None
        return slot

    @classmethod
    async def once_free(cls, limiter: trio.CapacityLimiter) -> Slot:
        """If this is cancelled, no slot is held."""
        if (slot := cls.if_free(limiter)) is None:
            await limiter.acquire_on_behalf_of(slot := cls(limiter))
        return slot

    def release(self) -> None:
        """Releasing it again does nothing."""
        if self._limiter is not None:
            self._limiter.release_on_behalf_of(self)
            self._limiter = None
