"""The gate for LangChain's agents and LangGraph's tool nodes."""

import importlib.util as _util

if not _util.find_spec("langchain"):
    raise ImportError("actors.gates.langchain needs its extra: pip install 'trio-actors[langchain]'")

from ._langchain import Gate

__all__ = ["Gate"]
