"""Refusing a connection pool that lends its sessions by the transaction.

The journal keeps settings, locks, prepared statements and `LISTEN` in its sessions. Through such a pool all of
that seems to work while there is one client, and later reaches another client's session or is lost.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ._pg_session import Session

CURE = (
    "it seems to be behind a pool in transaction or statement mode: connect to the server directly, "
    "or through a pool in session mode (PgBouncer's pool_mode = session)"
)
# An uneven order, which no way of handing out sessions in turn can follow.
_TURNS = (0, 0, 1, 0, 1, 1) * 2


def shares_its_sessions(first: Session, connect: Callable[[], Session]) -> bool:
    """Whether two clients fail to keep a server process each. This leaves nothing in either's session."""
    if _process_of(first) == first.announced_process:
        return False
    with contextlib.closing(connect()) as second:
        served = {(turn, _process_of((first, second)[turn])) for turn in _TURNS}
    return len(served) != 2 or len({process for _, process in served}) != 2


def _process_of(session: Session) -> int:
    session.send("SELECT pg_backend_pid()")
    return int(session.finish()[-1][0][0])
