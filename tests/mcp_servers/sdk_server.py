"""A server on the official SDK. Run as a program, it speaks stdio."""

import anyio
import mcp_types as types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel


class Name(BaseModel):
    name: str


def build(started=None, stopped=None):
    server = MCPServer("sdk", log_level="CRITICAL")

    @server.tool()
    async def add(a: int, b: int) -> dict[str, int]:
        return {"sum": a + b}

    @server.tool()
    async def version(ctx: Context) -> str:
        return ctx.protocol_version

    @server.tool()
    async def header(name: str, ctx: Context) -> str:
        return ctx.headers[name]

    @server.tool()
    async def ask(question: str, ctx: Context) -> str | types.InputRequiredResult:
        if ctx.protocol_version < "2026":
            return (await ctx.elicit(question, Name)).data.name
        if ctx.input_responses:
            return ctx.input_responses["name"].content["name"]
        params = types.ElicitRequestFormParams(message=question, requested_schema=Name.model_json_schema())
        return types.InputRequiredResult(input_requests={"name": types.ElicitRequest(params=params)})

    @server.tool()
    async def hang() -> str:
        started.set()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()

    @server.tool()
    async def grow(ctx: Context) -> str:
        server.add_tool(lambda: "new", name="grown")
        await ctx.notify_tools_changed()
        return "grew"

    return server


if __name__ == "__main__":
    build().run()
