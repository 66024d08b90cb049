"""An MCP server on stdio with one tool. It is written out, as the SDK takes seconds to import."""

import json
import sys


def reply(method, params):
    if method == "initialize":
        server = {"name": "till", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": server,
        }
    if method == "tools/list":
        schema = {"type": "object", "properties": {"cents": {"type": "integer"}}}
        return {"tools": [{"name": "ring", "inputSchema": schema}]}
    if method == "tools/call":
        with open("effects", "a") as file:
            print("ring", params["arguments"]["cents"], file=file)
        return {"content": [{"type": "text", "text": "rung"}]}
    return None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = reply(request["method"], request.get("params"))
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
