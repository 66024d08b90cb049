"""Telling an observer of the work, so that nothing it does can reach a run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import cast

from ..._core.data.messages import ToolCall
from ..._core.data.values import copied
from ..._core.fold.call import Call
from ..._core.fold.state import State
from ..._core.fold.view import RunState
from ..._core.format.codec import decode_event
from ..._core.format.rows import Append
from ..._define.host import Observer
from ..._define.model import Model, Provider
from ..._define.remote import RemoteLoop
from .user_code import broke


@contextlib.contextmanager
def observing() -> Iterator[None]:
    """An observer's fault must not reach the run that it watches."""
    try:
        yield
    except BaseException as error:
        broke("the observer", error)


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


def tell_observer(observer: Observer, state: State, append: Append) -> None:
    with observing():
        # Copies, or an observer that redacts in place would change what runs.
        rows = enumerate(append.events, append.expected)
        observer.committed(
            RunState(state),
            [decode_event(append.log, seq, kind, data, state.identity) for seq, (kind, data) in rows],
        )
