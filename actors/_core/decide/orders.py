"""Giving an order to stop a tree of runs, and finding one that is in force.

An order is written to the stop log of the tree's top run (`fold/stop_log.py`). It is given wherever a stop cannot
be one commit: the tree is large, or busy, or a run in it cannot be read.
"""

from __future__ import annotations

from ..data import events as ev
from ..data.errors import DamagedLog, NotFound
from ..data.log_names import RESERVED, with_ancestors
from ..fold.stop_log import StopOrdered
from .change import Change, RunDraft

UNREADABLE = ev.CancelRequested(reason="its log is damaged")


def from_above(stop: ev.StopRequested | None) -> ev.CancelRequested:
    """The stop of a run that is below one which had `stop`."""
    return ev.CancelRequested(reason="its parent run stopped", by=None if stop is None else stop.by)


def _identity(change: Change, run_id: str) -> int | None:
    try:
        return change.identity_of(run_id)
    except DamagedLog as error:
        return error.identity
    except NotFound:
        return None


def ordered_stop(change: Change, run_id: str) -> ev.StopRequested | None:
    """The stop that an order for this run, or for one above it, calls for."""
    for each in with_ancestors(run_id):
        order = change.stop_log(each).state.order
        if order is not None and (order.target is None or order.target == _identity(change, each)):
            if each == run_id:
                return order.request()
            if _reaches_below(change, each, run_id, order):
                return from_above(order)
    return None


def _reaches_below(change: Change, ancestor_id: str, run_id: str, order: StopOrdered) -> bool:
    """A background call is stopped only by a cancel or a `Halt` that came while the run that made it was live."""
    if RESERVED in ancestor_id:
        return True
    try:
        parent = change.glance(with_ancestors(run_id)[-2]).parent
    except (DamagedLog, NotFound):
        return True
    if parent is None or not parent.in_background:
        return True
    try:
        maker = change.run(ancestor_id).state
    except (DamagedLog, NotFound):
        return False
    stop = order if maker.live else maker.stop
    return stop is not None and stop.ends_background


def order_stop(change: Change, run_id: str, request: ev.StopRequested) -> None:
    """The first order for a run stands."""
    log, target = change.stop_log(run_id), _identity(change, run_id)
    if log.state.order is None or log.state.order.target not in (None, target):
        log.emit(StopOrdered.of(request, target))


def relative(change: Change, run_id: str) -> RunDraft | None:
    """A run that another depends on. If it is damaged or missing, an order is given, by which it is written off."""
    try:
        return change.run(run_id)
    except (DamagedLog, NotFound):
        order_stop(change, run_id, UNREADABLE)
        return None
