"""A PostgreSQL URL, taken apart so that no message can come to hold its password."""

from __future__ import annotations

import contextlib
import hashlib
import re
from urllib.parse import unquote

import attrs
import psycopg
from psycopg.conninfo import conninfo_to_dict

from .._core.data.errors import JournalError

_FORM = (
    "the journal's URL cannot be read: write postgresql://user:password@host:port/database?option=value "
    "with libpq's options or schema=, and percent-encode any @ / ? & % or space in a part"
)


@attrs.frozen
class Address:
    """`options` are libpq's."""

    options: dict[str, str] = attrs.field(repr=False)
    schema: str

    def __str__(self) -> str:
        host, port, database = (self.options.get(key, "") for key in ("host", "port", "dbname"))
        return f"postgresql://{host}{':' * bool(port)}{port}/{database}?schema={self.schema}"

    def lock(self, purpose: str) -> int:
        """The key of an advisory lock that belongs to this journal."""
        return int.from_bytes(hashlib.sha256(f"actors {self.schema} {purpose}".encode()).digest()[:7])


def parse(url: str, schema: str | None) -> Address:
    base, _, query = url.partition("?")
    pairs = [pair for pair in query.split("&") if pair]
    named = [unquote(pair.removeprefix("schema=")) for pair in pairs if pair.startswith("schema=")]
    options = _options(base + "?" + "&".join(pair for pair in pairs if not pair.startswith("schema=")))
    # libpq would take the rest of a password with an unescaped @ or / for the host or the database.
    if options is None or not re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@\0]*", url):
        raise JournalError(_FORM)
    if schema is None:
        schema = named[-1] if named else "actors"
    if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", schema):
        raise JournalError(
            "a journal's schema is named by up to 63 of a-z, 0-9 and _, and starts with no digit or pg_"
        )
    return Address(options, schema)


def _options(url: str) -> dict[str, str] | None:
    """None for a bad URL. libpq's own complaint would quote it."""
    with contextlib.suppress(psycopg.Error, UnicodeError):
        options = {key: str(value) for key, value in conninfo_to_dict(url.removesuffix("?")).items()}
        astray = any("password=" in value for key, value in options.items() if "password" not in key)
        if not astray and re.fullmatch(r"[0-9,]*", options.get("port", "")):
            return options
    return None
