"""One session with a PostgreSQL server. Statements travel in batches, and every wait has a deadline.

This uses psycopg's libpq layer, since its cursors can wait for ever on a server that has gone silent.
"""

from __future__ import annotations

import itertools
import re
import selectors
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from psycopg import pq
from psycopg.abc import Buffer, Dumper
from psycopg.adapt import PyFormat

from ._pg_address import Address

#: The URL may override these. They find a dead peer in about half a minute.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "fallback_application_name": "actors",
}
_MAX_PREPARED = 256


class ServerError(psycopg.Error):
    """The server's refusal of a statement."""

    def __init__(self, result: pq.abc.PGresult) -> None:
        fields = (pq.DiagnosticField.MESSAGE_PRIMARY, pq.DiagnosticField.SQLSTATE)
        message, code = ((result.error_field(one) or b"").decode(errors="replace") for one in fields)
        super().__init__(message or "the connection is lost")
        self.sqlstate = code


class Unreplicated(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("no synchronous standby has confirmed its latest commits")


class Session:
    """Raises `psycopg.Error`. `timeout` is how long the server may be silent."""

    def __init__(self, address: Address, timeout: float) -> None:
        options: dict[str, Any] = _DEFAULTS | address.options | {"client_encoding": "UTF8"}
        self._connection = psycopg.connect(autocommit=True, **options)
        self._pq = self._connection.pgconn
        self._pq.enter_pipeline_mode()
        self._dumpers: dict[type, Dumper] = {}
        self._loaders: dict[int, Callable[[Buffer], Any]] = {}
        self._notices: list[str | None] = []
        notices = self._notices
        self._connection.add_notice_handler(lambda notice: notices.append(notice.source_function))
        #: The id of the server's process, as it was given on connecting. A pool makes one up.
        self.announced_process = self._connection.info.backend_pid
        self._selector = selectors.DefaultSelector()
        self._socket = self._pq.socket
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._timeout = timeout
        self._prepared: dict[str, bytes] = {}

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def send(self, sql: str, values: Sequence[object] = (), *, prepare: bool = False) -> None:
        """Add a statement, whose parameters are `?`, to the batch. `prepare` keeps its plan."""
        # As text, a value takes the type that the statement gives it.
        formats = [pq.Format.BINARY if type(value) is bytes else pq.Format.TEXT for value in values]
        data = [value if value is None or type(value) is bytes else self._text(value) for value in values]
        name = self._prepared.get(sql)
        if name is None and prepare and len(self._prepared) < _MAX_PREPARED:
            name = self._prepared[sql] = b"s%d" % len(self._prepared)
            self._pq.send_prepare(name, _numbered(sql))
        if name is None:
            self._pq.send_query_params(_numbered(sql), data, None, formats, pq.Format.BINARY)
        else:
            self._pq.send_query_prepared(name, data, formats, pq.Format.BINARY)

    def _text(self, value: object) -> Buffer | None:
        if type(value) is int:
            return b"%d" % value
        kind = type(value)
        if kind not in self._dumpers:
            self._dumpers[kind] = self._connection.adapters.get_dumper(kind, PyFormat.TEXT)(
                kind, self._connection
            )
        return self._dumpers[kind].upgrade(value, PyFormat.TEXT).dump(value)

    def _rows(self, result: pq.abc.PGresult) -> list[Any]:
        rows, columns = range(result.ntuples), []
        for column in range(result.nfields) if rows else ():
            load = self._loader(result.ftype(column))
            cells = map(result.get_value, rows, itertools.repeat(column))
            columns.append([None if cell is None else load(cell) for cell in cells])
        return list(zip(*columns, strict=True))

    def _loader(self, oid: int) -> Callable[[Buffer], Any]:
        if oid not in self._loaders:
            loader = self._connection.adapters.get_loader(oid, pq.Format.BINARY)
            self._loaders[oid] = bytes if loader is None else loader(oid, self._connection).load
        return self._loaders[oid]

    def finish(self) -> list[list[Any]]:
        """Run the batch, and give the rows of each statement that has a result.

        A batch with no BEGIN is one transaction. After an error the session is good only for closing.
        """
        results: list[list[Any]] = []
        self._notices.clear()
        self._pq.pipeline_sync()
        while self._pq.flush():
            self._receive(selectors.EVENT_READ | selectors.EVENT_WRITE)
        while True:
            while self._pq.is_busy():
                self._receive(selectors.EVENT_READ)
            result = self._pq.get_result()
            if result is None:
                if self._pq.status != pq.ConnStatus.OK:
                    raise psycopg.OperationalError("the connection is lost")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                # A commit whose wait for a standby is cancelled succeeds, with only a warning from this function.
                if "SyncRepWaitForLSN" in self._notices:
                    raise Unreplicated
                return results
            elif result.status == pq.ExecStatus.TUPLES_OK:
                results.append(self._rows(result))
            elif result.status != pq.ExecStatus.COMMAND_OK:
                raise ServerError(result)

    def _receive(self, events: int) -> None:
        self._selector.modify(self._socket, events)
        if not self._selector.select(self._timeout):
            raise psycopg.OperationalError(f"the server did not answer in {self._timeout:g} s")
        self._pq.consume_input()

    def fileno(self) -> int:
        return self._socket

    def notifications(self) -> set[str]:
        """The payloads that have arrived. This does not wait."""
        self._pq.consume_input()
        return {notice.extra.decode(errors="replace") for notice in iter(self._pq.notifies, None)}


def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
