"""What the figures must be, and what we aim at. Each is worked out from the medians of one run."""

import math

import attrs

from .cases import APIS, CASES, MILLION, more_is_better
from .contenders import PEERS
from .results import Cell


@attrs.frozen
class Figure:
    """Ours, unless `who` names another contender, or is `peers` for the best of them."""

    case: str
    name: str
    who: str = "actors"

    def cells(self, cells: list[Cell]) -> list[Cell]:
        names = PEERS if self.who == "peers" else (self.who,)
        return [cell for cell in cells if cell.case == self.case and cell.contender in names]

    def value(self, cells: list[Cell]) -> float | None:
        medians = [cell.median(self.name) for cell in self.cells(cells) if self.name in cell.figures]
        return (max if more_is_better(self.name) else min)(medians, default=None)


@attrs.frozen
class Target:
    """`figure`, divided by `base` if there is one, must be at most `must`; or at least, if `higher`.

    `title` starts with the name of its case.
    """

    title: str
    figure: Figure
    base: Figure | None = None
    must: float | None = None
    goal: float | None = None
    higher: bool = False


@attrs.frozen
class Outcome:
    target: Target
    value: float | None
    verdict: str


def judge(cells: list[Cell]) -> list[Outcome]:
    """An outcome for each target whose case was chosen."""
    chosen = {cell.case for cell in cells}
    return [_judge(target, cells) for target in TARGETS if target.title.partition(":")[0] in chosen]


def _judge(target, cells):
    figures = [target.figure, target.base] if target.base else [target.figure]
    values = [figure.value(cells) for figure in figures]
    if None in values:
        return Outcome(target, None, "not measured")
    value = _ratio(*values) if target.base else values[0]
    if not all(cell.full_size for figure in figures for cell in figure.cells(cells)):
        return Outcome(target, value, "not judged at this size")
    if target.base and target.base.who == "peers" and not _has_all_peers(target.base, cells):
        return Outcome(target, value, "not judged: a peer is missing")
    return Outcome(target, value, _verdict(target, value))


def _ratio(figure, base):
    """A base is 0 where no peer passed a trial of `paced`."""
    return figure / base if base else math.inf if figure else 1.0


def _has_all_peers(figure, cells):
    measured = {cell.contender for cell in figure.cells(cells) if cell.figures}
    return measured == set(PEERS) & set(CASES[figure.case].contenders)


def _verdict(target, value):
    def meets(bound):
        return value >= bound if target.higher else value <= bound

    if target.must is not None and not meets(target.must):
        return "MISSED"
    if target.goal is None:
        return "met"
    if meets(target.goal):
        return "goal met"
    return "goal missed" if target.must is None else "met, goal missed"


def _against(title, case, name, who, **bounds):
    """Our figure over another contender's."""
    return Target(f"{case}: {title}", Figure(case, name), Figure(case, name, who), **bounds)


def _cost(title, case, other, who="actors", **bounds):
    """The time that `who` takes for an approved run, over the time that `other` takes."""
    return Target(
        f"{case}: {title}", Figure(case, "runs_per_s", other), Figure(case, "runs_per_s", who), **bounds
    )


def _within(title, case, name, base=None, **bounds):
    """One of our figures, alone or over another of the same case."""
    return Target(f"{case}: {title}", Figure(case, name), base and Figure(case, base), **bounds)


def _served(api):
    memory, sqlite, history = f"streamed-{api}-memory", f"streamed-{api}-sqlite", f"history-{api}"
    on_trio, on_asyncio, sdk = (Figure(memory, "run_cpu_ms", who) for who in ("actors", "actors_aio", "sdk"))
    yield Target(f"{memory}: CPU over the bare SDK's", on_trio, sdk, must=0.8)
    yield _against("CPU over the floor's", memory, "run_cpu_ms", "floor", goal=1.1)
    yield Target(f"{memory}: CPU on asyncio over the bare SDK's", on_asyncio, sdk, must=1)
    yield Target(f"{memory}: CPU on asyncio over that on Trio", on_asyncio, on_trio, goal=1.1)
    yield Target(
        f"{sqlite}: CPU over that in memory", Figure(sqlite, "run_cpu_ms"), on_trio, must=1.25, goal=1.1
    )
    yield _against("CPU over the bare SDK's", history, "step_cpu_ms", "sdk", must=1, goal=1 / 3)
    yield _against(f"CPU {_FASTEST}", history, "step_cpu_ms", "peers", must=1, goal=1 / 3)
    # To be level with a peer is not enough, and the search cannot tell figures within 9% apart.
    for who, loop in ("actors", "Trio"), ("actors_aio", "asyncio"):
        ours, peers = (Figure(f"paced-{api}", "streams", one) for one in (who, "peers"))
        yield Target(f"paced-{api}: runs on {loop} over the best peer's", ours, peers, 1.05, 3, higher=True)


_FASTEST = "over the fastest peer's"
# fmt: off
TARGETS = (
    *(target for api in APIS for target in _served(api)),
    *(_against(f"runs/s {_FASTEST}", f"approve-{store}", "runs_per_s", "peers", must=1, higher=True)
      for store in ("memory", "sqlite")),
    *(_cost("cost over the floor's", f"approve-{store}", "floor", goal=2) for store in ("memory", "sqlite")),
    *(_cost("cost on asyncio over that on Trio", f"approve-{store}", "actors", "actors_aio", must=2)
      for store in ("memory", "sqlite")),
    _within("bytes stored a run", "approve-sqlite", "bytes_per_run", must=4000, goal=2000),
    _against(f"steps/s {_FASTEST}", "loop-memory", "steps_per_s", "peers", must=2, goal=4, higher=True),
    *(Target(f"loop-long-{store}: time a step, over loop-{store}'s", Figure(f"loop-{store}", "steps_per_s"),
             Figure(f"loop-long-{store}", "steps_per_s"), must=1.3, goal=1.1)
      for store in ("memory", "sqlite")),
    Target("loop-long-sqlite: bytes a step, over loop-sqlite's", Figure("loop-long-sqlite", "bytes_per_step"),
           Figure("loop-sqlite", "bytes_per_step"), must=1.3, goal=1.1),
    *(_against("time over the floor's", f"cancel-{store}", "ms", "floor", goal=1.3)
      for store in ("memory", "sqlite")),
    _against(f"p99 {_FASTEST}", "decision", "p99_ms", "peers", goal=1),
    _within("CPU added to a call, ms", "guard", "added_ms", must=1),
    Target("guard: the same on asyncio, ms", Figure("guard", "added_ms", "actors_aio"), must=1),
    _against(f"time {_FASTEST}", "import", "ms", "peers", must=0.2),
    _against(f"time {_FASTEST}", "import-whole", "ms", "peers", goal=0.2),
    *(_against("time over Trio's", case, "ms", "floor", goal=1.5) for case in ("import", "import-whole")),
    _within("time for ten times the events", "wake", "long_ms", "short_ms", must=10),
    _within("time ten times as far in", "session", "long_ms", "short_ms", must=10),
    _within("CPU time twenty times as far in", "compacted", "long_ms", "short_ms", must=2),
    # Linear work takes ten times as long, and quadratic work a hundred times.
    *(_within(f"time for ten times the {what}", "wide", f"{name}_ms", f"{name}_few_ms", must=15, goal=10)
      for name, what in (("tree", "sub-agents"), ("queue", "queue"), ("step", "calls"))),
    _within("time for a decision, over the short run's", "long-run", "decision_ms", "decision_few_ms", must=2),
    _within("longest hold of the loop, ms", "long-run", "hold_ms", must=50),
    _within("CPU for a run, over the same with no reader", "readers", "read_run_ms", "unread_run_ms", must=1.2),
    _within("MB that a stalled reader holds", "readers", "stalled_mb", must=2),
    *(target for case in ("parked", MILLION) for target in (
        _within("tasks for waiting runs", case, "tasks", must=0),
        _within("resident MB", case, "resident_mb", must=100, goal=80),
        _within("idle, % of a core", case, "idle_cpu_percent", must=1),
        _within("open, list and approve, over the same with few", case, "visit_ms", "visit_few_ms",
                must=2, goal=1.2))),
    _within("tasks for sleeping runs", "timers", "tasks", must=0),
    _within("resident MB", "timers", "resident_mb", must=150, goal=80),
    _within("idle, % of a core", "timers", "idle_cpu_percent", must=1),
    *(_within("time for a page, over the same with few", f"{case}-{store}", "page_ms", "page_few_ms", must=2)
      for case in ("pages", "audit") for store in ("sqlite", "postgres")),
    *(_within("ms for the slowest search or count", f"queue-{store}", "page_ms", must=500, goal=100)
      for store in ("sqlite", "postgres")),
    _within("memory at the end over that after a tenth", "finished", "last_mb", "first_mb", must=1.1),
    _within("ms added to a call", "gateway", "added_ms", must=5),
    _within("runs/s of four workers over one's", "scale", "four_runs_per_s", "one_runs_per_s",
            must=3, higher=True),
)
# fmt: on
