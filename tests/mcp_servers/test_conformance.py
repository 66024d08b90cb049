"""The client scenarios of the MCP project's conformance suite, which `.ci/install-mcp-conformance` installs."""

import json
import re
import shlex
import sys

import pytest
import trio

import actors
from actors.messages import ToolCall
from tests import outside
from tests.mcp_servers.helping import HERE, agent_of, offered

FOLDER = outside.CACHE / "mcp-conformance"
OLD, NEW = "2025-11-25", "2026-07-28"
SCENARIOS = [
    ("initialize", OLD),
    ("tools_call", OLD),
    ("tools_call", NEW),
    ("elicitation-sep1034-client-defaults", OLD),
    ("sse-retry", OLD),
    ("json-schema-2020-12-preservation", OLD),
    ("json-schema-2020-12-preservation", NEW),
    ("json-schema-ref-no-deref", NEW),
    ("request-metadata", NEW),
    ("sep-2322-client-request-state", NEW),
    ("http-standard-headers", NEW),
    ("http-custom-headers", NEW),
    ("http-invalid-tool-headers", NEW),
]
#: The scenarios for features that the client lacks, as the manual lists them.
NOT_PASSED = ("auth/", "sep-2640-")
SAMPLES = {"string": "a", "number": 2, "integer": 2, "boolean": True}


async def suite(*arguments):
    node, script = FOLDER / "node/bin/node", FOLDER / "node_modules/.bin/conformance"
    outside.require(script.exists(), "run .ci/install-mcp-conformance")
    return await trio.run_process(
        [node, script, *arguments], capture_stdout=True, capture_stderr=True, check=False
    )


def sample(schema):
    return {name: SAMPLES[schema["properties"][name]["type"]] for name in schema.get("required", ())}


def calls_for(tools, context):
    if "toolCalls" in context:
        return [ToolCall(each["name"], each["arguments"]) for each in context["toolCalls"]]
    if "json_schema_echo" in tools:
        return [ToolCall("json_schema_echo", {"schema": tools["json_schema_2020_12_tool"].parameters})]
    return [ToolCall(name, sample(tool.parameters)) for name, tool in tools.items()]


async def act_as_client(url, context):
    """Call the server's tools, and answer its questions with no more than they require."""

    async def answer():
        async for question in runtime.questions():
            await runtime.answer(question, sample(question.schema))

    toolset = actors.mcp.http(url, approval=False)
    async with actors.open_runtime() as runtime, trio.open_nursery() as nursery:
        nursery.start_soon(answer)
        if calls := calls_for(await offered(runtime, toolset), context):
            results = await runtime.call_tools(agent_of(toolset), calls)
            assert [each.text for each in results if each.is_error] == []
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize(("scenario", "version"), SCENARIOS)
async def test_the_client_passes(scenario, version):
    async def on_relay(stream):
        await act_as_client(*json.loads(b"".join([chunk async for chunk in stream])))

    async with trio.open_nursery() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, on_relay, listeners)
        port = listeners[0].socket.getsockname()[1]
        relay = shlex.join([sys.executable, "-IS", str(HERE / "conformance_relay.py"), str(port)])
        options = "--scenario", scenario, "--spec-version", version, "--timeout", "100000", "--verbose"
        ended = await suite("client", "--command", relay, *options)
        nursery.cancel_scope.cancel()
    assert ended.stdout, ended.stderr.decode()
    checks = json.loads(ended.stdout)
    assert any(check["status"] == "SUCCESS" for check in checks)
    # The suite allows a reconnection only 200 ms of lateness, which a busy machine may exceed.
    checks = [check for check in checks if not check.get("details", {}).get("slightlyLate")]
    assert [check for check in checks if check["status"] in ("FAILURE", "WARNING")] == []


async def test_every_scenario_is_run_here_or_listed_in_the_manual():
    listed = re.findall(r"^  - (\S+)", (await suite("list", "--client")).stdout.decode(), re.M)
    assert {name for name in listed if not name.startswith(NOT_PASSED)} == dict(SCENARIOS).keys()
    manual = (outside.ROOT / "docs/mcp.md").read_text()
    for prefix in NOT_PASSED:
        assert f"| `{prefix}*` | {sum(name.startswith(prefix) for name in listed)} |" in manual
