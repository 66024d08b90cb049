"""What a model and a remote loop share when an SDK reaches them: their options, and their failures."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Mapping
from typing import Any

from .._core.data.errors import InvalidArguments
from .._core.data.messages import NO_USAGE, Usage
from .._define.model import ModelError, Provider
from ._endpoint import Endpoint
from ._failures import model_error
from ._loading import once
from ._prices import Price, cost, load_price_list
from ._secrets import Secrets, suspect_settings

STALL_TIMEOUT = 300.0


class Served(Provider):
    """The model `name` at `endpoint`."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        *,
        settings: Mapping[str, Any] | None,
        price: Price | None,
        rate_limit: float | None,
        stall_timeout: float | None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InvalidArguments("a model's name must be a string that is not empty")
        if not isinstance(price, Price | None):
            raise InvalidArguments(f"price= must be an actors.models.Price, not {type(price).__name__}")
        if not isinstance(settings, Mapping | None):
            raise InvalidArguments(f"settings= must be a mapping, not {type(settings).__name__}")
        self.name = name
        self.rate_limit = _positive("rate_limit", rate_limit)
        self._stall_timeout = _positive("stall_timeout", stall_timeout) or math.inf
        self._endpoint = endpoint
        self._price = price
        self._suspect_settings = list(suspect_settings(settings))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def account(self) -> Hashable:
        return self._endpoint.account(self.name)

    def price(self, usage: Usage) -> float | None:
        return cost(usage, self.name, self._endpoint.url, self._price)

    def check(self) -> None:
        self._endpoint.check()

    async def preload(self) -> None:
        if self._price is None:
            await once(load_price_list)
        with contextlib.suppress(ModelError):  # `check` reports a missing SDK.
            await once(self._endpoint.sdk.load)
            await once(self._endpoint.sdk.rehearse_error)

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    def _stalled(self) -> ModelError:
        return ModelError(f"nothing came for {self._stall_timeout:g} s (stall_timeout)", retryable=True)

    def _failure(self, error: Exception, usage: Usage | None = NO_USAGE) -> ModelError:
        """`error` with no key in it. Raise it outside `except`, since a `__context__` could quote one."""
        who, cure = f"{self.name} at {self._endpoint.host}", self._cure(error)
        return model_error(error, who, self._secrets(error), usage, cure)

    def _cure(self, error: Exception) -> str:
        return self._endpoint.cure(error)

    def _secrets(self, error: Exception | None = None) -> Secrets:
        return Secrets([*self._suspect_settings, *self._endpoint.settings(error)], mark="[key]")


def _positive(option: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, int | float) and value > 0):
        raise InvalidArguments(f"{option}= must be a number above 0, or None, not {value!r}")
    return value
