"""The gate for the function tools of the OpenAI Agents SDK."""

import importlib.util as _util

if not _util.find_spec("agents"):
    raise ImportError("actors.gates.openai_agents needs its extra: pip install 'trio-actors[openai-agents]'")

from ._openai_agents import Gate

__all__ = ["Gate"]
