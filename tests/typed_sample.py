"""What a user's type checker sees. It is checked, never run.

`mypy --strict` reports an ignore that is not needed, so each one marks a mistake that must be caught.
"""

from dataclasses import dataclass
from typing import assert_type

import actors
from actors.records import ApprovalRecord


@dataclass
class Invoice:
    total: int


@dataclass
class Shop:
    currency: str


@actors.tool
def add(a: int, b: int = 1) -> int:
    return a + b


@actors.tool(approval=True)
async def refund(ctx: actors.ToolContext[Shop], order: int) -> str:
    assert_type(ctx.deps, Shop)
    print(ctx.deps.curency)  # type: ignore[attr-defined]
    return ctx.deps.currency


clerk = actors.Agent("clerk", model=actors.models.OpenAI("m"), tools=[add, refund], output=Invoice)
assert_type(clerk, actors.Agent[Invoice])


async def a_tool_keeps_its_signature(ctx: actors.ToolContext[Shop], other: actors.ToolContext[int]) -> None:
    assert_type(add(1, b=2), int)
    assert_type(await refund(ctx, order=7), str)
    add("1")  # type: ignore[arg-type]
    await refund(ctx)  # type: ignore[call-arg]
    await refund(other, 7)  # type: ignore[arg-type]


async def the_output_type_reaches_the_state() -> None:
    async with actors.open_runtime() as runtime:
        state = await runtime.run(clerk, "Go")
        assert_type(state, actors.RunState[Invoice])
        assert_type(state.structured_output, Invoice | None)
        run = await runtime.start(clerk, "Go")
        assert_type(run, actors.Run[Invoice])
        assert_type(await run.wait(), actors.RunState[Invoice])


async def asyncio_has_the_same_types() -> None:
    async with actors.aio.open_runtime() as runtime:
        assert_type(await runtime.run(clerk, "Go"), actors.RunState[Invoice])
        async for approval in runtime.approvals():
            assert_type(await runtime.approve(approval), ApprovalRecord)


async def a_misspelling_is_an_error(runtime: actors.Runtime) -> None:
    actors.Agnet("clerk")  # type: ignore[attr-defined]
    actors.models.OpenAi("m")  # type: ignore[attr-defined]
    actors.Agent("clerk", tool=[add])  # type: ignore[call-overload]
    actors.tool(effect="raed")  # type: ignore[call-overload]
    await runtime.start(clerk, "Go", if_busy="wait")  # type: ignore[arg-type]
