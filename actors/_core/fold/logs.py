"""The four kinds of log, and the fold that goes with each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..data.events import Event
from ..data.log_names import is_kept_log, is_run_log, is_stop_log
from .kept_log import apply_to_kept_log
from .run import apply
from .session import apply_to_session
from .stop_log import apply_to_stop_log


def fold_for(log: str) -> Callable[[Any, Event], Any]:
    """It takes None for a log that has no events yet."""
    if is_run_log(log):
        return apply
    return (
        apply_to_stop_log if is_stop_log(log) else apply_to_kept_log if is_kept_log(log) else apply_to_session
    )
