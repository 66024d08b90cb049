"""A server as a toolset, and the functions that define one. The SDK is not imported until it is served."""

from __future__ import annotations

import functools
import importlib
import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias, get_args

import anyio
import trio

from .._core.data.errors import ToolError
from .._core.data.events import Effect
from .._core.data.limits import check_number
from .._define.tool import Approval, Toolset, check_approval
from ._address import Program, Site
from ._settings import Offer, Settings

ApprovalOption: TypeAlias = Approval | Mapping[str, Approval] | None
Path: TypeAlias = str | os.PathLike[str]

TIMEOUT = 300.0


class Server(Settings, Toolset):
    def __repr__(self) -> str:
        return f"<MCP server {self.name}>"

    async def serve(self, offer: Offer) -> None:
        try:
            await trio.to_thread.run_sync(_load_sdk, abandon_on_cancel=True)
        except ImportError:
            raise ToolError("the mcp package is missing or too old: pip install 'trio-actors[mcp]'") from None
        from ._toolset import serve

        await serve(self, offer)


@functools.cache
def _load_sdk() -> None:
    """Import the SDK. That takes over a second, for which every run would stand still if it were on the loop."""
    importlib.import_module(f"{__package__}._toolset")
    # AnyIO, on which the SDK runs, imports its backend for Trio only when that is first used.
    anyio.run(trio.lowlevel.checkpoint, backend="trio")


def define(
    address: Program | Site,
    include: Iterable[str] | None,
    approval: ApprovalOption,
    prefix: str,
    trust_hints: bool,
    timeout: float | None,
    name: str | None,
    background: Iterable[str] | None,
    effects: Mapping[str, Effect] | None,
    exclude: Iterable[str] | None = None,
) -> Server:
    """Check the options that every kind of server takes."""
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z0-9_-]{0,32}", prefix):
        raise ValueError(f"prefix is up to 32 letters, digits, _ or -, not {prefix!r:.80}")
    if not isinstance(trust_hints, bool):
        raise TypeError(f"trust_hints is true or false, not {trust_hints!r:.80}")
    if timeout is not None:
        check_number("timeout", timeout)
    if name is not None and not (isinstance(name, str) and name and name.isprintable()):
        raise ValueError(f"a server's name is one line of text, not {name!r:.80}")
    by_tool, rule = (approval, None) if isinstance(approval, Mapping) else ({}, approval)
    for each in by_tool.values() if rule is None else [rule]:
        check_approval(each, "approval")
    return Server(
        address=address,
        name=name or address.label,
        include=_names(include, "include"),
        exclude=_names(exclude, "exclude"),
        background=_names(background, "background") or frozenset(),
        approval=rule,
        approval_by_tool=frozenset(by_tool.items()),
        effects=_effects(effects),
        prefix=prefix if prefix[-1:] in "_-" else f"{prefix}_",
        trust_hints=trust_hints,
        timeout=timeout,
    )


def _effects(effects: Mapping[str, Effect] | None) -> frozenset[tuple[str, Effect]]:
    given = {} if effects is None else effects
    if not isinstance(given, Mapping):
        raise TypeError(f"effects maps the names of tools to their effects, and is not {effects!r:.80}")
    for tool, effect in given.items():
        if effect not in get_args(Effect):
            raise ValueError(
                f"in effects, {tool!r:.80} is 'read', 'idempotent' or 'write', not {effect!r:.80}"
            )
    return frozenset(given.items())


def _names(names: Iterable[str] | None, what: str) -> frozenset[str] | None:
    if names is None:
        return None
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if isinstance(names, Mapping) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{what} is a list of tool names, not {names!r:.80}")
    return frozenset(listed)


def stdio(
    command: Path,
    *args: Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    include: Iterable[str] | None = None,
    approval: ApprovalOption = None,
    background: Iterable[str] | None = None,
    effects: Mapping[str, Effect] | None = None,
    prefix: str = "",
    trust_hints: bool = False,
    timeout: float | None = TIMEOUT,
    name: str | None = None,
) -> Toolset:
    """The tools of a server that the runtime starts when a run needs it, and stops when it is left.

    Args:
        command: The program. No shell reads it or `args`.
        env: Added to the few variables that a server inherits, such as `PATH` and `HOME`.
        cwd: The folder to start it in.
        include: The tools to offer, by the server's names for them. All, by default.
        approval: What `actors.tool` takes as `approval=`; or a mapping to such values from the server's names
            for its tools. A tool that it does not cover asks, unless it is known only to read.
        background: The tools that work in the background, by the server's names for them.
        effects: `read`, `idempotent` or `write` for some tools, by the server's names. It beats any hint.
        prefix: Put before each tool's name, with `_` between.
        trust_hints: Believe `readOnlyHint` and `idempotentHint`. Otherwise every tool counts as a write.
        timeout: Seconds that a call may take, not counting the wait for a person's answer.
        name: Names the server in errors.
    """
    program = Program.of(command, args, env, cwd)
    return define(program, include, approval, prefix, trust_hints, timeout, name, background, effects)


def http(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    sse: bool = False,
    include: Iterable[str] | None = None,
    approval: ApprovalOption = None,
    background: Iterable[str] | None = None,
    effects: Mapping[str, Effect] | None = None,
    prefix: str = "",
    trust_hints: bool = False,
    timeout: float | None = TIMEOUT,
    name: str | None = None,
) -> Toolset:
    """The tools of a server at `url`, over streamable HTTP. The options not below are those of `stdio`.

    Args:
        headers: Sent with every request.
        sse: Use the older transport, HTTP with SSE.
    """
    return define(
        Site.of(url, headers, sse), include, approval, prefix, trust_hints, timeout, name, background, effects
    )
