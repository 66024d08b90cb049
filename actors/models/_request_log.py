"""Keeping keys out of the HTTP client's log, which has each request's whole URL at INFO."""

from __future__ import annotations

import contextlib
import contextvars
import logging
from collections.abc import Iterator

_SHOW_PATH = contextvars.ContextVar[bool | None]("actors.show_path", default=None)


@contextlib.contextmanager
def logging_bare_urls(*, path: bool) -> Iterator[None]:
    """Requests made inside are logged with no password and no query. The host's own requests are left alone."""
    logging.getLogger("httpx2").addFilter(_bare)
    token = _SHOW_PATH.set(path)
    try:
        yield
    finally:
        _SHOW_PATH.reset(token)


def _bare(record: logging.LogRecord) -> bool:
    if (path := _SHOW_PATH.get()) is not None and isinstance(record.args, tuple):
        from httpx2 import URL

        record.args = tuple(
            f"{arg.scheme}://{arg.netloc.decode()}{arg.path if path else ''}" if isinstance(arg, URL) else arg
            for arg in record.args
        )
    return True
