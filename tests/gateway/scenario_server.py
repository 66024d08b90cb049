"""A server on the official SDK with the tools, prompts and resources that the conformance suite asks for by name."""

import base64
import json
from typing import Annotated

import anyio
import mcp_types as types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.prompts.base import UserMessage
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from pydantic import Field

DATA = base64.b64encode(b"bytes").decode()
IMAGE = types.ImageContent(data=DATA, mime_type="image/png")
TEXT = types.TextContent(text="Some text.")
STRING = {"type": "string"}
TITLED = [{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]
PLAIN = STRING | {"enum": ["a", "b"]}

FORMS = {
    "test_elicitation_sep1034_defaults": {
        "name": STRING | {"default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": PLAIN,
        "titledSingle": STRING | {"oneOf": TITLED},
        "legacyEnum": PLAIN | {"enumNames": ["A", "B"]},
        "untitledMulti": {"type": "array", "items": PLAIN},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}
WIDE_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}},
    "properties": {"name": STRING, "address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


def form(**fields):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message="Tell me.", requested_schema=schema)
    )


def embedded(uri):
    return types.EmbeddedResource(
        resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="In.")
    )


NAME, CONFIRM = form(name=STRING), form(ok={"type": "boolean"})
SAMPLE = types.CreateMessageRequest(
    params=types.CreateMessageRequestParams(
        messages=[types.SamplingMessage(role="user", content=TEXT)], max_tokens=9
    )
)
CONTENT = {
    "test_simple_text": [TEXT],
    "test_image_content": [IMAGE],
    "test_audio_content": [types.AudioContent(data=DATA, mime_type="audio/wav")],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [TEXT, IMAGE, embedded("test://mixed-content-resource")],
    "json_schema_2020_12_tool": [TEXT],
    "test_logging_tool": [TEXT],
    # The SDK has no tasks. With these tools, the scenarios for tasks fail for that, and not for an unknown name.
    **{name: [TEXT] for name in ("greet", "slow_compute", "failing_job", "protocol_error_job")},
    **{name: [TEXT] for name in ("confirm_delete", "multi_input", "test_tool_with_task")},
}
#: For each tool that asks from protocol 2026-07-28, its rounds of questions.
ROUNDS = {
    "elicitation": [{"user_name": NAME}],
    "sampling": [{"capital_question": SAMPLE}],
    "list_roots": [{"client_roots": types.ListRootsRequest()}],
    "request_state": [{"confirm": CONFIRM}],
    "tampered_state": [{"confirm": CONFIRM}],
    "multiple_inputs": [{"user_name": NAME, "greeting": SAMPLE, "client_roots": types.ListRootsRequest()}],
    "multi_round": [{"step1": NAME}, {"step2": form(color=STRING)}],
}


def giving(content):
    async def tool() -> types.CallToolResult:
        return types.CallToolResult(content=content)

    return tool


def eliciting(fields):
    async def tool(ctx: Context, message: str = "Tell me.") -> str:
        schema = {"type": "object", "properties": fields}
        return (await ctx.session.elicit_form(message, schema, ctx.request_id)).model_dump_json()

    return tool


def asking(rounds):
    async def tool(ctx: Context) -> str | types.InputRequiredResult:
        at, answers = int(ctx.request_state or 0), ctx.input_responses or {}
        at += rounds[at].keys() <= answers.keys()
        if at == len(rounds):
            return f"state-ok: {[getattr(each, 'content', None) for each in answers.values()]}"
        return types.InputRequiredResult(input_requests=rounds[at], request_state=str(at))

    return tool


def build():
    server = MCPServer("scenarios", version="1", instructions="For the suite.", log_level="CRITICAL")
    tools = {
        **{name: giving(content) for name, content in CONTENT.items()},
        **{name: eliciting(fields) for name, fields in FORMS.items()},
        **{f"test_input_required_result_{name}": asking(rounds) for name, rounds in ROUNDS.items()},
        "test_elicitation": eliciting({"username": STRING, "email": STRING}),
        "test_streaming_elicitation": asking([{"user_name": NAME}]),
    }
    for name, function in tools.items():
        server.add_tool(function, name=name, description=name)
    server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = WIDE_SCHEMA
    add_tools(server)
    add_resources(server)
    add_prompts(server)
    return server


def add_tools(server):
    tool = server.tool(description="A tool.")

    @tool
    async def test_error_handling() -> str:
        raise RuntimeError("on purpose")

    @tool
    async def test_tool_with_logging(ctx: Context) -> str:
        for step in range(3):
            entry = types.LoggingMessageNotificationParams(level="info", data=f"step {step}")
            await ctx.session.send_notification(
                types.LoggingMessageNotification(params=entry), ctx.request_id
            )
            await anyio.sleep(0.02)
        return "logged"

    @tool
    async def test_tool_with_progress(ctx: Context) -> str:
        for done in (0, 50, 100):
            await ctx.report_progress(done, 100)
            await anyio.sleep(0.02)
        return "done"

    @tool
    async def test_reconnection() -> str:
        return "done"

    @tool
    async def test_sampling(prompt: str, ctx: Context) -> str:
        return (
            await ctx.session.send_request(SAMPLE, types.CreateMessageResult, None, related(ctx))
        ).content.text

    @tool
    async def test_header(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    @tool
    async def test_missing_capability(ctx: Context) -> str:
        if ctx.client_capabilities.sampling is None:
            needed = {"requiredCapabilities": {"sampling": {}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "It needs sampling.", needed)
        return "fine"

    @tool
    async def test_input_required_result_capabilities(ctx: Context) -> types.InputRequiredResult:
        questions = {"sampling": SAMPLE, "elicitation": NAME}
        asked = {
            key: each for key, each in questions.items() if getattr(ctx.client_capabilities, key) is not None
        }
        return types.InputRequiredResult(input_requests=asked)

    @tool
    async def test_trigger_tool_change(ctx: Context) -> str:
        await ctx.notify_tools_changed()
        return "told"

    @tool
    async def test_trigger_prompt_change(ctx: Context) -> str:
        await ctx.notify_prompts_changed()
        return "told"

    @tool
    async def touch(uri: str, ctx: Context) -> str:
        await ctx.notify_resource_updated(uri)
        await ctx.session.send_resource_updated(uri)
        return "told"


def related(ctx):
    return ServerMessageMetadata(related_request_id=ctx.request_id)


def add_resources(server):
    server.resource("test://static-text", name="text", description="Text.")(lambda: "Some text.")
    server.resource("test://static-binary", name="bytes", description="Bytes.")(lambda: b"bytes")
    server.resource("test://watched-resource", name="watched", description="Watched.")(lambda: "Watched.")

    @server.resource("test://template/{id}/data")
    async def data(id: str) -> str:
        return json.dumps({"id": id})

    async def agree(ctx, params):
        return {}

    for method, params in {
        "logging/setLevel": types.SetLevelRequestParams,
        "resources/subscribe": types.SubscribeRequestParams,
        "resources/unsubscribe": types.UnsubscribeRequestParams,
    }.items():
        server._lowlevel_server.add_request_handler(method, params, agree)


def add_prompts(server):
    prompt = server.prompt(description="A prompt.")

    @prompt
    async def test_simple_prompt() -> str:
        return "Say something."

    @prompt
    async def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
        return f"Say {arg1} and {arg2}."

    @prompt
    async def test_prompt_with_embedded_resource(resourceUri: str) -> list[UserMessage]:
        return [UserMessage(embedded(resourceUri))]

    @prompt
    async def test_prompt_with_image() -> list[UserMessage]:
        return [UserMessage(IMAGE)]

    @prompt
    async def test_input_required_result_prompt(ctx: Context) -> str | types.InputRequiredResult:
        if "user_context" in (ctx.input_responses or {}):
            return str(ctx.input_responses["user_context"].content)
        return types.InputRequiredResult(input_requests={"user_context": form(context=STRING)})

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[f"{argument.value}is"])
