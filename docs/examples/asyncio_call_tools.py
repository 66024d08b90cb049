"""An asyncio program keeps its own agent loop, and takes its tool calls through the gate and the journal."""

import asyncio

import actors
from actors.messages import ToolCall


class Shop:
    """Stands for what belongs to the host's loop, such as a connection pool."""

    def __init__(self):
        self.lock = asyncio.Lock()
        self.paid = {"A1": 1200, "B2": 90_000}


@actors.tool(effect="read")
async def look_up(ctx: actors.ToolContext[Shop], order: str) -> int:
    """The cents that were paid for an order."""
    async with ctx.deps.lock:
        return ctx.deps.paid[order]


@actors.tool(approval=True)
async def refund(ctx: actors.ToolContext[Shop], order: str) -> str:
    """Refund an order."""
    async with ctx.deps.lock:
        return f"refunded {ctx.deps.paid.pop(order)} cents"


agent = actors.Agent("support", tools=[look_up, refund])


async def review(runtime, shop):
    async for approval in runtime.approvals():
        if shop.paid[approval.reviewed_arguments["order"]] < 5000:
            await runtime.approve(approval, by="small-refunds")
        else:
            await runtime.deny(approval, by="small-refunds", reason="too large")


async def main():
    shop = Shop()
    # What the host's own model asked for in one turn.
    calls = [
        ToolCall("look_up", {"order": "B2"}, "call_1"),
        ToolCall("refund", {"order": "A1"}, "call_2"),
        ToolCall("refund", {"order": "B2"}, "call_3"),
    ]
    async with actors.aio.open_runtime(agents=[agent], deps=shop) as runtime, asyncio.TaskGroup() as tasks:
        reviewer = tasks.create_task(review(runtime, shop))
        async with asyncio.timeout(60):
            results = await runtime.call_tools(agent, calls)
        reviewer.cancel()
    for result in results:
        print(result.id, result.text)


if __name__ == "__main__":
    asyncio.run(main())
