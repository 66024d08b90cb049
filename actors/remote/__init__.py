"""Providers that run the agent's loop themselves. One goes where a model goes."""

from ._openai import OpenAIAgents

__all__ = ["OpenAIAgents"]
