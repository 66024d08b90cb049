"""Whether a name in a policy looks like a slip of the pen for a tool's name."""

from __future__ import annotations

import difflib
import fnmatch
import functools
import re


def _plain(text: str) -> str:
    return re.sub(r"[-\s]", "_", text.casefold())


def is_respelling(pattern: str, name: str) -> bool:
    """Whether they would match but for case, and `-` for `_`."""
    return fnmatch.fnmatchcase(_plain(name), _plain(pattern))


@functools.lru_cache(maxsize=4096)
def is_near_miss(pattern: str, name: str) -> bool:
    """Case, and `-` for `_`, never count. The shorter a word, the less of it may be wrong: `get_*` is not `set_*`."""
    if is_respelling(pattern, name):
        return True
    pattern, name = _plain(pattern), _plain(name)
    word, letters = pattern.strip("*").replace("_", ""), name.replace("_", "")
    if pattern == pattern.strip("*"):
        return _is_close(word, letters, 2 if len(word) >= 6 else 1)
    starts = range(len(letters)) if pattern.startswith("*") else [0]
    spans = [(start, start + len(word) + extra) for start in starts for extra in (-1, 0, 1)]
    parts = [letters[start:end] for start, end in spans if pattern.endswith("*") or end == len(letters)]
    return len(word) >= 4 and any(_is_close(word, part, int(len(word) >= 5)) for part in parts)


def _is_close(written: str, name: str, most_changes: int) -> bool:
    """Letters that are only in another order are no change."""
    if sorted(written) == sorted(name):
        return True
    edits = difflib.SequenceMatcher(None, written, name).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for tag, i1, i2, j1, j2 in edits if tag != "equal") <= most_changes
