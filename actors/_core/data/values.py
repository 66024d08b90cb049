"""Plain JSON values: making them from Python objects, copying them, and their bytes.

A run's state holds only JSON's own types, so that a run which is folded from its log sees just what the live one
saw. `PlainCopy` is the way in, for values that cannot be trusted to be plain, small or finite. The other functions
take values that have been through it, and so can leave the work to orjson.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import orjson

from .errors import InvalidArguments, LimitExceeded
from .excerpts import located
from .simpler import is_collection, simpler

#: None, a bool, a number, a string, or lists and string-keyed dicts of those.
Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

#: The most bytes of JSON for each that `PlainCopy` counts: the escape of a character may take 12.
MOST_PER_COUNTED_BYTE = 14

# Python refuses to print or parse an integer of more than 4,300 digits.
_INTEGER_BITS = 14_000
# An integer below this is counted as one digit.
_SHORT = 10**12
_SCALARS = frozenset({str, int, float, bool, type(None)})
_JSON_TYPES = _SCALARS | {dict, list, tuple}
# Converting an object takes about as long as copying this many values.
_STEPS_TO_CONVERT = 12
_SETS = (set, frozenset)


class PlainCopy:
    """The making of a copy that holds only JSON's types.

    The value may be of any size, or hold itself, and whoever copies it shares the event loop with every run. So
    the copy is made with a stack of its own, and not by recursion: it can pause, it can say where it is, and it
    stops once it is sure to be over `size`. For that it counts the fewest bytes that each value could take.
    """

    def __init__(self, value: object, depth: int, size: float = math.inf) -> None:
        self._depth, self._size = depth, size
        self._steps = 0.0
        self._root: list[Json] = []
        #: For each collection that is being copied: its members to come, its copy, and whether it is a set.
        self._open: list[tuple[Iterator[tuple[Any, Any]], Any, bool]] = [
            (iter(((None, value),)), self._root, False)
        ]
        # Each value is counted with the comma after it, which the last one lacks.
        self.counted = -1

    @property
    def form(self) -> Json:
        """The copy, as far as it has got."""
        return self._root[0]

    @property
    def is_complete(self) -> bool:
        return not self._open

    def advance(self, steps: float = math.inf) -> None:
        """Copy about this many values, or all that are left."""
        self._steps = steps
        while self._open and self._steps > 0:
            members, target, is_set = self._open[-1]
            if self._fill(target, members):
                self._open.pop()
                if is_set and self.counted <= self._size:
                    _sort(target)

    def _fill(self, target: Any, members: Iterator[tuple[Any, Any]]) -> bool:
        """True if the members have run out. False if one is a collection, to be filled first, or steps have."""
        is_object, size = type(target) is dict, self._size
        for key, item in members:
            if is_object:
                if type(key) is not str or key in target:
                    key = self._key(key, target)
                self.counted += len(key) + 3
            kind, is_filled = type(item), True
            if kind is str:
                self.counted += len(item) + 3
            elif kind is int and -_SHORT < item < _SHORT:
                self.counted += 2
            elif item is None or kind is bool or (kind is float and math.isfinite(item)):
                self.counted += 4
            else:
                item = self._copy_of(key, item)
                is_filled = type(item) is not dict and type(item) is not list
            if self.counted > size:
                key, item, is_filled = *self._overflow(key, item), False
            if is_object:
                target[key] = item
            else:
                target.append(item)
            self._steps -= 1
            if not is_filled or self._steps <= 0:
                return False
        return True

    def _copy_of(self, key: Any, item: Any) -> Json:
        """A scalar, or an empty collection that the next steps will fill."""
        try:
            while type(item) not in _JSON_TYPES and not is_collection(item):
                item, self._steps = self._simpler(item), self._steps - _STEPS_TO_CONVERT
            if type(item) in _SCALARS:
                return self._scalar(item)
        except InvalidArguments as error:
            raise InvalidArguments(located(self._path(key), str(error))) from error.__cause__
        if len(self._open) > self._depth:
            raise LimitExceeded("the value is nested too deeply (Limits.json_depth)")
        self.counted += 2 if len(item) else 3
        copy: Json = (
            {} if type(item) is dict or (type(item) is not list and isinstance(item, Mapping)) else []
        )
        self._open.append((self._members(item, type(copy) is dict), copy, isinstance(item, _SETS)))
        return copy

    def _scalar(self, item: Json) -> Json:
        if type(item) is int and item.bit_length() > _INTEGER_BITS:
            raise InvalidArguments("an integer is too long to be written as JSON")
        if type(item) is float and not math.isfinite(item):
            item = self._not_finite(item)
        self.counted += len(item) + 3 if type(item) is str else len(encode(item).lstrip()) + 1
        return item

    def _key(self, key: object, target: JsonObject) -> str:
        try:
            text = _key_text(key)
            if text in target and self.counted <= self._size:
                raise InvalidArguments("two keys of one object have the same JSON form")
        except InvalidArguments as error:
            raise InvalidArguments(located(self._path(None), str(error))) from None
        return text

    def _path(self, key: Any) -> list[str | int]:
        """The place of the member that is being copied."""
        *outer, inner = (target for _, target, _ in self._open)
        path = [next(reversed(one)) if type(one) is dict else len(one) - 1 for one in outer]
        return [*path, key][1:] if type(key) is str or type(inner) is list else path[1:]

    # A result is copied more leniently, by overriding these.

    def _members(self, item: Any, is_object: bool) -> Iterator[tuple[Any, Any]]:
        if self.counted + 2 * len(item) > self._size:
            raise _TooLarge
        return iter(item.items()) if is_object else enumerate(item)

    def _simpler(self, value: Any) -> object:
        return simpler(value, self._within_model)

    def _within_model(self, value: Any) -> object:
        if not is_collection(value):
            return self._simpler(value)
        return dict(value) if isinstance(value, Mapping) else list(value)

    def _not_finite(self, value: float) -> Json:
        raise InvalidArguments(f"{value} is not a JSON number")

    def _overflow(self, key: Any, item: Json) -> tuple[Any, Json]:
        """A member is past the limit. This gives what to keep of it."""
        raise _TooLarge


class _TooLarge(Exception):
    pass


def _key_text(key: object) -> str:
    if is_collection(key) or isinstance(form := plain(key), list | dict):
        raise InvalidArguments(f"a {type(key).__name__} cannot be the key of a JSON object")
    return form if isinstance(form, str) else json.dumps(form)


def _sort(items: list[Json]) -> None:
    """Python has a set in the order of its hashes, which differs from one process to the next."""
    try:
        items.sort()
    except TypeError:
        items.sort(key=canonical)


def plain(value: object, depth: int = 64) -> Json:
    """A fresh copy of `value` made only of JSON's types.

    Raises `InvalidArguments`, naming the part that has no such form, or `LimitExceeded` if it nests past `depth`.
    """
    if type(value) is str or value is None:
        return value
    copy = PlainCopy(value, depth)
    copy.advance()
    return copy.form


def copied(value: Json) -> Json:
    """A deep copy of a value that is already plain, so that its holder cannot change ours."""
    if type(value) is not dict and type(value) is not list:
        return value
    try:
        return orjson.loads(orjson.dumps(value))
    except TypeError:
        return decode(encode(value))


def encode(value: Json) -> bytes:
    """The JSON bytes of a plain value.

    orjson cannot carry a lone surrogate or an integer past 64 bits. Those go through the standard
    library, and a leading space tells `decode` to do the same.
    """
    try:
        # Copied, because orjson's bytes keep a buffer of 4 KB, however short they are.
        return b"%b" % orjson.dumps(value)
    except TypeError:
        return b" " + json.dumps(value, separators=(",", ":")).encode()


def decode(data: bytes) -> Json:
    """The inverse of `encode`."""
    return json.loads(data) if data.startswith(b" ") else orjson.loads(data)


def canonical(value: Json) -> str:
    """One ASCII spelling for each value. Unlike `==` it tells `1` from `true`."""
    return _CANONICAL.encode(value)


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def same(left: Json, right: Json) -> bool:
    """Whether two plain values are the same JSON. `5` is `5.0`, but `1` is not `true`."""
    if type(left) is not dict and type(left) is not list:
        return left == right and _bools_match(left, right)
    # The walk is many times slower than the rest, and a large value is mostly compared with its own copy.
    return left is right or (left == right and (encode(left) == encode(right) or _bools_match(left, right)))


def _bools_match(left: Json, right: Json) -> bool:
    """Whether two equal values have their bools in the same places."""
    if type(left) is dict and type(right) is dict:
        return all(map(_bools_match, left.values(), map(right.__getitem__, left)))
    if type(left) is list and type(right) is list:
        return all(map(_bools_match, left, right))
    return (type(left) is bool) == (type(right) is bool)


def as_text(value: Json) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def json_size(value: Json, most: int) -> int:
    """The bytes of a plain value's JSON. For a text that is sure to take more than `most`, some number above that."""
    return len(value) if type(value) is str and len(value) > most else len(encode(value))


class BoundedCopy(PlainCopy):
    """A copy that is refused with `LimitExceeded` if its JSON takes more than `size` bytes. Errors name `what`."""

    def __init__(
        self, value: object, what: str, *, size: int, depth: int, limit: str = "argument_bytes"
    ) -> None:
        super().__init__(value, depth, size)
        self._what, self._limit = what, limit

    def advance(self, steps: float = math.inf) -> None:
        try:
            super().advance(steps)
        except (InvalidArguments, LimitExceeded) as error:
            raise type(error)(f"{self._what}: {error}") from error.__cause__
        except _TooLarge:
            raise self._refusal() from None

    def finish(self) -> Json:
        """Copy all that is left, and give the copy."""
        self.advance()
        if self.counted * MOST_PER_COUNTED_BYTE > self._size and len(encode(self.form)) > self._size:
            raise self._refusal()
        return self.form

    def _refusal(self) -> LimitExceeded:
        return LimitExceeded(
            f"{self._what}: the JSON is over the limit of {self._size:,} bytes (Limits.{self._limit})"
        )


def bounded(value: object, what: str, *, size: int, depth: int, limit: str = "argument_bytes") -> Json:
    """A `BoundedCopy` that is made in one go."""
    return BoundedCopy(value, what, size=size, depth=depth, limit=limit).finish()
