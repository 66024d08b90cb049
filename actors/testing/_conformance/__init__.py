"""What every `abc.Journal` must do, as checks that its author can run."""

from __future__ import annotations

import inspect

import trio

from ..._define.journal import Journal
from .._journals import JournalFactory, fresh_journal
from . import appends, audit, indexes, leases, news, portions, queue
from .bench import Bench

# Every public coroutine function of these modules is a check.
_CHECKS = {
    name: check
    for module in (appends, audit, indexes, leases, news, portions, queue)
    for name, check in vars(module).items()
    if inspect.iscoroutinefunction(check) and not name.startswith("_")
}

#: The names of `check_journal`'s checks, for `only=`.
JOURNAL_CHECKS: tuple[str, ...] = tuple(_CHECKS)


async def check_journal(factory: JournalFactory, *, only: str | None = None, timeout: float = 60) -> None:
    """Raise `AssertionError` at the first rule of `abc.Journal` that the factory's journals break.

    Some checks sleep until a lease runs out. Use the real clock, unless the journal follows Trio's.

    Args:
        factory: A plain or async function that gives a new, empty journal, its path or its URL.
        only: One of `JOURNAL_CHECKS`, to run alone.
        timeout: How long one check may take.
    """
    if only is not None and only not in _CHECKS:
        raise ValueError(f"only= is one of actors.testing.JOURNAL_CHECKS, not {only!r}")
    for name in JOURNAL_CHECKS if only is None else [only]:
        if (failure := await _failure(name, await fresh_journal(factory), timeout)) is not None:
            said = str(failure) if isinstance(failure, AssertionError) else repr(failure)
            raise AssertionError(f"the journal fails {name}: {said}") from failure


async def _failure(name: str, journal: Journal, timeout: float) -> Exception | None:
    failure: Exception | None = TimeoutError(f"it did not finish in {timeout:g} s")
    async with trio.open_nursery() as nursery:
        try:
            with trio.move_on_after(timeout):
                await _CHECKS[name](await Bench(journal, nursery).open())
                failure = None
        except Exception as error:
            failure = error
        nursery.cancel_scope.cancel()
    return failure
