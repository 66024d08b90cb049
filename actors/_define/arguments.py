"""The value that a call's tool is given, and whether it is still the one that was reviewed."""

from __future__ import annotations

from .._core.data import inputs
from .._core.data.limits import Limits
from .._core.data.values import JsonObject, same
from .._core.fold.call import Call
from .schema import reparsing
from .schema.shape import Shape


def parse_call(call: Call, shape: Shape, limits: Limits) -> reparsing.Parsed:
    """A call that has been reviewed or attempted gets the arguments that it had then, if the tool allows."""
    given = call.given if type(call.given) is dict else inputs.arguments_of(call.given, limits)
    if not call.fixed:
        parsed = reparsing.parse(shape, given)
        if parsed.form != given:
            inputs.argument(parsed.form, "arguments with their defaults", limits)
        return parsed
    if call.approval is None or (call.approval.again and call.approval.schema == shape.schema):
        return reparsing.parse_again(shape, given, call.arguments)
    if call.approval.schema != shape.schema:
        return reparsing.parse(shape, given)
    parsed = reparsing.parse_reviewed(shape, given, call.arguments)
    if call.edited and not same(parsed.form, call.arguments):
        # The edit may not have found its place in what the model gave, as in a set, which is shown sorted.
        return reparsing.parse(shape, call.arguments)
    return parsed


def has_changed(call: Call, shape: Shape, arguments: JsonObject) -> bool:
    """Whether a deploy stands between a call and its approval. An edit that never parsed to itself is none."""
    if call.approval is None or same(arguments, call.arguments):
        return False
    return not call.edited or call.approval.schema != shape.schema
