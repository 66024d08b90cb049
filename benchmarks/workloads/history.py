"""A step late in a long conversation, through a real adapter. Handing each run its history is counted too."""

from .streamed import cpu_ms


async def measure(contender, store, *, api, runs, messages, steps):
    """Each step but a run's last calls a free tool."""
    script = {"messages": messages, "chunks": 1, "steps": steps - 1}
    return {"step_cpu_ms": await cpu_ms(contender, store, api, script, runs, 1, gated=False) / steps}
