"""Immutable views of shared append-only storage, so that folding one more event costs O(1).

Each view knows how much of the storage is its own. Extending the newest view appends in place; extending
an older one, as the loser of a race does, copies first.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

T = TypeVar("T")


class _View(Sequence[T]):
    __slots__ = ()

    def _at(self, index: int) -> T:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self._at(each) for each in range(len(self))[index]]
        return self._at(range(len(self))[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _View | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class AppendOnlyList(_View[T]):
    """A sequence that `plus` extends without changing."""

    __slots__ = ("_items", "_length")

    def __init__(self, items: list[T]) -> None:
        self._items = items
        self._length = len(items)

    def plus(self, item: T) -> AppendOnlyList[T]:
        items = self._items
        # An empty view is shared by every run, so it never grows in place.
        if len(items) != self._length or not items:
            items = items[: self._length]
        items.append(item)
        return AppendOnlyList(items)

    def plus_all(self, more: Iterable[T]) -> AppendOnlyList[T]:
        items = self._items if len(self._items) == self._length > 0 else self._items[: self._length]
        items += more
        return AppendOnlyList(items)

    def _at(self, index: int) -> T:
        return self._items[index]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return itertools.islice(self._items, self._length)


class Joined(_View[T]):
    """One sequence after another, with neither copied."""

    __slots__ = ("first", "second")

    def __init__(self, first: Sequence[T], second: Sequence[T]) -> None:
        self.first = first
        self.second = second

    def _at(self, index: int) -> T:
        split = len(self.first)
        return self.first[index] if index < split else self.second[index - split]

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __iter__(self) -> Iterator[T]:
        return itertools.chain(self.first, self.second)


class Mapped(_View[T]):
    """A sequence with a function applied to each item as it is read."""

    __slots__ = ("_function", "_items")

    def __init__(self, items: Sequence[T], function: Callable[[T], T]) -> None:
        self._items = items
        self._function = function

    def _at(self, index: int) -> T:
        return self._function(self._items[index])

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[T]:
        return map(self._function, self._items)


class Copies(_View[T]):
    """A sequence whose reader gets copies of the items. Each is made when it is first read, and then kept."""

    __slots__ = ("_copies", "_copy", "_items")

    def __init__(self, items: Sequence[T], copy: Callable[[T], T]) -> None:
        self._items = items
        self._copy = copy
        self._copies: dict[int, T] = {}

    def _at(self, index: int) -> T:
        if index not in self._copies:
            self._copies[index] = self._copy(self._items[index])
        return self._copies[index]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[T]:
        if len(self._copies) < len(self._items):
            known = self._copies
            self._copies = {
                n: known[n] if n in known else self._copy(one) for n, one in enumerate(self._items)
            }
        return map(self._copies.__getitem__, range(len(self._items)))


class AppendOnlyMap(Mapping[str, T]):
    """A mapping that `plus` extends, or overrides a key of, without changing."""

    __slots__ = ("_entries", "_latest", "_length")

    def __init__(self, entries: list[tuple[str, T, int]], latest: dict[str, int]) -> None:
        # An entry ends with the position of its key's previous entry, or -1.
        self._entries = entries
        self._latest = latest
        self._length = len(entries)

    def plus(self, key: str, value: T) -> AppendOnlyMap[T]:
        entries, latest = self._entries, self._latest
        if len(entries) != self._length or not entries:
            entries = entries[: self._length]
            latest = {entry[0]: position for position, entry in enumerate(entries)} if entries else {}
        entries.append((key, value, latest.get(key, -1)))
        latest[key] = self._length
        return AppendOnlyMap(entries, latest)

    def put_since(self, earlier: AppendOnlyMap[T]) -> list[str]:
        """The keys that were added or overridden on the way from an earlier view to this one."""
        return list(dict.fromkeys([entry[0] for entry in self._entries[earlier._length : self._length]]))

    def __getitem__(self, key: str) -> T:
        position = self._latest[key]
        while position >= self._length:
            position = self._entries[position][2]
        if position < 0:
            raise KeyError(key)
        return self._entries[position][1]

    def get(self, key: str, default: Any = None) -> Any:
        # `Mapping.get` raises and catches for every missing key.
        return default if key not in self._latest else super().get(key, default)

    def __iter__(self) -> Iterator[str]:
        return (key for key, _, previous in self._entries[: self._length] if previous < 0)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return self._length > 0

    def __repr__(self) -> str:
        return repr(dict(self))


EMPTY: AppendOnlyList[Any] = AppendOnlyList([])
EMPTY_MAP: AppendOnlyMap[Any] = AppendOnlyMap([], {})
