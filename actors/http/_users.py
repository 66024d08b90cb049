"""The `authorize` for a team: each person in a users file signs in with a token of their own."""

from __future__ import annotations

import logging
import os

from starlette.requests import Request

import actors

from .. import _users
from ._access import Action
from ._problems import Problem
from ._token import offered_token

logger = logging.getLogger("actors")


class Users:
    """An `authorize` that lets in the people of a file that `actors users` keeps, each with their name and roles.

    They send their token as for a `Token`. A change to the file holds from the next request, and in the streams
    that are open. A file that cannot be used raises `InvalidArguments` here, and later lets nobody in.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self._version = self._version_now()
        self._by_digest = self._read()
        self._failure: str | None = None

    def __call__(
        self, request: Request, action: Action, run: actors.RunSummary | None
    ) -> actors.Approver | None:
        # The time that a look-up takes can tell only of a hash, from which no token follows.
        user = self._current().get(_users.digest(offered_token(request)))
        if user is None or (user.read_only and action != "read"):
            return None
        return actors.Approver(user.name, roles=user.roles)

    def _current(self) -> dict[str, _users.User]:
        # A failure may pass with no change to the file, as when the process has run out of descriptors.
        if (version := self._version_now()) != self._version or self._failure is not None:
            try:
                self._by_digest, self._version, self._failure = self._read(), version, None
            except actors.InvalidArguments as error:
                if str(error) != self._failure:
                    logger.error("nobody can sign in: %s", error)
                self._failure = str(error)
                raise Problem(
                    503, "unavailable", "nobody can sign in now: the server's log says why"
                ) from None
        return self._by_digest

    def _read(self) -> dict[str, _users.User]:
        return {user.token_sha256: user for user in _users.read(self.path)}

    def _version_now(self) -> tuple[int, ...] | None:
        try:
            found = os.stat(self.path)
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
