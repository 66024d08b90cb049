"""A call of an MCP server's tool on stdio, directly and through `actors gateway` with a policy that allows it.

The client and the server use no SDK, so that they cost next to nothing. Each call is a write with new arguments.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from ..work import expect

_WARM_UP = 20
_SERVER = """
import json, sys

for line in sys.stdin:
    message = json.loads(line)
    params = message.get("params", {})
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "echo", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": params.get("arguments", {}).get("text")}]},
    }
    reply = {"error": {"code": -32601, "message": "Method not found"}}
    if message["method"] in results:
        reply = {"result": results[message["method"]]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


async def measure(contender, store, *, calls):
    folder, server = Path(store.address).parent, [sys.executable, "-c", _SERVER]
    (folder / "mcp.json").write_text(json.dumps({"command": server[0], "args": server[1:]}))
    (folder / "policy.toml").write_text('default = "allow"')
    options = ["--mcp", folder / "mcp.json", "--policy", folder / "policy.toml", "--journal", store.address]
    direct_ms, _ = _time_calls(server, calls, folder)
    through_ms, cpu_ms = _time_calls([sys.executable, "-m", "actors", "gateway", *options], calls, folder)
    return {
        "added_ms": through_ms - direct_ms,
        "direct_ms": direct_ms,
        "through_ms": through_ms,
        "gateway_cpu_ms": cpu_ms,
    }


def _time_calls(command, calls, folder):
    """The median time of a call, and the process's mean CPU time for one."""
    pipe, environment = subprocess.PIPE, os.environ | {"XDG_STATE_HOME": str(folder)}
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
    ) as process:

        def send(**message):
            process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())["result"] if "id" in message else None

        def call(number):
            began = time.perf_counter()
            result = send(
                id=number, method="tools/call", params={"name": "echo", "arguments": {"text": str(number)}}
            )
            expect("the result", result, {"content": [{"type": "text", "text": str(number)}]})
            return 1000 * (time.perf_counter() - began)

        def cpu_ms():
            return 1000 * sum(psutil.Process(process.pid).cpu_times()[:2])

        about = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "timer", "version": "1"},
        }
        send(id="first", method="initialize", params=about)
        send(method="notifications/initialized")
        for number in range(_WARM_UP):
            call(number)
        spent = cpu_ms()
        times = [call(_WARM_UP + number) for number in range(calls)]
        return statistics.median(times), (cpu_ms() - spent) / calls
