"""For testing agents with no network."""

from ._promises import assert_promises
from ._scripted import ScriptedModel, call, tool_results
from ._scripted_remote import ScriptedRemote

__all__ = ["ScriptedModel", "ScriptedRemote", "assert_promises", "call", "tool_results"]
