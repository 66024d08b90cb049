"""The thread that hears other connections' NOTIFY, on a session of its own."""

from __future__ import annotations

import contextlib
import selectors
import socket
import threading
from collections.abc import Callable

import psycopg

from ._pg_address import Address
from ._pg_session import Session

_RECONNECT_AFTER = 0.25


class Listener:
    """Calls `wake` for each notification that is not from `me`, and whenever some may have been missed."""

    def __init__(self, address: Address, timeout: float, me: str, wake: Callable[[], None]) -> None:
        self._address, self._timeout, self._me, self._wake = address, timeout, me, wake
        self._stopping = threading.Event()
        self._bell, self._ringer = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name="actors-listener", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        with self._ringer, contextlib.suppress(OSError):
            self._ringer.send(b"\0")
        # One that is still connecting to a silent server ends by itself.
        self._thread.join(1)

    def _run(self) -> None:
        with self._bell:
            while not self._stopping.is_set():
                with (
                    contextlib.suppress(psycopg.Error, OSError),
                    contextlib.closing(Session(self._address, self._timeout)) as session,
                ):
                    self._listen(session)
                self._stopping.wait(_RECONNECT_AFTER)

    def _listen(self, session: Session) -> None:
        session.send(f'LISTEN "{self._address.schema}"')
        session.finish()
        self._wake()
        with selectors.DefaultSelector() as selector:
            selector.register(session, selectors.EVENT_READ)
            selector.register(self._bell, selectors.EVENT_READ)
            while not self._stopping.is_set():
                if session.notifications() - {self._me}:
                    self._wake()
                selector.select()
