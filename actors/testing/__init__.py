"""For testing agents, tools and journals with no network."""

from ._conformance import JOURNAL_CHECKS, check_journal
from ._context import tool_context
from ._gauges import Latency
from ._load import Blocker, LoadReport, load
from ._promises import assert_promises
from ._scripted import ScriptedModel, call, tool_results
from ._scripted_remote import ScriptedRemote
from ._sweep import SweepResult, Trial, cancel_points, cancel_sweep, crash_sweep

__all__ = [
    "JOURNAL_CHECKS",
    "Blocker",
    "Latency",
    "LoadReport",
    "ScriptedModel",
    "ScriptedRemote",
    "SweepResult",
    "Trial",
    "assert_promises",
    "call",
    "cancel_points",
    "cancel_sweep",
    "check_journal",
    "crash_sweep",
    "load",
    "tool_context",
    "tool_results",
]
