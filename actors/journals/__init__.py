"""Where runs are stored."""

from ._locate import locate
from .memory import MemoryJournal
from .sqlite import SQLiteJournal

__all__ = ["MemoryJournal", "SQLiteJournal", "locate"]
