"""The calls of one step, kept so that changing one or finding some costs the same however many there are.

A step may hold hundreds of calls, and each brings several events and plans. If any of those looked at every call,
the step would take quadratic time. So the calls lie in pages, of which a change copies one. And for each *mark*,
such as a stage, the step keeps the calls that have it as the bits of an integer, a `CallSet`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ..data.lifecycle import may_become
from .call import Call
from .stages import DONE, READY, UNTAKEN

#: Some of a step's calls. Bit n stands for its nth call, so `&`, `|` and `bit_count` work as for sets.
CallSet: TypeAlias = int

#: The marks besides a call's stage and the faces of its open waits. `UNSENT` is for a result that no provider has.
HAS_WAIT, UNSENT = "has a wait", "unsent"

_PAGE = 32


def _marks(call: Call) -> Sequence[str]:
    if call.waits:
        return call.stage, HAS_WAIT, *{wait.face for wait in call.waits}
    if call.stage is UNTAKEN:
        # Once its caller is there, the plan moves it as it does any call that is ready.
        return UNTAKEN, READY
    return (DONE, UNSENT) if call.stage is DONE and not call.submitted else (call.stage,)


def _deadlines(call: Call) -> list[int]:
    if call.stage is UNTAKEN and call.take_by is not None:
        return [call.take_by]
    return [due for wait in call.waits if (due := wait.due_at) is not None]


def _earliest(page: Sequence[Call]) -> float:
    return min((due for call in page for due in _deadlines(call)), default=math.inf)


class Step(Mapping[str, Call]):
    """The calls by their ids, in the order in which they were made. It never changes."""

    __slots__ = ("_by_mark", "_by_name", "_deadlines", "_pages", "_places")

    def __init__(self, calls: Sequence[Call]) -> None:
        """All of them are ready."""
        self._pages = [calls[start : start + _PAGE] for start in range(0, len(calls), _PAGE)]
        #: For each page, when the first of its calls is due.
        self._deadlines = [math.inf] * len(self._pages)
        self._by_mark: dict[str, CallSet] = {READY: (1 << len(calls)) - 1}
        self._by_name: dict[str, CallSet] = {}
        self._places: dict[str, int] = {}
        for place, call in enumerate(calls):
            self._places[call.call_id] = place
            self._by_name[call.name] = self._by_name.get(call.name, 0) | 1 << place

    def put(self, call: Call) -> Step:
        """The step with a call's new entry, or this step if the table of statuses does not allow that."""
        place = self._places[call.call_id]
        number, index = divmod(place, _PAGE)
        page = list(self._pages[number])
        old, page[index] = page[index], call
        if old.status is not call.status and not may_become(call.call_id, old.status, call.status):
            return self
        step = object.__new__(Step)
        step._places, step._by_name, step._deadlines = self._places, self._by_name, self._deadlines
        step._pages, step._by_mark = self._pages.copy(), self._by_mark.copy()
        step._pages[number] = page
        for mark in (*_marks(old), *_marks(call)):
            step._by_mark[mark] = step._by_mark.get(mark, 0) ^ 1 << place
        if _deadlines(old) or _deadlines(call):
            step._deadlines = self._deadlines.copy()
            step._deadlines[number] = _earliest(page)
        return step

    def having(self, mark: str) -> CallSet:
        """The calls at a stage, with an open wait of a face, or with one of the other marks."""
        return self._by_mark.get(mark, 0)

    def named(self, tools: Collection[str]) -> CallSet:
        return sum(self._by_name.get(name, 0) for name in tools)

    def only(self, call_id: str) -> CallSet:
        return 1 << self._places[call_id]

    def each(self, some: CallSet) -> Iterator[Call]:
        """Those calls, in order. One that is not reached costs nothing."""
        while some:
            lowest = some & -some
            number, index = divmod(lowest.bit_length() - 1, _PAGE)
            yield self._pages[number][index]
            some ^= lowest

    @property
    def deadline(self) -> int | None:
        """When the first of its calls is due."""
        earliest = min(self._deadlines, default=math.inf)
        return None if earliest == math.inf else int(earliest)

    def in_order(self) -> list[Call]:
        return list(itertools.chain.from_iterable(self._pages))

    def __getitem__(self, call_id: str) -> Call:
        place = self._places[call_id]
        return self._pages[place // _PAGE][place % _PAGE]

    def get(self, call_id: str, default: Any = None) -> Any:
        place = self._places.get(call_id)
        return default if place is None else self._pages[place // _PAGE][place % _PAGE]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return repr(dict(self))


NO_CALLS = Step(())
