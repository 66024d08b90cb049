"""The form of a pydantic model. pydantic itself is never imported here."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ..._core.data.validation import validation_error
from ..._core.data.values import Json, JsonObject, canonical, plain
from .form import MAX_DEPTH, Form, Mismatch, validator_mismatch


def model_form(model: Any, definitions: JsonObject) -> Form:
    """The model's own schema and validators. What the schema refers to is added to `definitions`."""
    own = _schema(model, "#/$defs/{model}")
    prefix = f"{model.__name__}{len(definitions) or ''}_"
    schema = _schema(model, f"#/$defs/{prefix}{{model}}")
    definitions.update({prefix + name: part for name, part in schema.pop("$defs", {}).items()})
    _check_nothing_is_lost(model)

    def parse(value: Json) -> Any:
        # The schema goes first, because pydantic would take `true` for 1 and drop unknown keys.
        if problem := validation_error(own, value):
            raise Mismatch(problem)
        try:
            return model.model_validate_json(json.dumps(value))
        except Exception as error:
            raise validator_mismatch(error) from error

    return Form(schema, parse)


def _schema(model: Any, template: str, mode: str = "validation") -> JsonObject:
    try:
        schema: JsonObject = plain(model.model_json_schema(ref_template=template, mode=mode), MAX_DEPTH)
    except Exception as error:
        raise TypeError(f"pydantic has no schema for {model.__name__}: {error}") from error
    for _, part in _objects(schema):
        part.setdefault("additionalProperties", False)
    return schema


def _objects(schema: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    for name, part in [("", schema), *schema.get("$defs", {}).items()]:
        if "properties" in part:
            yield name, part


def _check_nothing_is_lost(model: Any) -> None:
    """A reviewer must see all that a call runs on, so whatever the model reads it must also write."""
    written = dict(_objects(_schema(model, "{model}", "serialization")))
    for owner, part in _objects(_schema(model, "{model}")):
        for name, field in part["properties"].items():
            hidden = '"writeOnly":true' in canonical(field)
            if hidden or name not in written.get(owner, part)["properties"]:
                raise TypeError(
                    f"{owner or model.__name__}.{name} would be lost when it is stored: "
                    "it is secret, excluded, or written under another alias"
                )
