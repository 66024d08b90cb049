import json
import subprocess
import sys
import uuid
from pathlib import Path

import trio

import actors
from actors.testing import ScriptedModel

HERE = Path(__file__).parent


class Plain:
    """Toolsets on `plain_server.py`, and what their processes have heard."""

    def __init__(self, folder):
        self.log = folder / "heard.jsonl"
        self.log.touch()

    def __call__(self, *quirks, **options):
        options = {"name": "plain", "approval": False} | options
        return actors.mcp.stdio(sys.executable, "-IS", HERE / "plain_server.py", self.log, *quirks, **options)

    def heard(self, key):
        entries = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [entry[key] for entry in entries if key in entry]

    def calls(self):
        return [params["name"] for params in self.heard("params") if "arguments" in params]


def agent_of(*tools, turns=(), **options):
    return actors.Agent(name="helper", model=ScriptedModel(*turns, "done"), tools=tools, **options)


async def results(toolset, *calls):
    async with actors.open_runtime() as runtime:
        return await runtime.call_tools(agent_of(toolset), calls)


async def offered(runtime, *toolsets):
    """The tools that a model is told of, by name."""
    specs = {}

    def look(request):
        specs.update((tool.name, tool) for tool in request.tools)
        return "done"

    agent = actors.Agent(name=uuid.uuid4().hex, model=ScriptedModel(look), tools=toolsets)
    state = await runtime.run(agent, "go")
    assert state.error is None
    return specs


async def until(condition):
    """Another process gives no event to wait on."""
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.01)


def processes():
    """The parent of each live process."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True)
    rows = map(str.split, table.stdout.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}
