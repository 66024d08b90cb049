"""Calling the functions that a user gave an agent."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

from .._define.host import Host
from .._define.signatures import is_async

logger = logging.getLogger("actors")
T = TypeVar("T")


class Misdefined(ValueError):
    """An agent's definition cannot serve this run. The message is safe to store."""


async def awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


async def ask(host: Host, function: Callable[..., Any], *args: object) -> Any:
    """Call a plain or an async function."""
    if is_async(function):
        return await host.call(function, *args)
    answer = function(*args)
    return await host.call(awaited, answer) if inspect.isawaitable(answer) else answer


def broke(what: str, error: BaseException) -> Misdefined:
    """An exception's text may hold secrets, so it goes to the log and only its type is stored."""
    logger.error("%s raised", what, exc_info=error)
    return Misdefined(f"{what} raised {type(error).__name__}")


def ask_plain(what: str, function: Callable[[], T]) -> T:
    try:
        return function()
    except BaseException as error:
        contain(error)
        raise broke(what, error) from None


def leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in leaves(each)]
    return [error]


def contain(error: BaseException) -> None:
    """Raise again what must pass. Anything else from user code, even `SystemExit`, harms only its own run."""
    if any(isinstance(one, trio.Cancelled | KeyboardInterrupt | GeneratorExit) for one in leaves(error)):
        raise error
