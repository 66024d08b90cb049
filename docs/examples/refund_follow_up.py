"""A refund waits for approval while the conversation goes on, and the agent follows it up three days later.

    python refund_follow_up.py

The model is a script and the clock is Trio's mock one, so it needs no key and the three days take a moment.
"""

import trio
import trio.testing

import actors
from actors.journals import MemoryJournal
from actors.testing import ScriptedModel, call

DAY = 86_400


@actors.tool(approval=True, background=True)
async def refund(order: str) -> str:
    """Refund an order."""
    return f"refunded order {order}"


@actors.tool(effect="read", background=True)
async def follow_up(days: int) -> actors.NeedsTime:
    """Be reminded to get back to the customer."""
    return actors.NeedsTime(after=days * DAY)


def reply(request):
    last = request.messages[-1]
    if last.text == "Refund order 7, please.":
        return call("refund", order="7")
    if "refunded order 7" in last.text:
        return call("follow_up", days=3)
    if "woke_at" in last.text:
        return "Has the money arrived?"
    if any(result.name == "follow_up" for result in last.tool_results):
        return "Your refund has been paid."
    return "Your refund is waiting for approval."


support = actors.Agent("support", model=ScriptedModel(reply), tools=[refund, follow_up])


def show(who, text):
    print(f"day {trio.current_time() / DAY:.0f}, {who}: {text}")


async def main():
    journal = MemoryJournal()  # In production this is a path or a PostgreSQL URL.

    async with actors.open_runtime(journal, agents=[support]) as runtime:
        for prompt in ("Refund order 7, please.", "Any news?"):
            show("customer", prompt)
            show("agent", (await runtime.run(support, prompt, session="chat-1")).output)

    # This runtime knows only what the journal has, as after a restart.
    async with actors.open_runtime(journal, agents=[support]) as runtime:
        ends = runtime.events(await runtime.latest(), "run_completed", session="chat-1")
        await runtime.approve(await anext(runtime.approvals()), by="on-call")
        show("on-call", "approves")
        async for end in ends:
            if end.output:  # A background call's own run ends with no text.
                show("agent", end.output)
                if end.output.endswith("?"):
                    break


if __name__ == "__main__":
    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
