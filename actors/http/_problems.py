"""Errors as problem+json (RFC 9457)."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException

import actors

from ._json_out import JsonReply

logger = logging.getLogger("actors")

MEDIA_TYPE = "application/problem+json"
# An error may quote what the client sent.
_DETAIL_LENGTH = 2_000

_KNOWN: dict[type[actors.ActorsError], tuple[int, str]] = {
    actors.NotAllowed: (403, "not_allowed"),
    actors.NotFound: (404, "not_found"),
    actors.AlreadyDecided: (409, "already_decided"),
    actors.StaleRevision: (409, "stale_revision"),
    actors.SessionBusy: (409, "session_busy"),
    actors.LimitExceeded: (413, "limit_exceeded"),
    actors.InvalidArguments: (422, "invalid_arguments"),
}


class Problem(Exception):
    """A refusal. `code` is stable and for programs; `detail` is for people."""

    def __init__(self, status: int, code: str, detail: str, **members: Any) -> None:
        detail = detail if len(detail) <= _DETAIL_LENGTH else f"{detail[:_DETAIL_LENGTH]}…"
        super().__init__(detail)
        self.status, self.code, self.detail, self.members = status, code, detail, members

    def json(self) -> dict[str, Any]:
        standard = {"type": "about:blank", "title": HTTPStatus(self.status).phrase, "status": self.status}
        return {**standard, "detail": self.detail, "code": self.code, **self.members}

    def without_members(self) -> Problem:
        return Problem(self.status, self.code, self.detail)

    def response(self, headers: Mapping[str, str] | None = None) -> JsonReply:
        challenge = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        return JsonReply(self.json(), self.status, {**challenge, **(headers or {})}, MEDIA_TYPE)


def problem_of(error: Exception) -> Problem:
    """What a client is told of an error. The text of an unexpected one goes to the log alone."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, ExceptionGroup):
        return problem_of(error.exceptions[0])
    if isinstance(error, HTTPException):
        return Problem(error.status_code, HTTPStatus(error.status_code).name.lower(), str(error.detail))
    for kind, (status, code) in _KNOWN.items():
        if isinstance(error, kind):
            return Problem(status, code, str(error), **_members(error))
    logger.error("an HTTP request failed", exc_info=error)
    if isinstance(error, actors.ActorsError):
        return Problem(503, "unavailable", "the runtime cannot do this now: the server's log says why")
    return Problem(500, "internal_error", "the server failed: its log says why")


def _members(error: actors.ActorsError) -> dict[str, Any]:
    return {"run_id": error.run_id} if isinstance(error, actors.SessionBusy) else {}
