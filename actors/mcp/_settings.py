"""What was asked of a server: where it is, and how its tools pass the gate."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

import attrs

from .._core.data.events import Effect
from .._define.tool import AnyTool, Approval
from ._address import Program, Site

Offer: TypeAlias = Callable[[Sequence[AnyTool] | None], None]


@runtime_checkable
class RuntimeOffer(Protocol):
    """What the runtime's own `offer` can do besides. A toolset that wraps ours may pass a plain function."""

    #: Awaited before a step reads the tools.
    refresh: Callable[[], Awaitable[None]] | None

    async def reconnect(self) -> Sequence[AnyTool]:
        """The tools of the connection that replaces this lost one. Raises `ToolError` if there is none."""


@attrs.frozen(kw_only=True, repr=False, slots=False)
class Settings:
    """The options of `stdio` and `http`, once checked. They are all that a connection knows of its server."""

    address: Program | Site
    name: str
    include: frozenset[str] | None
    exclude: frozenset[str] | None
    background: frozenset[str]
    approval: Approval | None
    approval_by_tool: frozenset[tuple[str, Approval]]
    effects: frozenset[tuple[str, Effect]]
    prefix: str
    trust_hints: bool
    timeout: float | None
