"""What a test tells the server to say, and what the server tells it of a request."""

import hashlib
import json
import re

import attrs


@attrs.frozen
class Call:
    """`arguments` may be raw text. With no `id` the server makes a fresh one."""

    name: str
    arguments: object = attrs.Factory(dict)
    id: str | None = None

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@attrs.frozen
class Think:
    """Reasoning, which the server signs and expects back with the calls that follow it."""

    text: str
    redacted: bool = False
    #: The server fills this in from `Seen.prefix`.
    prefix: str = ""


@attrs.frozen
class Turn:
    """`finish` is stop, length or refusal. `usage` is input (all of it), output, and input that was cached.

    `fault` strikes after the last delta: "break" drops the connection, "end" ends the response cleanly,
    "error" sends an error event, and "stall" waits until the client hangs up. `pings` are sent first, one
    every 20 ms.
    """

    parts: list = attrs.field(converter=lambda parts: parts if isinstance(parts, list) else [parts])
    finish: str = "stop"
    usage: tuple = (10, 5, 0)
    fault: str | None = None
    pings: int = 0


@attrs.frozen
class Fail:
    """An HTTP error. `error` holds more fields for the error object."""

    status: int
    message: str = "Something went wrong."
    headers: dict = attrs.Factory(dict)
    error: dict = attrs.Factory(dict)


@attrs.frozen
class Raw:
    """Events sent as they are: objects, or text for the `data:` field."""

    events: list
    content_type: str = "text/event-stream"


@attrs.define
class Seen:
    """A request: as it came (`body`, `headers`), and in terms that are the same for every API."""

    api: str
    body: dict
    headers: dict
    system: str = ""
    step: int = 0
    #: The text of the user's and the assistant's turns, in order.
    texts: list = attrs.Factory(list)
    calls: list = attrs.Factory(list)
    ids: set = attrs.Factory(set)
    results: list = attrs.Factory(list)
    images: list = attrs.Factory(list)
    reasoning: list = attrs.Factory(list)
    #: Each tool's name and schema.
    tools: dict = attrs.Factory(dict)
    #: The schema that the server was asked to enforce.
    output_schema: dict | None = None
    ends_with_results: bool = False
    #: For Anthropic, a digest of all that has been read so far, to which a thinking block is bound.
    prefix: str = ""


class Rejected(Exception):
    """The provider would refuse the request."""

    def __init__(self, message, status):
        super().__init__(message)
        self.status = status


def insist(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


def insist_on_name(name):
    insist(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"invalid tool name {name!r}")


def insist_on_id(id, pattern, seen):
    insist(re.fullmatch(pattern, id), f"invalid call id {id!r}")
    insist(id not in seen.ids, f"call ids must be unique: {id!r}")
    seen.ids.add(id)


def insist_on_tool(name, schema, seen):
    insist_on_name(name)
    insist(schema.get("type") == "object" and "properties" in schema, "a tool's schema must be an object")
    insist(not {"anyOf", "oneOf", "allOf", "enum", "const", "not"} & schema.keys(), "not allowed at a root")
    for node in objects(schema) if seen.api != "anthropic" else ():
        invalid = f"Invalid schema for function '{name}': "
        insist(
            node.get("type") != "array" or isinstance(node.get("items"), dict),
            invalid + "array schema missing items.",
        )
        pattern = node["pattern"] if isinstance(node.get("pattern"), str) else ""
        insist(
            not re.search(r"\(\?<?[=!]", pattern), "Invalid JSON schema: regex lookaround is not supported."
        )
        insist("\\p{" not in pattern, invalid + f"{pattern!r} is not a 'regex'.")
        insist(not isinstance(node.get("required"), bool), invalid + "True is not of type 'array'.")
    seen.tools[name] = schema


def objects(value):
    """Every JSON object in `value`."""
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects(item)


def signature(api, text):
    return hashlib.sha256(ascii((api, text)).encode()).hexdigest()


def pieces(text):
    """`text` as a stream would deliver it."""
    return re.findall(r"\s*\S{1,12}|\s+", text)


def default(seen):
    if seen.tools and not seen.ends_with_results:
        name, schema = next(iter(seen.tools.items()))
        return Call(name, fitting(schema))
    told = re.search(r"Its JSON Schema: (.*)$", seen.system)
    schema = seen.output_schema or (told and json.loads(told[1]))
    return json.dumps(fitting(schema)) if schema else "Done."


def fitting(schema, root=None):
    """A small value that fits a JSON Schema of the everyday kind."""
    root = root or schema
    if not isinstance(schema, dict):
        return "7"
    if "$ref" in schema:
        return fitting(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return fitting(choices[0], root)
    kind = schema.get("type", "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "object":
            return {key: fitting(schema["properties"][key], root) for key in schema.get("required", ())}
        case "array":
            return [fitting(schema.get("items", {}), root) for _ in range(schema.get("minItems", 0))]
        case "integer" | "number":
            return min(max(7, schema.get("minimum", 7)), schema.get("maximum", 10**9))
        case other:
            return {"boolean": True, "null": None}.get(other, "7")
