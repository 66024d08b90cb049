"""Calling the functions by which the user sets a test up. Each may be plain or async."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from .._define.agent import Agent

AgentSource: TypeAlias = Agent[Any] | Callable[..., Agent[Any]]


async def result_of(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def set_up(setup: Callable[[], object] | None, stack: contextlib.AsyncExitStack) -> tuple[object, ...]:
    """What `setup` gives, as the arguments for the user's other functions. A context manager is entered."""
    if setup is None:
        return ()
    made = await result_of(setup())
    if isinstance(made, contextlib.AbstractAsyncContextManager):
        return (await stack.enter_async_context(made),)
    return (stack.enter_context(made) if isinstance(made, contextlib.AbstractContextManager) else made,)


def check_agent_source(source: object) -> None:
    if not isinstance(source, Agent) and not callable(source):
        raise TypeError(f"expected an actors.Agent or a function that makes one, not {source!r:.80}")


async def make_agent(source: AgentSource, given: tuple[object, ...]) -> Agent[Any]:
    agent = source if isinstance(source, Agent) else await result_of(source(*given))
    if not isinstance(agent, Agent):
        raise TypeError(f"the function that makes the agent gave {agent!r:.80}")
    return agent


def check_functions(**functions: object) -> None:
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name}= is a function, not {function!r:.80}")
