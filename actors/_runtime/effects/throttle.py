"""Rate limits, shared by all of a runtime's runs."""

from __future__ import annotations

from collections.abc import Hashable

import attrs
import trio

from ..._define.model import Provider

# A provider that asks for a longer pause than this gets asked again after it.
_LONGEST_PAUSE = 600.0


@attrs.define
class _Account:
    paused_until: float = 0.0
    next_turn: float = 0.0
    # Fair, so calls go out in order. A turn is booked only when it is taken, so a cancelled call wastes none.
    queue: trio.Lock = attrs.field(factory=trio.Lock)


class Throttle:
    def __init__(self) -> None:
        self._accounts: dict[Hashable, _Account] = {}

    def _account(self, provider: Provider) -> _Account:
        if provider.account not in self._accounts:
            now = trio.current_time()
            for key, one in list(self._accounts.items()):
                if max(one.paused_until, one.next_turn) <= now and not one.queue.locked():
                    del self._accounts[key]
            self._accounts[provider.account] = _Account(now, now)
        return self._accounts[provider.account]

    def pause(self, provider: Provider, seconds: float) -> None:
        account = self._account(provider)
        account.paused_until = max(account.paused_until, trio.current_time() + min(seconds, _LONGEST_PAUSE))

    def is_paused(self, provider: Provider) -> bool:
        account = self._accounts.get(provider.account)
        return account is not None and account.paused_until > trio.current_time()

    def holds_back(self, provider: Provider) -> bool:
        """Whether a call has to go through `admit`."""
        return bool(provider.rate_limit or (self._accounts and self.is_paused(provider)))

    async def admit(self, provider: Provider) -> None:
        """Wait until the provider may be called."""
        account = self._account(provider)
        async with account.queue:
            while (turn := max(account.paused_until, account.next_turn)) > trio.current_time():
                await trio.sleep_until(turn)
            if provider.rate_limit:
                account.next_turn = trio.current_time() + 1 / provider.rate_limit
