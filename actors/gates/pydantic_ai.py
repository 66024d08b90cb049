"""The gate for Pydantic AI's agents."""

import importlib.util as _util

if not _util.find_spec("pydantic_ai"):
    raise ImportError("actors.gates.pydantic_ai needs its extra: pip install 'trio-actors[pydantic-ai]'")

from ._pydantic_ai import Gate

__all__ = ["Gate"]
