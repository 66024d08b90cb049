"""The gate for an agent that another framework runs: `langchain`, `pydantic_ai` or `openai_agents`.

Each of those modules has a `Gate`, needs an extra, and uses only the runtime's public names.
"""

from ._gate import BaseGate, Halted, Resumable

__all__ = ["BaseGate", "Halted", "Resumable"]
