"""Whether a name in a policy looks like a slip of the pen for a tool's name."""

from __future__ import annotations

import difflib
import functools
import re

# In a shorter name, two changes as often make another word as a misspelling.
_LONG = 6


@functools.lru_cache(maxsize=4096)
def is_near_miss(pattern: str, name: str) -> bool:
    """Case, `_` and `-` do not count. Of a pattern such as `delte_*`, the start is compared."""
    if pattern.endswith("*"):
        stem = pattern.rstrip("*")
        starts = (name[: len(stem) + extra] for extra in (-1, 0, 1))
        return len(stem) >= _LONG and any(_is_close(stem, start, 1) for start in starts)
    return _is_close(pattern, name, 2 if len(pattern) >= _LONG else 1)


def _is_close(written: str, name: str, most_changes: int) -> bool:
    left, right = (re.sub(r"[-_\s]", "", text.casefold()) for text in (written, name))
    if sorted(left) == sorted(right):
        return True
    edits = difflib.SequenceMatcher(None, left, right).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for tag, i1, i2, j1, j2 in edits if tag != "equal") <= most_changes
