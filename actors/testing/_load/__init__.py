"""Running an agent many times at once, and measuring what that costs."""

from __future__ import annotations

from .measuring import load
from .report import Blocker, LoadReport

__all__ = ["Blocker", "LoadReport", "load"]
