"""Objects of which each event loop has its own, such as a pool of connections or a lock."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")


def this_loop(make: Callable[[], T]) -> T:
    """What `make` gave when it was first called on the running event loop."""
    variable = _variable(make)
    if variable.get(None) is None:
        variable.set(make())
    return cast("T", variable.get())


@functools.cache
def _variable(make: Callable[[], object]) -> Any:
    from anyio.lowlevel import RunVar

    return RunVar[object](f"actors.models.{make.__name__}")
