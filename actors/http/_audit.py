"""The routes that give the audit, in pages of JSON or whole as CSV."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncGenerator

import attrs
import pydantic
from starlette.types import Receive, Scope, Send

from actors.records import AuditEntry

from .. import _audit_csv, _views
from .._pages import pages
from .._views import JsonObject
from ._access import Caller
from ._json_out import PIECE, Gone, send_piece
from ._operations import operation
from ._paging import FETCH, Filters, Paging, visible_page

_CSV_HEADERS = [
    (b"content-type", b"text/csv; charset=utf-8"),
    (b"content-disposition", b'attachment; filename="audit.csv"'),
]


class AuditFilters(Filters):
    since: pydantic.AwareDatetime | None = None
    until: pydantic.AwareDatetime | None = None
    """What was decided at this very time is left out."""
    by: str | None = None
    tool: str | None = None
    outcome: str | None = None
    newest_first: bool = False


class AuditListing(AuditFilters, Paging):
    pass


@operation("GET /audit", "read", "AuditPage")
async def list_audit(caller: Caller, query: AuditListing) -> JsonObject:
    """List who decided what, when and on which arguments, oldest first."""
    fetch = functools.partial(caller.runtime.audit, **await caller.narrowed(query.options()))
    return await visible_page(fetch, functools.partial(_visible_entry, caller), query)


@operation("GET /audit.csv", "read", "Text", media_type="text/csv")
async def export_audit(caller: Caller, query: AuditFilters) -> object:
    """Get all of the audit that matches, as CSV that is safe in a spreadsheet."""
    options = await caller.narrowed(query.options())
    await caller.runtime.audit(**options, limit=1)  # A bad filter is refused while it still can be.

    async def lines() -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(pages(caller.runtime.audit, **options, limit=FETCH)) as listed:
            async for page in listed:
                await caller.identify("read")
                for entry in page:
                    if (shown := await _visible_entry(caller, entry)) is not None:
                        yield _audit_csv.rows([shown])

    return _CsvReply(lines())


async def _visible_entry(caller: Caller, entry: AuditEntry) -> JsonObject | None:
    """An entry outlives its run, so `authorize` is first shown what the entry itself knows of that."""
    known = {name: getattr(entry, name) for name in ("run_id", "session_id", "agent", "owner", "metadata")}
    answer = await caller.ask_of_any_run("read", **known)
    if answer is None and not entry.erased and (run := await caller.find(entry.run_id)) is not None:
        answer = run.created_at <= entry.requested_at and await caller.reads(run)
    return _views.audit_entry(entry) if answer else None


@attrs.frozen
class _CsvReply:
    """An error on the way breaks the connection, so that no client takes a part for the whole."""

    lines: AsyncGenerator[bytes, None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": list(_CSV_HEADERS)})
        piece = bytearray(_audit_csv.HEADER)
        with contextlib.suppress(Gone):
            async with contextlib.aclosing(self.lines):
                async for line in self.lines:
                    piece += line
                    if len(piece) >= PIECE:
                        await send_piece(send, bytes(piece))
                        piece.clear()
            await send_piece(send, bytes(piece), last=True)


OPERATIONS = (list_audit, export_audit)
