"""Making text safe to put in a message for chat or mail.

A service reads a message in its own way: it notifies whoever is mentioned, follows markup, and makes a link of
whatever looks like an address. No escape works in all of them. So the characters that those begin with are replaced
by others that a person reads in the same way.
"""

from __future__ import annotations

import re
import unicodedata

_LOOKALIKES = str.maketrans(
    {
        "@": "(at)",
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "[": "\N{MATHEMATICAL LEFT WHITE SQUARE BRACKET}",
        "]": "\N{MATHEMATICAL RIGHT WHITE SQUARE BRACKET}",
        "\\": "\N{SET MINUS}",
        "`": "'",
        "*": "\N{ASTERISK OPERATOR}",
        "~": "\N{TILDE OPERATOR}",
        "|": "\N{BROKEN BAR}",
    }
)
# A dot in the name of a host. One between digits is left, unless it is in an IP address.
_HOSTS_DOT = re.compile(r"(?<=\S)[.\N{IDEOGRAPHIC FULL STOP}](?=[^\W\d_])|(?<=[^\s\d])\.(?=\d)")
_IP_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
# The end of a scheme, or the start of a channel's name, of an HTML entity or of a link that has no scheme.
_NEEDS_A_SPACE = re.compile(r"(?<=[^\W\d]):(?=\S)|[#&](?=[\w#])|/(?=/)")
# One alone between two letters, as in a tool's name, is no markup.
_MARKING_UNDERSCORE = re.compile(r"(?<![^\W_])_|_(?![^\W_])")


def plain(text: str, limit: int) -> str:
    """One line that mentions nobody and holds no link or markup. Past `limit` characters it says how many it omits."""
    kept = min(len(text), limit)
    # A character may be written as several, so it is the result that is measured.
    while len(line := _harmless(text[:kept])) > limit:
        kept = kept * limit // len(line)
    return line if kept == len(text) else f"{line} ({len(text) - kept:,} more characters)"


def _harmless(text: str) -> str:
    text = unicodedata.normalize("NFKC", " ".join(text.split()))
    text = "".join(one for one in text if one.isprintable()).translate(_LOOKALIKES)
    text = _IP_ADDRESS.sub(lambda found: found[0].replace(".", "(.)"), _HOSTS_DOT.sub("(.)", text))
    return _MARKING_UNDERSCORE.sub("\N{FULLWIDTH LOW LINE}", _NEEDS_A_SPACE.sub(r"\g<0> ", text))
