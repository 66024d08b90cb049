"""Take the cells' samples in turn, so that a slow spell of the machine falls on all contenders."""

import sys
import time
from contextlib import ExitStack, closing

from actors._chart import number

from .cases import CASES, FIGURES, MILLION
from .processes import Worker, WorkerFailed
from .results import Cell, by_case

#: The seconds after which a measurement counts as stuck.
TIMEOUT = 900


def run_rounds(cells: list[Cell], *, rounds: int, patience: float, **where) -> None:
    """A cell whose rounds have taken `patience` seconds in all gets no more, except in `approve`."""
    began = time.monotonic()
    with ExitStack() as stack:
        names = {cell.contender for cell in cells}
        workers = {name: stack.enter_context(closing(Worker(name, **where))) for name in names}
        for round_ in range(rounds):
            due = [cell for cell in _in_turn(cells, round_) if _is_due(cell, patience)]
            for index, cell in enumerate(due, 1):
                _say(
                    f"[{time.monotonic() - began:4.0f} s] round {round_ + 1}/{rounds}, {index}/{len(due)}: ",
                    "",
                )
                _say(f"{cell.case}, {cell.contender}: ", "\n" if CASES[cell.case].fresh else "")
                with closing(Worker(cell.contender, **where)) as fresh:
                    _say(_sample(cell, fresh if CASES[cell.case].fresh else workers[cell.contender]))


def _in_turn(cells, round_):
    """Case by case, with another contender first in each round."""
    for group in by_case(cells).values():
        first = round_ % len(group)
        yield from group[first:] + group[:first]


def _is_due(cell, patience):
    if cell.skipped or cell.failed:
        return False
    return not cell.samples or cell.seconds < patience or CASES[cell.case].workload == "approve"


def _sample(cell, worker):
    began = time.monotonic()
    try:
        figures = worker.measure(cell.case, cell.sizes, timeout=TIMEOUT * (10 if cell.case == MILLION else 1))
    except WorkerFailed as error:
        cell.failed = str(error)
        return f"FAILED: {error}"
    cell.samples.append(figures)
    cell.seconds += time.monotonic() - began
    return "; ".join(f"{number(figures[name])} {FIGURES[name]}" for name in list(figures)[:2])


def _say(text, end="\n"):
    print(text, end=end, file=sys.stderr, flush=True)
