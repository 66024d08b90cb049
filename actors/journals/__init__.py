"""Where runs are stored."""

from ._check import check
from ._export import export_sessions
from ._import import import_sessions
from ._locate import locate
from ._prune import prune
from ._traversal import Problem, Report
from .memory import MemoryJournal
from .postgres import PostgresJournal
from .sqlite import SQLiteJournal

__all__ = [
    "MemoryJournal",
    "PostgresJournal",
    "Problem",
    "Report",
    "SQLiteJournal",
    "check",
    "export_sessions",
    "import_sessions",
    "locate",
    "prune",
]
