"""The JSON that tools keep in a run, and how their updates merge."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ..data.append_only import EMPTY, AppendOnlyList, AppendOnlyMap, Joined
from ..data.events import Update
from ..data.values import Json, copied

CALL_STATES = "__runtime.tool_call_states"


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def updated(old: Any, update: Update) -> Any:
    """One entry after one update. It cannot fail: a sibling may have set the key to another type."""
    operation, _, value = update
    if operation == "add" and is_number(old) and is_number(value):
        try:
            total = old + value
            return total if math.isfinite(total) else old
        except OverflowError:
            return old
    if operation == "append":
        items = (
            old if isinstance(old, AppendOnlyList) else AppendOnlyList(list(old) if type(old) is list else [])
        )
        return items.plus(value)
    return value


def previewed(old: Any, update: Update) -> Any:
    """`updated`, for one tool's own view. Extending the run's list in place would make the fold copy it."""
    if update[0] != "append":
        return updated(old, update)
    if not isinstance(old, Joined):
        old = Joined(old if is_list(old) else (), EMPTY)
    return Joined(old.first, updated(old.second, update))


def merged(entries: AppendOnlyMap[Any], updates: Iterable[Update]) -> AppendOnlyMap[Any]:
    for update in updates:
        entries = entries.plus(update[1], updated(entries.get(update[1]), update))
    return entries


def readable(entry: Any) -> Json:
    """An entry as plain JSON that its reader may change freely."""
    return copied(list(entry) if isinstance(entry, AppendOnlyList | Joined) else entry)


def is_list(entry: object) -> bool:
    return isinstance(entry, AppendOnlyList | Joined | list)
