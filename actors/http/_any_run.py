"""Asking `authorize` about many runs at once, or about one that is gone.

`authorize` judges one run at a time, but a count or a figure is about all of them, and an erased run has no summary
left to show it. So it is shown a stand-in that has only the fields that are known, which may be none. An answer that
it gives without reading any other field cannot depend on those, and so holds for every run that has the known ones.
"""

from __future__ import annotations

from typing import Any

import attrs

import actors


class AnyRun(actors.RunSummary):
    """Reading a field that it was not given raises `LookupError`, and adds the field to `missed`."""

    missed: list[str]

    def __init__(self, **known: Any) -> None:
        for name, value in {**known, "missed": []}.items():
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in attrs.fields_dict(actors.RunSummary):
            raise AttributeError(name)
        self.missed.append(name)
        raise LookupError(f"this stands for any run, so it has no {name}")
