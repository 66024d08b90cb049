"""The OpenAPI document, made from the same operations as the routes."""

from __future__ import annotations

import functools
import re

from pydantic.json_schema import models_json_schema

from .._views import JsonObject
from ._operations import Operation
from ._problems import MEDIA_TYPE
from ._schemas import SCHEMAS, ref

_TEMPLATE = "#/components/schemas/{model}"
_REFUSALS = {
    "401": "The caller is not known.",
    "403": "The caller may not do this, by `authorize` or by a record's approvers, or the origin is foreign.",
    "404": "It does not exist, or the caller may not read it.",
    "422": "A value does not fit.",
    "default": "Another problem.",
}
_WRITE_REFUSALS = {
    "409": "The record is decided or has changed, or the session is busy.",
    "413": "The body, or a value in it, is over a limit.",
}


def document(operations: tuple[Operation, ...], prefix: str) -> JsonObject:
    return {**_unplaced(operations), "servers": [{"url": prefix or "/"}]}


@functools.cache
def _unplaced(operations: tuple[Operation, ...]) -> JsonObject:
    bodies = dict.fromkeys(one.body for one in operations if one.body is not None)
    _, made = models_json_schema([(body, "validation") for body in bodies], ref_template=_TEMPLATE)
    schemas, paths = made["$defs"] | SCHEMAS, dict[str, JsonObject]()
    for one in operations:
        paths.setdefault(one.path, {})[one.method.lower()] = _described(one, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "actors", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(one: Operation, schemas: JsonObject) -> JsonObject:
    described = {
        "operationId": one.handler.__name__,
        "summary": one.handler.__doc__ or "",
        "parameters": _parameters(one, schemas),
        "responses": _responses(one),
    }
    if one.body is not None:
        required = any(field.is_required() for field in one.body.model_fields.values())
        content = {"application/json": {"schema": ref(one.body.__name__)}}
        described["requestBody"] = {"required": required, "content": content}
    return described


def _parameters(one: Operation, schemas: JsonObject) -> list[JsonObject]:
    text = {"type": "string"}
    found = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"{(\w+)}", one.path)
    ]
    if one.query is not None:
        query = one.query.model_json_schema(ref_template=_TEMPLATE)
        schemas.update(query.get("$defs", {}))
        found += [
            {"name": name, "in": "query", "schema": schema} for name, schema in query["properties"].items()
        ]
    if one.streams and one.method == "GET":
        found.append({"name": "Last-Event-ID", "in": "header", "schema": text})
    return found


def _responses(one: Operation) -> JsonObject:
    about = "Server-sent events, each with this as its data." if one.streams else "Done."
    media_type = "text/event-stream" if one.streams else one.media_type
    responses = {str(one.status): {"description": about, "content": {media_type: {"schema": ref(one.gives)}}}}
    if one.votes:
        responses["202"] = responses["200"] | {
            "description": "The vote is counted, and the record still waits."
        }
    for status, meaning in sorted((_REFUSALS | (_WRITE_REFUSALS if one.method == "POST" else {})).items()):
        responses[status] = {"description": meaning, "content": {MEDIA_TYPE: {"schema": ref("Problem")}}}
    return responses
