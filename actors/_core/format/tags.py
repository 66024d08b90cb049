"""Short texts that stand for a value in an index, whatever its length and its characters."""

from __future__ import annotations

import hashlib

from ..data.values import JsonObject, canonical


def hashed(key: str, value: object) -> str:
    return hashlib.sha256(canonical([key, value]).encode()).hexdigest()[:32]


def metadata_tags(metadata: JsonObject | None) -> list[str]:
    return [hashed(key, value) for key, value in metadata.items()] if metadata else []
