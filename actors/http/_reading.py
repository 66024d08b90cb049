"""Reading a request's body and query, within limits, into checked models."""

from __future__ import annotations

import json
from typing import Any, NoReturn, TypeVar, get_origin

import anyio
import pydantic
from starlette.requests import Request

import actors

from ._problems import Problem

Model = TypeVar("Model", bound=pydantic.BaseModel)

_BODY_SECONDS = 60


class Body(pydantic.BaseModel):
    """Nothing is coerced, and an unknown field is an error: `by` is one."""

    model_config = pydantic.ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Query(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", use_attribute_docstrings=True)


def checked(model: type[Model], data: object, what: str) -> Model:
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        found = (
            f"{'.'.join(map(str, one['loc'])) or what:.100}: {one['msg']:.200}" for one in error.errors()[:5]
        )
        raise actors.InvalidArguments("; ".join(found)) from None


def query_of(request: Request, model: type[Model]) -> Model:
    given = request.query_params
    lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}
    return checked(
        model, {key: given.getlist(key) if key in lists else given[key] for key in given}, "the query"
    )


async def body_of(request: Request, model: type[Model], limit: int) -> Model:
    """No body counts as `{}`."""
    data = await _bytes_of(request, limit)
    if data and request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise Problem(415, "unsupported_media_type", "a body must be sent as Content-Type: application/json")
    try:
        document = json.loads(data or b"{}", parse_constant=_not_json, object_pairs_hook=_unambiguous)
    except RecursionError:
        raise actors.LimitExceeded("the body is nested too deeply") from None
    except ValueError as error:
        raise Problem(400, "invalid_json", f"the body is not JSON: {error}") from None
    return checked(model, document, "the body")


async def _bytes_of(request: Request, limit: int) -> bytearray:
    data = bytearray()
    try:
        with anyio.fail_after(_BODY_SECONDS):
            while True:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise TimeoutError
                data += message.get("body", b"")
                if len(data) > limit:
                    raise actors.LimitExceeded(f"the body is over the limit of {limit:,} bytes (body_bytes=)")
                if not message.get("more_body"):
                    return data
    except TimeoutError:
        raise Problem(408, "request_timeout", f"the body did not arrive within {_BODY_SECONDS} s") from None


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) != len(pairs):
        raise ValueError("an object has the same key twice")
    return found
