"""The audit as CSV that is safe to open in a spreadsheet, for the command line and the HTTP route.

A spreadsheet runs a cell that begins like a formula, and a model or a user wrote much of what is here. Quotes are not
enough. Where the list separator is a semicolon, a spreadsheet ignores them and starts a cell at each semicolon and line
break, and it starts one too wherever a cell is longer than it can hold.
"""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ._escaping import visible

COLUMNS = (
    *("at", "outcome", "by", "via", "tool", "arguments", "result", "reason"),
    *("kind", "request", "answer", "requested_at", "edited", "edited_by", "requested_arguments", "votes"),
    *("grant_approval_id", "agent", "record_id", "run_id", "session_id", "owner", "metadata", "erased"),
)
#: The mark at the start tells Excel that the file is UTF-8.
HEADER = f"\ufeff{','.join(COLUMNS)}\r\n".encode()

# Excel holds 32,767 UTF-16 units in a cell, and a character may take two.
_CELL_LENGTH = 16_000
# The last four are the full-width forms, which some locales take for the first four.
_FORMULA = r"""(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])"""
_BEFORE_A_FORMULA = re.compile(f"(^|;){_FORMULA}")
_SEMICOLON_BEFORE_A_FORMULA = re.compile(f";{_FORMULA}")


def rows(entries: Iterable[Mapping[str, Any]]) -> bytes:
    """One line for each entry, given as `_views.audit_entry` gives it."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
        [_cell(", ".join(entry[name]) if name == "by" else entry[name]) for name in COLUMNS]
        for entry in entries
    )
    return text.getvalue().encode()


def _cell(value: object) -> str:
    if isinstance(value, str | None):
        whole = value or ""
    else:
        # In JSON a semicolon has another spelling, which leaves the value as it is.
        whole = _SEMICOLON_BEFORE_A_FORMULA.sub(r"\\u003b", json.dumps(value, ensure_ascii=False))
    text = _BEFORE_A_FORMULA.sub(r"\1'", visible(whole[: _CELL_LENGTH + 1]))
    if len(text) <= _CELL_LENGTH:
        return text
    return f"{text[:_CELL_LENGTH]}... (cut from {len(whole):,} characters: the audit's JSON has it all)"
