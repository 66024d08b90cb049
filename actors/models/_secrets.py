"""Taking secrets out of what a server says, before it is stored, logged or shown to a model.

Servers quote what they were sent: "Incorrect API key: ...". So whoever calls one lists the settings that it
gave the server, each with its name, and `Secrets` replaces their values wherever they come back.

An error is still useful with too much taken out, so it loses every listed value. A result is not: a file's
text may well hold the folder that its server was given. It loses only what is certainly a secret.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

Setting: TypeAlias = tuple[str, str]

#: A name that certainly marks a secret, as `API_KEY` does and `KEY_FILE` does not.
SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|cookie|credential|authorization|(^|[_-])(auth|pat|pass|header))s?$", re.I
)
URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^/\s]+)@")
_SUSPECT_NAME = re.compile(f"auth|key|token|secret|password|{SECRET_NAME.pattern}", re.I)
# A server may mask the middle of a key, and then only its shape gives it away.
_KEY_SHAPE = re.compile(r"\bsk-[\w*.-]{8,}")
#: A shorter value is found inside ordinary words and numbers too often.
_SHORTEST_SECRET = 6
_SHORTEST_KEY_IN_PATH = 16


class Secrets:
    """Replaces the values of `settings` with `mark`."""

    def __init__(self, settings: Iterable[Setting], mark: str = "[redacted]") -> None:
        settings = list(settings)
        # A password such as "postgres" cannot be taken out of results without spoiling them.
        certain = [value for value in _named(settings, SECRET_NAME) if not re.fullmatch("[a-z]{,10}", value)]
        suspect = _named(settings, _SUSPECT_NAME)
        self._in_results = _any_of(certain)
        self._in_errors = _any_of([*suspect, *(value for _, value in settings)], words=suspect)
        self._mark = mark

    def out_of_error(self, text: str) -> str:
        """`text` with no setting in it at all, and nothing that is shaped like a key."""
        return _KEY_SHAPE.sub(self._mark, self._in_errors.sub(self._mark, text))

    def out_of(self, value: Any) -> Any:
        """JSON with no setting in it whose name says that it is a secret."""
        if isinstance(value, str):
            return self._in_results.sub(self._mark, value)
        if isinstance(value, dict):
            return {self.out_of(key): self.out_of(item) for key, item in value.items()}
        return [self.out_of(item) for item in value] if isinstance(value, list) else value


def suspect_settings(value: object, name: str = "") -> Iterator[Setting]:
    """The texts in headers or a request's body, at any depth, that may hold a credential."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from suspect_settings(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from suspect_settings(item, name)
    elif isinstance(value, str) and _SUSPECT_NAME.search(name):
        yield name, value
    elif isinstance(value, str) and re.fullmatch(r"https?://[^\s\[\]]+", value):
        yield from url_settings(value)


def url_settings(url: str) -> Iterator[Setting]:
    """The parts of a URL that may hold a credential: its password, its query and a long step of its path."""
    parts = urlsplit(url)
    yield from (("password", password) for password in _passwords(url))
    yield from parse_qsl(parts.query)
    yield from (("", step) for step in parts.path.split("/") if len(step) >= _SHORTEST_KEY_IN_PATH)


def _named(settings: list[Setting], names: re.Pattern[str]) -> list[str]:
    """The values whose names match, with and without a scheme such as `Bearer`, and the passwords in URLs."""
    values = [value for name, value in settings if names.search(name) and value.strip()]
    passwords = [password for _, value in settings for password in _passwords(value)]
    return [*values, *(value.split()[-1] for value in values), *passwords]


def _passwords(text: str) -> list[str]:
    return [form for found in URL_PASSWORD.findall(text) for form in (found, unquote(found))]


def _any_of(values: list[str], words: Iterable[str] = ()) -> re.Pattern[str]:
    """Matches the long `values` anywhere, and the short `words` where they stand alone."""
    long = {form for value in values if len(value) >= _SHORTEST_SECRET for form in _forms(value)}
    patterns = [re.escape(form) for form in sorted(long, key=len, reverse=True)]
    patterns += [rf"(?<!\w){re.escape(word)}(?!\w)" for word in words if len(word) < _SHORTEST_SECRET]
    return re.compile("|".join(patterns) or "(?!)")


def _forms(value: str) -> set[str]:
    """`value` as it is, and as a server would write it in JSON, in a URL and in base64."""
    data = value.encode(errors="replace")
    in_json = {json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    return {value, *in_json, quote(data), quote_plus(data), base64.b64encode(data).decode().rstrip("=")}
