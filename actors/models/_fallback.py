"""Several models that stand in for one another."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from .._core.data.errors import InvalidArguments
from .._core.data.messages import Usage
from .._define.model import Emit, Model, ModelError, Reply, Request


class Fallback(Model):
    """Models in order of preference: when a call to one fails, the runtime tries the next.

    Each keeps its own price and rate limit, and each failure is recorded.
    """

    def __init__(self, *models: Model) -> None:
        if not models or not all(isinstance(model, Model) for model in models):
            raise InvalidArguments(
                "Fallback takes one model or more, as in Fallback(OpenAI(...), Anthropic(...))"
            )
        self._models = tuple(candidate for model in models for candidate in model.candidates)
        self.name = ", ".join(model.name for model in self._models)

    def __repr__(self) -> str:
        return f"Fallback({', '.join(map(repr, self._models))})"

    @property
    def candidates(self) -> Sequence[Model]:
        return self._models

    def price(self, usage: Usage) -> float | None:
        """The most that `usage` could cost, or None if any of the models has no price."""
        prices = [model.price(usage) for model in self._models]
        return None if None in prices else max(price or 0.0 for price in prices)

    def check(self) -> None:
        """Check every model: a spare with no key should be found now, not during an outage."""
        for model in self._models:
            model.check()

    async def preload(self) -> None:
        for model in self._models:
            await model.preload()

    async def aclose(self) -> None:
        for model in self._models:
            await model.aclose()

    async def respond(self, request: Request, emit: Emit) -> Reply:
        """Try each model once. This is for use outside a runtime, which walks `candidates` itself."""
        for model in self._models[:-1]:
            with contextlib.suppress(ModelError):
                return await model.respond(request, emit)
        return await self._models[-1].respond(request, emit)
