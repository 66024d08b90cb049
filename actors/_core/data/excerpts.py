"""Quoting input in an error or a record. However large the input is, the quote is short and quickly made."""

from __future__ import annotations

from collections.abc import Iterable


def located(path: Iterable[str | int], problem: str) -> str:
    """A problem and its place, as in `items[2].price: ...`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{shortened(step, 120)}" for step in path)
    where, problem = "".join(steps).removeprefix("."), shortened(problem, 300)
    return f"{shortened(where, 120)}: {problem}" if where else problem


def shortened(text: str, limit: int) -> str:
    """`text` with its middle cut out: what is wrong with a long value is said after the value."""
    return text if len(text) <= limit else f"{text[: limit // 2]}...{text[3 - limit // 2 :]}"


def cut(text: str, limit: int) -> str:
    """The start of a text, in at most `limit` characters. If that is not all of it, it ends by saying so."""
    mark = f"... [cut: {len(text):,} characters in all]"
    return text if len(text) <= limit else text[: limit - len(mark)] + mark


def quoted(value: object) -> str:
    """A scalar as Python writes it, and of anything else its type."""
    if isinstance(value, str):
        return repr(shortened(value, 80))
    is_short = value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**40)
    return repr(value) if is_short else f"a value of type {type(value).__name__}"


def described(error: Exception) -> str:
    """An error's type and message. Its repr would show the classes that a library put in it."""
    return shortened(f"{type(error).__name__}: {error}", 200)
