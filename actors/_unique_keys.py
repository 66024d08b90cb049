"""Refusing JSON that gives a key twice. Parsers differ on which value counts, so a reviewer could see the other."""

from __future__ import annotations

from collections import Counter
from typing import Any


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for the `json` module, which raises `ValueError` for a repeated key."""
    if len(found := dict(pairs)) != len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.80} is given twice")
    return found
