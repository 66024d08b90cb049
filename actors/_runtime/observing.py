"""Telling an observer of the work, so that nothing it does can reach a run."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import cast

from .._core.codec import decode_event
from .._core.messages import ToolCall
from .._core.rows import Append
from .._core.state import Call, State
from .._core.values import copied
from .._core.view import RunState
from .._define.host import Observer
from .._define.model import Model, Provider
from .._define.remote import RemoteLoop

logger = logging.getLogger("actors")


@contextlib.contextmanager
def observing() -> Iterator[None]:
    """An observer's fault must not reach the run that it watches."""
    try:
        yield
    except Exception:
        logger.exception("the observer failed")


@contextlib.contextmanager
def observed(observer: Observer, state: State, work: Call | Provider) -> Iterator[None]:
    shown = ToolCall(work.name, copied(work.arguments), work.call_id) if isinstance(work, Call) else work
    stack = contextlib.ExitStack()
    with observing():
        stack.enter_context(observer.working(RunState(state), cast("ToolCall | Model | RemoteLoop", shown)))
    try:
        yield
    except BaseException as error:
        with observing():
            stack.__exit__(type(error), error, error.__traceback__)
        raise
    with observing():
        stack.close()


def tell(observer: Observer, state: State, append: Append) -> None:
    with observing():
        # Copies, or an observer that redacts in place would change what runs.
        rows = enumerate(append.events, append.expected)
        observer.committed(
            RunState(state),
            [decode_event(append.log, seq, kind, data, state.identity) for seq, (kind, data) in rows],
        )
