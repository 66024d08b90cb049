"""The simplest `authorize`: one secret, which every request must carry in a header.

No cookie stands in for it. A browser sends a host's cookies to all of its ports, so any other server on the
host would be handed one, and could replay it. The inbox keeps the secret where only its own origin can read
it instead (see `inbox/server/token.js`).
"""

from __future__ import annotations

import hmac

import attrs
from starlette.requests import Request

import actors

from ._access import Action


def offered_token(request: Request) -> str:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        # The inbox has a header of its own, which leaves `Authorization` to a proxy that asks for a password.
        offered = request.headers.get("actors-token", "")
    return offered.strip()


def _check_secret(_: object, __: object, secret: str) -> None:
    if not isinstance(secret, str) or not secret or not all("!" <= letter <= "~" for letter in secret):
        raise ValueError("a token is one or more printable ASCII characters, with no space")


@attrs.frozen
class Token:
    """An `authorize` that lets whoever has `secret` do everything, as `name`.

    Programs send it as `Authorization: Bearer SECRET`. A browser opens the inbox with `?token=SECRET`
    once, and the page sends it from then on.
    """

    secret: str = attrs.field(repr=False, validator=_check_secret)
    name: str = attrs.field(default="operator", kw_only=True)

    def __call__(self, request: Request, action: Action, run: actors.RunSummary | None) -> str | None:
        matches = hmac.compare_digest(offered_token(request).encode(errors="replace"), self.secret.encode())
        return self.name if matches else None
