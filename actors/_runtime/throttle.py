"""Rate limits, shared by all of a runtime's runs."""

from __future__ import annotations

from collections.abc import Hashable

import trio

from .._define.model import Provider

# A provider that asks for a longer pause than this gets asked again after it.
_LONGEST_PAUSE = 600.0


class Throttle:
    def __init__(self) -> None:
        self._paused_until: dict[Hashable, float] = {}
        self._next_turn: dict[Hashable, float] = {}

    def pause(self, provider: Provider, seconds: float) -> None:
        until = trio.current_time() + min(seconds, _LONGEST_PAUSE)
        _set_later(self._paused_until, provider.account, until)

    def is_paused(self, provider: Provider) -> bool:
        return bool(self._paused_until) and self._paused_until.get(provider.account, 0) > trio.current_time()

    async def admit(self, provider: Provider) -> bool:
        """Wait until the provider may be called. Gives whether there was a wait."""
        waited = False
        while True:
            if self.is_paused(provider):
                await trio.sleep_until(self._paused_until[provider.account])
            elif not provider.rate_limit:
                return waited
            else:
                now = trio.current_time()
                turn = max(now, self._next_turn.get(provider.account, now))
                _set_later(self._next_turn, provider.account, turn + 1 / provider.rate_limit)
                if turn <= now:
                    return waited
                await trio.sleep_until(turn)
                if not self.is_paused(provider):
                    return True
            waited = True


def _set_later(times: dict[Hashable, float], account: Hashable, when: float) -> None:
    if account not in times:
        now = trio.current_time()
        for past in [each for each, time in times.items() if time <= now]:
            del times[past]
    times[account] = max(when, times.get(account, when))
