"""Keeping the rows of one reply within a number of bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def portion(rows: Iterable[T], size: int | None, data: Callable[[T], bytes]) -> list[T]:
    """The rows through the one that brings their data to `size` bytes."""
    if size is None:
        return list(rows)
    kept = []
    for row in rows:
        kept.append(row)
        if (size := size - len(data(row))) <= 0:
            break
    return kept
