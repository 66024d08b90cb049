"""What the tests of all three adapters use."""

import asyncio
import contextlib

import actors

ASK = actors.Policy(ask=["refund"])
REFUND = ("refund", {"order": "7"}, "call-1")
EDITED = 'A reviewer edited this call. Its arguments were changed to {"order": "8"}.'


def refunds():
    """A tool, and the list of the orders that it has refunded."""
    orders = []

    async def refund(order: str) -> str:
        """Refund an order."""
        orders.append(order)
        return f"refunded {order}"

    return refund, orders


async def decided(runtime, work, decide="approve", *arguments, **options):
    """What `work` gives, once the next approval has been decided in this way."""
    task = asyncio.ensure_future(work)
    asking = asyncio.ensure_future(anext(runtime.approvals()))
    await asyncio.wait([task, asking], return_when=asyncio.FIRST_COMPLETED)
    if not asking.done():
        asking.cancel()
        raise AssertionError(f"no approval was asked for, and the work gave {task.result()}")
    await getattr(runtime, decide)(asking.result(), *arguments, **options)
    return await task


async def first_resumable(gate):
    async with contextlib.aclosing(gate.resumable()) as resumable:
        return await anext(resumable)


async def stored_results(runtime):
    return [(await (await runtime.get(run.run_id)).state()).results[0] for run in await runtime.runs()]
