"""Checking, when it is defined, that a user's function can be called as the runtime will call it."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any


def signature_of(function: Any) -> inspect.Signature:
    """A function's signature, whose hints may name what is imported only for type checkers."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def check_signature(function: Any, what: str, *parameters: str) -> None:
    """Raise `TypeError` unless `function` takes just these positional arguments."""
    usage = f"{what} must be a function of ({', '.join(parameters)})"
    if not callable(function):
        raise TypeError(f"{usage}, not {function!r:.80}")
    try:
        signature = signature_of(function)
    except ValueError:  # some built-ins have none
        return
    try:
        signature.bind(*parameters)
    except TypeError:
        raise TypeError(f"{usage}, but it takes {signature}") from None


def is_async(function: Any) -> bool:
    """Whether calling `function` gives a coroutine, as far as can be told without calling it."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
