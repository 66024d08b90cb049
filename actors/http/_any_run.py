"""Asking `authorize` about many runs at once, or about one that is gone.

`authorize` judges one run at a time, but a count or a figure is about all of them, and an erased run has no summary
left to show it. So it is shown a stand-in that has only the fields that are known, which may be none. An answer that
it gives without reading any other field cannot depend on those, and so holds for every run that has the known ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

import attrs

import actors


class AnyRun(actors.RunSummary):
    """Reading a field that it was not given raises `LookupError`, and adds the field to `missed`.

    In place of the whole `metadata`, it may be given the filter that its runs match as `having`.
    """

    missed: list[str]

    def __init__(self, *, having: Mapping[str, Any] | None = None, **known: Any) -> None:
        missed: list[str] = []
        in_part = {"metadata": _SomeMetadata(having, missed)} if having else {}
        for name, value in {**in_part, **known, "missed": missed}.items():
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in attrs.fields_dict(actors.RunSummary):
            raise AttributeError(name)
        _miss(self.missed, name)


class _SomeMetadata:
    """It answers `[key]` and `get(key)` for the keys that are known, and whatever else is asked of it is a miss."""

    def __init__(self, known: Mapping[str, Any], missed: list[str]) -> None:
        self._known, self._missed = known, missed

    def get(self, key: str, default: object = None) -> Any:
        return self._known[key] if key in self._known else self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        _miss(self._missed, "other metadata")

    __getitem__ = get
    __getattr__ = __iter__ = __len__ = __contains__ = __eq__ = __repr__ = _refuse
    # `isinstance` reads this, and would otherwise say in silence that the metadata is no dict.
    __class__ = property(_refuse)


def _miss(missed: list[str], name: str) -> NoReturn:
    missed.append(name)
    raise LookupError(f"this stands for any run, so it has no {name}")
