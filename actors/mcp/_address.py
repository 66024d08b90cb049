"""Where a server is, and which parts of that must stay secret."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

import attrs

Pairs: TypeAlias = tuple[tuple[str, str], ...]

_LAUNCHER = re.compile(r"npx|bunx|uvx|uv|pipx|node|bun|deno|python[\d.]*")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|cookie|credential|authorization|(^|[_-])(auth|pat|pass|header))s?$", re.I
)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^/\s]+)@")
#: Shorter values are ordinary words and numbers too often to be taken out of a text.
_SHORTEST_SECRET = 6
_SHORTEST_KEY_IN_PATH = 16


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

    def settings(self) -> Iterator[tuple[str, str]]:
        """Each value that might be a secret, with its name."""
        yield from self.env
        for before, arg in zip(("", *self.args), self.args, strict=False):
            name, _, value = arg.partition("=")
            if value and _SECRET_NAME.search(name):
                yield name, value
            elif before.startswith("-") and _SECRET_NAME.search(before):
                yield before, arg
            elif _URL_PASSWORD.search(arg):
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

    def settings(self) -> Iterator[tuple[str, str]]:
        """Each value that might be a secret, with its name."""
        parts = urlsplit(self.url)
        yield from (*self.headers, *parse_qsl(parts.query), ("", self.url))
        yield from (("", step) for step in parts.path.split("/") if len(step) >= _SHORTEST_KEY_IN_PATH)


class Secrets:
    """Takes a server's settings out of what it says."""

    def __init__(self, address: Program | Site) -> None:
        settings = list(address.settings())
        named = [value for name, value in settings if _SECRET_NAME.search(name)]
        named += [value.split()[-1] for value in named if value.strip()]  # what follows "Bearer"
        passwords = [found for _, value in settings for found in _URL_PASSWORD.findall(value)]
        named += [*passwords, *map(unquote, passwords)]
        # A password such as "postgres" cannot be taken out of results without spoiling them.
        self._named = _any_of([value for value in named if not re.fullmatch(r"[a-z]{,10}", value)])
        self._all = _any_of(named + [value for _, value in settings])

    def out_of_error(self, text: str) -> str:
        """`text` with no setting in it at all."""
        return self._all.sub("[redacted]", text)

    def out_of(self, value: Any) -> Any:
        """JSON with no setting in it whose name says that it is a secret. A result may well need the others."""
        if isinstance(value, str):
            return self._named.sub("[redacted]", value)
        if isinstance(value, dict):
            return {self.out_of(key): self.out_of(item) for key, item in value.items()}
        return [self.out_of(item) for item in value] if isinstance(value, list) else value


def _any_of(values: list[str]) -> re.Pattern[str]:
    # A value that is itself JSON or has quotes in it comes back escaped as often as not.
    forms = {form for value in values for form in (value, value.replace("\\", "\\\\").replace('"', '\\"'))}
    long = sorted((form for form in forms if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, long)) or "(?!)")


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
