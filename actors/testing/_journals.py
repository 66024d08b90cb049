"""The user's way of making journals."""

from __future__ import annotations

import inspect
import os
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from .._define.journal import Journal
from ..journals import locate

_Place: TypeAlias = Journal | str | os.PathLike[str]
JournalFactory: TypeAlias = Callable[[], _Place | Awaitable[_Place]]


async def fresh_journal(factory: JournalFactory) -> Journal:
    if not callable(factory):
        raise TypeError(f"expected a function that makes a new journal each time, not {factory!r:.80}")
    place = factory()
    return locate(await place if inspect.isawaitable(place) else place)
