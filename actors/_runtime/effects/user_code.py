"""Calling the functions that a user gave an agent, so that whatever they raise harms only their own run.

All runs' tasks are under one nursery, so an exception that left a child would cancel every run. Each call of
user code is therefore followed by `except BaseException` and `contain`. That lets only two things through: the
cancel of the task itself, and the closing of its coroutine. `SystemExit`, a `KeyboardInterrupt` that was raised
by hand and any group are failures like any other. A real Ctrl-C never lands here, as Trio takes it to the main task.
"""

from __future__ import annotations

import inspect
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

from ..._define.host import Host
from ..._define.signatures import is_async

logger = logging.getLogger("actors")
T = TypeVar("T")


class Misdefined(ValueError):
    """An agent's definition cannot serve this run. The message is safe to store."""


def is_cancelled() -> bool:
    """Whether this task's next checkpoint will raise `trio.Cancelled`."""
    return trio.current_effective_deadline() == -math.inf


def leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in leaves(each)]
    return [error]


def contain(error: BaseException) -> None:
    """Raise again what must pass. If it returns, the error is the caller's to report."""
    try:
        if _must_pass(error):
            raise next((one for one in leaves(error) if isinstance(one, trio.Cancelled)), error)
    finally:
        # The traceback holds this frame. If that held the error too, the whole run would wait for the cycle collector.
        del error


def _must_pass(error: BaseException) -> bool:
    if isinstance(error, GeneratorExit):
        # Closing a coroutine raises this in its own frame. One that came up from user code has a longer traceback.
        return not (error.__traceback__ and error.__traceback__.tb_next)
    are_cancels = [isinstance(one, trio.Cancelled) for one in leaves(error)]
    if not (any(are_cancels) and is_cancelled()):
        return False
    if not all(are_cancels):
        logger.error("user code raised as it was cancelled", exc_info=error)
    return True


async def awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


async def ask(host: Host, function: Callable[..., Any], *args: object) -> Any:
    """Call a plain or an async function."""
    if is_async(function):
        return await host.call(function, *args)
    answer = function(*args)
    return await host.call(awaited, answer) if inspect.isawaitable(answer) else answer


def broke(what: str, error: BaseException) -> Misdefined:
    """Contain an exception. Its text may hold secrets, so that goes to the log and only its type is stored."""
    try:
        contain(error)
        logger.error("%s raised", what, exc_info=error)
        return Misdefined(f"{what} raised {type(error).__name__}")
    finally:
        del error  # The reason is that in `contain`.


def ask_plain(what: str, function: Callable[[], T]) -> T:
    try:
        return function()
    except BaseException as error:
        raise broke(what, error) from None
