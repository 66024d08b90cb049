"""Running a scenario once for every point at which it can be cancelled or killed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypedDict, TypeVar, Unpack

import attrs

from ..._core.data.limits import Limits, check_number
from ..._core.data.messages import Message, Prompt
from ..._core.data.values import JsonObject
from ..._define.agent import Agent
from ...journals import MemoryJournal
from .._deciding import Decide, decide_by_default, give_up
from .._journals import JournalFactory
from .._setup import check_agent_source, check_functions
from .agent import AgentSubject
from .bodies import Raises
from .function import FunctionSubject
from .results import FunctionTrial, SweepResult, Trial
from .sweeping import Subject, Sweep
from .trial import Scenario
from .worker import Fault

__all__ = ["SweepResult", "Trial", "cancel_points", "cancel_sweep", "crash_sweep"]

# pytest leaves this module's frames out of a failure.
__tracebackhide__ = True

T = TypeVar("T")

_TIMEOUT = 60
_REPEATS = 10
_START_OPTIONS = ("session", "metadata", "history")


class _CommonOptions(TypedDict, total=False):
    setup: Callable[[], object] | None
    check: Callable[..., object] | None
    only: str | None
    raises: Raises
    repeats: int
    leftovers: bool
    timeout: float


class _Options(_CommonOptions, total=False):
    decide: Decide
    in_doubt: Decide
    orders: int
    journal: JournalFactory
    limits: Limits
    session: str
    metadata: JsonObject
    history: Sequence[Message]


async def cancel_points(
    function: Callable[..., Awaitable[object]], **options: Unpack[_CommonOptions]
) -> SweepResult[FunctionTrial]:
    """Call an async function undisturbed, then once for each point at which it waits, cancelling it there.

    The points are in the function, in what it calls and in the tasks that it starts. The first trial that
    raises, leaves something behind or fails `check` raises `AssertionError`, which shows the `await` that was
    cancelled. Await it under Trio or on asyncio. `setup` and `check` may be plain or async.

    Args:
        function: Is given what `setup` gave, if there is one. A tool that takes a context finds it in `ctx.deps`.
        setup: Is called before each trial. If it gives a context manager, that is entered for the trial.
        check: Is given what `setup` gave, after each trial, and fails it by raising or by returning False.
        only: The one point to try.
        raises: The exception class, or a tuple of them, that the function is expected to raise.
        repeats: How many of a loop's first rounds are all tried; 10 by default. After that, only each
            power of two and the last round are.
        leftovers: False turns off the check for processes, threads and file descriptors that are left behind.
        timeout: How long a trial may take, and then its check; 60 seconds by default.
    """
    _check_options("cancel_points", options, _CommonOptions)
    if not callable(function):
        raise TypeError(f"expected an async function, not {function!r:.80}: pass it without calling it")
    subject = FunctionSubject(
        function=function, raises=options.get("raises", ()), timeout=options.get("timeout", _TIMEOUT)
    )
    return await _sweep_of("cancel_points", subject, options).run(options.get("only"))


async def cancel_sweep(
    agent: Agent[Any] | Callable[..., Agent[Any]], prompt: Prompt, **options: Unpack[_Options]
) -> SweepResult[Trial]:
    """Run the agent undisturbed, then once for each point of that run, cancelling it there.

    The points are each side of each commit, tool body, model call and call to a remote loop, and each
    `await` in an async tool. The first trial that breaks a promise, has a tool crash, leaves something behind
    or fails `check` raises `AssertionError`, which names its point and lists its events. Otherwise the trials
    are returned, with a count of the points that were found, tried and missed.

    Await it under Trio, or on asyncio for tools that need that. The functions below may be plain or async.

    Args:
        agent: An agent, or a function that makes one for each trial, from what `setup` gave if there is one.
        setup: Gives each trial's `deps`. If it gives a context manager, that is entered for the trial.
        decide: `(runtime, record)` decides a wait. By default an approval is given, a question is
            dismissed and a deferred call gets the result None.
        in_doubt: The same for a call in doubt. By default it is resolved with an error, and not retried.
        check: Is given each `Trial`, and fails it by raising or by returning False.
        orders: Under how many seeded orders of a step's concurrent calls each point is also tried.
        only, raises, repeats, leftovers: As for `cancel_points`.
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
) -> SweepResult[Trial]:
    """As `cancel_sweep`, but the worker is killed at each point, and a new one finishes the run.

    The new one is killed in its turn at each point of its recovery, which lasts until it has stored a reply
    or a result, and so on up to `crashes` times in a trial.

    A killed worker stores nothing more and starts nothing more, but this process lives on: a tool that was
    running is cancelled, so its `finally` blocks run, and one in a thread finishes.
    """
    check_number("crashes=", crashes, least=1, whole=True)
    return await _sweep("crash", crashes, agent, prompt, options)


async def _sweep(
    fault: Fault,
    faults: int,
    agent: Agent[Any] | Callable[..., Agent[Any]],
    prompt: Prompt,
    options: _Options,
) -> SweepResult[Trial]:
    _check_options(f"{fault}_sweep", options, _Options)
    check_agent_source(agent)
    check_number("orders=", orders := options.get("orders", 0), least=0, whole=True)
    scenario = Scenario(
        fault=fault,
        prompt=prompt,
        start_options={name: value for name, value in options.items() if name in _START_OPTIONS},
        decide=options.get("decide", decide_by_default),
        in_doubt=options.get("in_doubt", give_up),
        limits=attrs.evolve(options.get("limits", Limits(sleep_after=0)), shutdown_grace=0),
        timeout=options.get("timeout", _TIMEOUT),
    )
    journal, raises = options.get("journal", MemoryJournal), options.get("raises", ())
    subject = AgentSubject(scenario=scenario, agent=agent, journal=journal, raises=raises)
    return await _sweep_of(f"{fault}_sweep", subject, options, faults, orders).run(options.get("only"))


def _check_options(name: str, options: _CommonOptions, known: type) -> None:
    for option in options.keys() - known.__annotations__.keys():
        raise TypeError(f"{name} has no option {option}=: it has {', '.join(known.__annotations__)}")
    check_functions(**{option: options.get(option) for option in ("setup", "check", "decide", "in_doubt")})
    if not isinstance(options.get("only"), str | None):
        raise TypeError(f"only= is the name of a point, not {options['only']!r:.80}")
    raises = options.get("raises", ())
    for one in raises if isinstance(raises, tuple) else (raises,):
        if not (isinstance(one, type) and issubclass(one, BaseException)):
            raise TypeError(f"raises= is an exception class or a tuple of them, not {raises!r:.80}")
    check_number("timeout=", options.get("timeout", _TIMEOUT))
    check_number("repeats=", options.get("repeats", _REPEATS), least=1, whole=True)


def _sweep_of(
    name: str, subject: Subject[T], options: _CommonOptions, faults: int = 1, orders: int = 0
) -> Sweep[T]:
    return Sweep(
        name=name,
        subject=subject,
        setup=options.get("setup"),
        check=options.get("check"),
        timeout=options.get("timeout", _TIMEOUT),
        repeats=options.get("repeats", _REPEATS),
        checks_leftovers=options.get("leftovers", True),
        faults=faults,
        orders=orders,
    )
