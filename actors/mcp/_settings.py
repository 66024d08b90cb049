"""What was asked of a server: where it is, and how its tools pass the gate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs

from .._define.tool import AnyTool, Predicate
from ._address import Program, Site

Rule: TypeAlias = bool | Predicate
Offer: TypeAlias = Callable[[Sequence[AnyTool] | None], None]


@attrs.frozen(kw_only=True, repr=False, slots=False)
class Settings:
    """The options of `stdio` and `http`, once checked. They are all that a connection knows of its server."""

    address: Program | Site
    name: str
    include: frozenset[str] | None
    exclude: frozenset[str] | None
    approval: Rule | None
    approval_by_tool: frozenset[tuple[str, Rule]]
    prefix: str
    trust_hints: bool
    timeout: float | None
