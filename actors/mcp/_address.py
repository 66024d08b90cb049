"""Where a server is, and which parts of that must stay secret."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import TypeAlias
from urllib.parse import urlsplit

import attrs

from ..models._secrets import SECRET_NAME, URL_PASSWORD, Setting, url_settings

Pairs: TypeAlias = tuple[tuple[str, str], ...]

_LAUNCHER = re.compile(r"npx|bunx|uvx|uv|pipx|node|bun|deno|python[\d.]*")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@attrs.frozen(repr=False)
class Program:
    """A server that is started as a child process."""

    command: str
    args: tuple[str, ...]
    env: Pairs
    cwd: str | None

    @classmethod
    def of(cls, command: object, args: Iterable[object], env: object, cwd: object) -> Program:
        program = _word(command, "the command")
        if not program.strip():
            raise ValueError("the command is empty")
        variables = _pairs(env, "env")
        for name, _ in variables:
            if not name or "=" in name:
                raise ValueError("a name in env is empty or holds '='")
        words = tuple(_word(arg, f"argument {number}") for number, arg in enumerate(args, 1))
        return cls(program, words, variables, None if cwd is None else _word(cwd, "cwd"))

    @property
    def label(self) -> str:
        """The program, or what a launcher such as npx is told to run."""
        program = PurePath(self.command).name
        first = next((arg for arg in self.args if arg not in ("-y", "--yes", "-m", "-u", "run")), "-")
        return PurePath(first).name if _LAUNCHER.fullmatch(program) and first[:1] not in "-" else program

    def settings(self) -> Iterator[Setting]:
        """Each value that might be a secret, with its name."""
        yield from self.env
        for before, arg in zip(("", *self.args), self.args, strict=False):
            name, _, value = arg.partition("=")
            if value and SECRET_NAME.search(name):
                yield name, value
            elif before.startswith("-") and SECRET_NAME.search(before):
                yield before, arg
            elif URL_PASSWORD.search(arg):
                yield "", arg


@attrs.frozen(repr=False)
class Site:
    """A server that is reached over streamable HTTP or, with `sse`, the transport that came before."""

    url: str
    headers: Pairs
    sse: bool

    @classmethod
    def of(cls, url: object, headers: object, sse: bool) -> Site:
        address = _word(url, "the url").strip()
        try:
            parts = urlsplit(address)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise ValueError("the url must be http:// or https://, then a host and an optional port")
        pairs = tuple((name, value.strip()) for name, value in _pairs(headers, "headers"))
        for name, value in pairs:
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("a name in headers is empty or holds a space, a colon or the like")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the header {name} must be one line of ASCII")
        return cls(address, pairs, sse)

    @property
    def label(self) -> str:
        """The host and port. A path or a query may hold a key."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def settings(self) -> Iterator[Setting]:
        """Each value that might be a secret, with its name."""
        yield from (*self.headers, ("", self.url), *url_settings(self.url))


def _word(value: object, what: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise TypeError(f"{what} must be text, not {type(value).__name__}")
    if "\0" in text:
        raise ValueError(f"{what} holds a NUL character")
    return text


def _pairs(mapping: object, what: str) -> Pairs:
    if mapping is None:
        return ()
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{what} must map names to text, not be a {type(mapping).__name__}")
    pairs = ((_word(k, f"a name in {what}"), _word(v, f"{k!r:.80} in {what}")) for k, v in mapping.items())
    return tuple(sorted(pairs))
