"""Showing the characters by which a text could move a terminal's cursor, hide or turn around."""

from __future__ import annotations

import json
import re

# Unicode counts these as printable, yet they are drawn as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_NOT_PLAIN = re.compile(r"[^ -~]")
# In prose, a joiner or an emoji selector that follows a letter outside ASCII is part of its spelling.
_NOT_PROSE = re.compile("[^ -~\n\t\u200c\u200d\ufe0f]|(?<![^\x00-\x7f])[\u200c\u200d\ufe0f]")


def _escaped(match: re.Match[str]) -> str:
    character = match[0]
    return (
        character if character.isprintable() and not _BLANK.match(character) else json.dumps(character)[1:-1]
    )


def visible(text: str) -> str:
    """One line, with control, invisible and direction-changing characters as JSON escapes them."""
    return _NOT_PLAIN.sub(_escaped, text)


def visible_prose(text: str) -> str:
    """As `visible`, but it keeps its lines and tabs."""
    return _NOT_PROSE.sub(_escaped, text)
