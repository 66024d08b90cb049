"""Lengths of time as people write them, on the command line and in a policy file."""

from __future__ import annotations

import re

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_duration(text: str) -> float:
    """Seconds, from a number and a unit. Raises `ValueError` for any other text."""
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())):
        raise ValueError(f"{text!r:.80} is not a number and a unit (s, m, h, d or w), as in 30d")
    return float(match[1]) * UNITS[match[2]]
