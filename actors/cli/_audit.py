"""The command that says who decided what."""

from __future__ import annotations

import functools
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from actors.records import AuditEntry

from .. import _audit_csv, _views
from . import _display as display
from . import _exits as exits
from ._exits import UsageError
from ._journal import recording
from ._listing import list_options, listed, print_list
from ._terminal import note, out_bytes
from ._values import moment

_FILTERS = ("since", "until", "by", "tool", "outcome", "newest_first")
_ROW = "{:19}  {:9}  {:20}  {:16}  {:11}  {:34}  {}"


def audit_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--since", metavar="WHEN", type=moment, help="as in 7d (ago), 2026-03-01 or 2026-03-01T09:30")
    add("--until", metavar="WHEN", type=moment, help="only those before this; a date means its start")
    add("--by", metavar="NAME", help="only those in which this person had a part")
    add("--tool", help="only those of this tool")
    add("--outcome", help="only those that ended so, such as approved, denied or expired")
    add("--newest-first", action="store_true", help="in place of oldest first")
    list_options(parser)
    add("--csv", action="store_true", help="print CSV that is safe in a spreadsheet")


async def audit_command(args: Namespace) -> int:
    if args.json and args.csv:
        raise UsageError("--json and --csv are two forms of the same list: pass one of them")
    async with recording(args) as runtime:
        fetch = functools.partial(runtime.audit, **{name: getattr(args, name) for name in _FILTERS})
        if args.csv:
            start = _audit_csv.HEADER
            async with listed(args, fetch) as pages:
                async for page in pages:
                    out_bytes(start + _audit_csv.rows(map(_views.audit_entry, page)))
                    start = b""
        elif not await print_list(args, fetch, _views.audit_entry, _lines) and not args.json:
            note("No decisions.")
    return exits.COMPLETED


def _lines(entry: AuditEntry, at: int) -> Iterator[str]:
    if not at:
        yield _ROW.format("WHEN", "OUTCOME", "BY", "TOOL", "THEN", "RECORD", "ARGUMENTS")
    who = [", ".join(entry.by), "" if entry.via == "person" else f"({entry.via})"]
    arguments = "(erased)" if entry.erased else display.brief(entry.arguments)
    yield _ROW.format(
        display.when(entry.at),
        entry.outcome,
        " ".join(filter(None, who)) or "(no name)",
        entry.tool,
        entry.result,
        entry.record_id,
        arguments + f" (edited by {entry.edited_by or 'someone'})" * entry.edited,
    )
