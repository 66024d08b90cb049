"""A route as data. The app and its OpenAPI document are both made from these."""

from __future__ import annotations

import typing
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

import attrs
import pydantic

from ._access import Action

Handler: TypeAlias = Callable[..., Awaitable[Any]]


@attrs.frozen
class Operation:
    """`handler` takes the caller, then by name the path's parameters and a `body` or `query` model.

    It gives JSON that fits the schema named `gives`, an `EventStream` of such items, or any ASGI response.
    """

    method: str
    path: str
    action: Action
    gives: str
    handler: Handler
    status: int = 200
    streams: bool = False
    body: type[pydantic.BaseModel] | None = None
    query: type[pydantic.BaseModel] | None = None
    #: Whether it may be a vote, which gives 202 if the record still waits.
    votes: bool = False
    media_type: str = "application/json"


def operation(
    route: str,
    action: Action,
    gives: str,
    *,
    status: int = 200,
    streams: bool = False,
    media_type: str = "application/json",
) -> Callable[[Handler], Operation]:
    def describe(handler: Handler) -> Operation:
        method, path = route.split()
        hints = typing.get_type_hints(handler)
        return Operation(
            method,
            path,
            action,
            gives,
            handler,
            status,
            streams,
            hints.get("body"),
            hints.get("query"),
            media_type=media_type,
        )

    return describe
