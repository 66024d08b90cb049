"""A request's JSON, written a piece at a time.

An SDK encodes a body in one go, on the event loop, which for a long history holds up every other run.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .._core.data.values import Json, JsonObject, decode, encode
from .._pacing import in_thread

T = TypeVar("T")
R = TypeVar("R")

_MUCH = 2**20
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")


class Items:
    """A long list that is encoded as it grows. An item is a JSON value, or the bytes of one."""

    def __init__(self, items: Iterable[Json] = ()) -> None:
        self._encoded: list[bytes] = []
        self.extend(items)

    def extend(self, items: Iterable[Json]) -> None:
        self._encoded += map(_encoded, items)

    def extend_encoded(self, other: Items) -> None:
        self._encoded += other._encoded

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, index: int) -> Json:
        return decode(self._encoded[index])

    async def inside(self, fields: JsonObject, name: str) -> bytes:
        """The JSON of an object that has `fields`, and this list as the field `name`."""
        pieces = [b","] * (2 * len(self._encoded) - 1)
        pieces[::2] = self._encoded
        opening = _encoded({**fields, name: []}).removesuffix(b"]}")
        return await sized(sum(map(len, self._encoded)), b"".join, [opening, *pieces, b"]}"])


async def sized(size: int, work: Callable[[T], R], argument: T) -> R:
    """Do work on `size` bytes that cannot be cut into slices: in a thread, if that is much."""
    return work(argument) if size < _MUCH else await in_thread(lambda: work(argument))


def body_argument(data: bytes, client: Any) -> dict[str, Any]:
    """`data` as the argument that `client.post` takes it in."""
    # The clients for Azure, Bedrock and Vertex read the model's name out of the body, so it cannot be bytes.
    is_plain = type(client).__name__ in ("AsyncOpenAI", "AsyncAnthropic")
    return {"content": data} if is_plain else {"body": json.loads(data)}


def _encoded(value: Json) -> bytes:
    if isinstance(value, bytes):
        return value
    data = encode(value)
    return data if _is_sendable(data) else encode(_cleaned(value))


def sendable(value: Json) -> Json:
    """`value` with U+FFFD for each NUL, which some servers refuse, and each surrogate, which UTF-8 does."""
    return value if _is_sendable(encode(value)) else _cleaned(value)


def _is_sendable(data: bytes) -> bool:
    # `encode` puts a space before any value with a surrogate.
    return not data.startswith(b" ") and b"\\u0000" not in data


def _cleaned(value: Json) -> Json:
    if isinstance(value, str):
        return _UNSENDABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        clean = {_cleaned(key): _cleaned(item) for key, item in value.items()}
        if value.get("type") == "thinking" and isinstance(signed := value.get("thinking"), str):
            clean["thinking"] = "\0".join(_cleaned(signed.split("\0")))  # A change would break the signature.
        return clean
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return value
