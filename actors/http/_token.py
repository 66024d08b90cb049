"""The simplest `authorize`: one secret, sent as a bearer token or traded for a cookie."""

from __future__ import annotations

import hashlib
import hmac

import attrs
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

import actors

from ._access import Action
from ._problems import Problem


def _check_secret(_: object, __: object, secret: str) -> None:
    if not isinstance(secret, str) or not secret or not all("!" <= letter <= "~" for letter in secret):
        raise ValueError("a token is one or more printable ASCII characters, with no space")


@attrs.frozen
class Token:
    """An `authorize` that lets whoever has `secret` do everything, as `name`.

    Programs send it as `Authorization: Bearer SECRET`. A browser opens the inbox with `?token=SECRET`
    once, and gets a cookie for it.
    """

    secret: str = attrs.field(repr=False, validator=_check_secret)
    name: str = attrs.field(default="operator", kw_only=True)

    def __call__(self, request: Request, action: Action, run: actors.RunSummary | None) -> str | None:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.name if _same(offered.strip(), self.secret) else None
        return self.name if _same(request.cookies.get(_cookie_name(request), ""), _seal(self)) else None


def sign_in(token: Token, request: Request) -> Response:
    """Trade the token in a link for a cookie, and take it out of the address bar."""
    if not _same(request.query_params["token"], token.secret):
        raise Problem(
            401, "unauthorized", "this link's token is not the server's: use the link that it printed"
        )
    response = RedirectResponse("./", 303)
    path, secure = request.scope.get("root_path") or "/", request.scope["scheme"] == "https"
    response.set_cookie(_cookie_name(request), _seal(token), path=path, secure=secure, httponly=True)
    return response


def _cookie_name(request: Request) -> str:
    # Browsers share cookies among a host's ports, so two servers would otherwise sign each other out.
    return "actors-" + hashlib.sha256(request.headers.get("host", "").encode()).hexdigest()[:8]


def _seal(token: Token) -> str:
    return hmac.new(token.secret.encode(), b"actors inbox", "sha256").hexdigest()


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), expected.encode())
