"""Reading a request's body and query, within limits, into checked models.

pydantic cannot pause, and it reports every fault that it finds. So no model here lets it walk a value of any
size: objects are taken as they are, lists have a length and stop at their first fault, and names are short.
"""

from __future__ import annotations

import itertools
from typing import Annotated, Any, TypeAlias, TypeVar, get_origin

import anyio
import attrs
import pydantic
from starlette.requests import Request

import actors

from .._pacing import Pace
from . import _json_in
from ._problems import Problem

Model = TypeVar("Model", bound=pydantic.BaseModel)

_BODY_SECONDS = 60
# A small value takes 25 times its bytes once it is decoded, so the bytes alone do not bound the memory.
_MOST_VALUES = 1_000_000
_BYTES_FOR_A_VALUE = 8
_QUERY_BYTES = 64 * 1024
_QUERY_FIELDS = 200
_FAULTS_SHOWN = 5

Name: TypeAlias = Annotated[str, pydantic.Field(max_length=1_000)]
Object: TypeAlias = pydantic.InstanceOf[dict[str, Any]]


class Body(pydantic.BaseModel):
    """Nothing is coerced, and an unknown field is an error: `by` is one."""

    model_config = pydantic.ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _with_few_unknown_fields(cls, data: object) -> object:
        if not isinstance(data, dict) or len(data) <= len(cls.model_fields):
            return data
        unknown = itertools.islice((key for key in data if key not in cls.model_fields), _FAULTS_SHOWN)
        return {key: data[key] for key in (*cls.model_fields, *unknown) if key in data}


class Query(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", use_attribute_docstrings=True)


def checked(model: type[Model], data: object, what: str) -> Model:
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        found = (
            f"{'.'.join(map(str, one['loc'])) or what:.100}: {_message(one):.200}"
            for one in error.errors()[:_FAULTS_SHOWN]
        )
        raise actors.InvalidArguments("; ".join(found)) from None


def _message(fault: Any) -> str:
    """pydantic names the Python class that it expected, which means nothing to a client."""
    return "Input should be an object" if fault["type"] in ("model_type", "is_instance_of") else fault["msg"]


def query_of(request: Request, model: type[Model]) -> Model:
    raw = request.scope["query_string"]
    if len(raw) > _QUERY_BYTES or raw.count(b"&") >= _QUERY_FIELDS:
        raise actors.LimitExceeded(
            f"the query is over the limit of {_QUERY_BYTES:,} bytes and {_QUERY_FIELDS} fields"
        )
    given = request.query_params
    lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}
    return checked(
        model, {key: given.getlist(key) if key in lists else given[key] for key in given}, "the query"
    )


@attrs.frozen
class BodyReader:
    """Reads the bodies of one app. Large ones are decoded in turn, so only one of them is half made."""

    limit: int
    _turn: anyio.Lock = attrs.field(init=False, factory=anyio.Lock)

    async def read(self, request: Request, model: type[Model]) -> Model:
        """No body counts as `{}`."""
        data = await self._bytes_of(request)
        media_type = request.headers.get("content-type", "").split(";")[0].strip().lower()
        if data and media_type != "application/json":
            raise Problem(
                415, "unsupported_media_type", "a body must be sent as Content-Type: application/json"
            )
        if len(data) <= _json_in.SLICE:
            return await _decoded(data or b"{}", model)
        async with self._turn:
            most = max(_MOST_VALUES, self.limit // _BYTES_FOR_A_VALUE)
            if await _json_in.count_values(data) > most:
                raise actors.LimitExceeded(f"the body is over the limit of {most:,} values (body_bytes=)")
            return await _decoded(data, model)

    async def _bytes_of(self, request: Request) -> bytearray:
        data, pace = bytearray(), Pace()
        with anyio.move_on_after(_BODY_SECONDS):
            while (message := await request.receive())["type"] != "http.disconnect":
                if len(data) + len(chunk := message.get("body", b"")) > self.limit:
                    raise actors.LimitExceeded(
                        f"the body is over the limit of {self.limit:,} bytes (body_bytes=)"
                    )
                data += chunk
                if not message.get("more_body"):
                    return data
                await pace.step()
        raise Problem(408, "request_timeout", f"the body did not arrive within {_BODY_SECONDS} s")


async def _decoded(data: bytes | bytearray, model: type[Model]) -> Model:
    try:
        text = data.decode("utf-8-sig", "surrogatepass")
        document = await _json_in.decode(text, getattr(model, "only_last_of", None))
    except RecursionError:
        raise actors.LimitExceeded("the body is nested too deeply") from None
    except ValueError as error:
        raise Problem(400, "invalid_json", f"the body is not JSON: {error}") from None
    return checked(model, document, "the body")
