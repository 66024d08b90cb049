"""`actors gateway`: an MCP server in front of other MCP servers, whose tool calls pass the gate.

It uses the runtime's public names, and the connections of `actors.mcp`. The command is its interface.

    _stdio, _http   carry messages to and from clients
    _server         gives each request to the part that answers it
    _gating         takes a tool call through `runtime.guard`, as the run that `_call_runs` names
    _relaying       passes prompts, resources and completions on
    _exchange       a request at work on a server, which may outlast the client's wait for it
    _catalog        the servers as one, each of which is an `_upstream`
    _changes        tells clients of what the servers announce
"""

__all__: list[str] = []
