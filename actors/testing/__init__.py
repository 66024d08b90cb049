"""For testing agents with no network."""

from ._conformance import JOURNAL_CHECKS, check_journal
from ._promises import assert_promises
from ._scripted import ScriptedModel, call, tool_results
from ._scripted_remote import ScriptedRemote

__all__ = [
    "JOURNAL_CHECKS",
    "ScriptedModel",
    "ScriptedRemote",
    "assert_promises",
    "call",
    "check_journal",
    "tool_results",
]
