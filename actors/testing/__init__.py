"""For testing agents with no network."""

from ._scripted import ScriptedModel, call, tool_results
from ._scripted_remote import ScriptedRemote

__all__ = ["ScriptedModel", "ScriptedRemote", "call", "tool_results"]
