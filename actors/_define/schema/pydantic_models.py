"""The form of what is pydantic's to read: its models and other types, and hints with its validators."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from ..._core.data.validation import validation_error
from ..._core.data.values import Json, JsonObject, canonical, plain
from .form import MAX_DEPTH, Form, Mismatch, validator_mismatch


def pydantic_form(hint: Any, name: str, definitions: JsonObject) -> Form:
    """pydantic's schema and validators. What the schema refers to is added to `definitions`, under `name`."""
    prefix = f"{name}{len(definitions) or ''}_"
    describe: Callable[..., Any]
    validate: Callable[..., Any]
    try:
        import pydantic

        if isinstance(hint, type) and issubclass(hint, pydantic.BaseModel):  # It may override these two.
            describe, validate = hint.model_json_schema, hint.model_validate_json
        else:
            adapter = pydantic.TypeAdapter(hint)
            describe, validate = adapter.json_schema, adapter.validate_json
        own, written = _schema(describe, ""), _schema(describe, "", "serialization")
        schema = _schema(describe, prefix)
    except Exception as error:
        raise TypeError(f"it takes pydantic to read {hint!r}, and that failed: {error}") from error
    _check_nothing_is_lost(name, own, written)
    definitions.update({prefix + key: part for key, part in schema.pop("$defs", {}).items()})

    def parse(value: Json) -> Any:
        # The schema goes first, because pydantic would take `true` for 1 and drop unknown keys.
        if problem := validation_error(own, value):
            raise Mismatch(problem)
        try:
            return validate(json.dumps(value))
        except Exception as error:
            raise validator_mismatch(error) from error

    return Form(schema, parse)


def _schema(describe: Callable[..., Any], prefix: str, mode: str = "validation") -> JsonObject:
    schema: JsonObject = plain(describe(ref_template=f"#/$defs/{prefix}{{model}}", mode=mode), MAX_DEPTH)
    for _, part in _objects(schema):
        part.setdefault("additionalProperties", False)
    return schema


def _objects(schema: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    for name, part in [("", schema), *schema.get("$defs", {}).items()]:
        if "properties" in part:
            yield name, part


def _check_nothing_is_lost(name: str, read: JsonObject, written: JsonObject) -> None:
    """A reviewer must see all that a call runs on, so whatever pydantic reads it must also write."""
    outputs = dict(_objects(written))
    lost = [
        f"{owner or name}.{key}"
        for owner, part in _objects(read)
        for key, field in part["properties"].items()
        if _is_secret(field) or key not in outputs.get(owner, part)["properties"]
    ]
    if lost or _is_secret(read):
        raise TypeError(
            f"{lost[0] if lost else name} would be lost when it is stored: "
            "it is secret, excluded, or written under another alias"
        )


def _is_secret(schema: JsonObject) -> bool:
    return '"writeOnly":true' in canonical(schema)
