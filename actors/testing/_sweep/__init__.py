"""Running a scenario once for every point at which it can be cancelled or killed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

import attrs

from ..._core.data.limits import Limits, check_number
from ..._core.data.messages import Message, Prompt
from ..._core.data.records import ApprovalRecord, InputRecord, Record
from ..._core.data.values import JsonObject
from ..._define.agent import Agent
from ..._runtime.api.runtime import Runtime
from ...journals import MemoryJournal
from .._journals import JournalFactory
from .life import Blow
from .sweeping import Sweep, Trial
from .trial import Decide, Scenario

__all__ = ["Trial", "cancel_sweep", "crash_sweep"]

_START_OPTIONS = ("session", "metadata", "history")


class _Options(TypedDict, total=False):
    setup: Callable[[], object]
    decide: Decide
    in_doubt: Decide
    check: Callable[[Trial], object]
    only: str | None
    journal: JournalFactory
    limits: Limits
    timeout: float
    session: str
    metadata: JsonObject
    history: Sequence[Message]


async def cancel_sweep(
    agent: Agent[Any] | Callable[..., Agent[Any]], prompt: Prompt, **options: Unpack[_Options]
) -> list[Trial]:
    """Run the agent undisturbed, then once for each point of that run, cancelling it there.

    The points are each side of each commit, tool body, model call and call to a remote loop, and each
    checkpoint in an async tool. The first trial that breaks a promise, leaves a task or fails `check`
    raises `AssertionError`, which names its point and lists its events. Otherwise the trials are returned,
    but for any whose run took another way and missed its point.

    Await it under Trio, or on asyncio for tools that need that. The functions below may be plain or async.

    Args:
        agent: An agent, or a function that makes one for each trial, from what `setup` gave if there is one.
        setup: Gives each trial's `deps`. If it gives a context manager, that is entered for the trial.
        decide: `(runtime, record)` decides a wait. By default an approval is given, a question is
            dismissed and a deferred call gets the result None.
        in_doubt: The same for a call in doubt. By default it is resolved with an error, and not retried.
        check: Is given each `Trial`, and fails it by raising or by returning False.
        only: The one point to try.
        journal: Gives a new, empty journal for each trial, or its path or URL. The default is memory.
        limits: The runtime's. By default a waiting run sleeps at once.
        timeout: How long a trial may take by Trio's clock; 60 seconds by default.
        session, metadata, history: As for `runtime.start`.
    """
    return await _sweep("cancel", 1, agent, prompt, options)


async def crash_sweep(
    agent: Agent[Any] | Callable[..., Agent[Any]],
    prompt: Prompt,
    *,
    crashes: int = 2,
    **options: Unpack[_Options],
) -> list[Trial]:
    """As `cancel_sweep`, but the worker is killed at each point, and a new one finishes the run.

    The new one is killed in its turn at each point of its recovery, which lasts until it has stored a reply
    or a result, and so on up to `crashes` times in a trial.

    A killed worker stores nothing more and starts nothing more, but this process lives on: a tool that was
    running is cancelled, so its `finally` blocks run, and one in a thread finishes.
    """
    check_number("crashes=", crashes, least=1, whole=True)
    return await _sweep("crash", crashes, agent, prompt, options)


async def _sweep(
    blow: Blow, blows: int, agent: Agent[Any] | Callable[..., Agent[Any]], prompt: Prompt, options: _Options
) -> list[Trial]:
    for name in options.keys() - _Options.__annotations__.keys():
        raise TypeError(f"{blow}_sweep has no option {name}=: it has {', '.join(_Options.__annotations__)}")
    if not isinstance(agent, Agent) and not callable(agent):
        raise TypeError(f"expected an actors.Agent or a function that makes one, not {agent!r:.80}")
    check_number("timeout=", timeout := options.get("timeout", 60))
    scenario = Scenario(
        blow=blow,
        prompt=prompt,
        start_options={name: value for name, value in options.items() if name in _START_OPTIONS},
        decide=options.get("decide", _decide),
        in_doubt=options.get("in_doubt", _give_up),
        limits=attrs.evolve(options.get("limits", Limits(sleep_after=0)), shutdown_grace=0),
        timeout=timeout,
    )
    journal = options.get("journal", MemoryJournal)
    sweep = Sweep(
        scenario=scenario,
        agent=agent,
        setup=options.get("setup"),
        check=options.get("check"),
        journal=journal,
    )
    return await (sweep.explore(blows) if (only := options.get("only")) is None else sweep.replay(only))


async def _decide(runtime: Runtime, record: Record) -> None:
    if isinstance(record, ApprovalRecord):
        await runtime.approve(record)
    elif isinstance(record, InputRecord):
        await runtime.dismiss(record)
    else:
        await runtime.resolve(record)


async def _give_up(runtime: Runtime, record: Record) -> None:
    await runtime.resolve(record.id, error="The call was interrupted, and may have taken effect.")
