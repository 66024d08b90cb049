"""Every measurement: a workload, a store, its sizes and who takes part."""

from functools import partial

import attrs

from .contenders import PEERS


@attrs.frozen
class Case:
    """`quick` replaces sizes under `--quick`, and None leaves the case out of that."""

    name: str
    workload: str
    store: str
    title: str
    contenders: tuple[str, ...]
    sizes: dict[str, float]
    quick: dict[str, float] | None = None
    #: It needs a process that has done nothing else: it reads resident memory, or peers cache its connections.
    fresh: bool = False
    #: The package that has its contenders' modules.
    drivers: str = "contenders"
    #: What the workload is given besides the sizes.
    options: dict[str, str] = attrs.Factory(dict)


_US = ("actors",)
_OURS = ("actors", "floor")
_IN_MEMORY = ("langgraph", "pydantic_ai", "openai_agents")
_APPROVERS = (*_IN_MEMORY, "agno", "agent_framework")
_DURABLE = ("langgraph", "dbos")
_APPROVE, _APPROVE_QUICK = {"seconds": 3, "at_once": 100}, {"seconds": 0.3}
_LOOP = {"steps": 1000, "seconds": 3}
_PARKED = "{runs:,} runs wait, against {few:,}"
MILLION = "parked-million"


APIS = ("chat", "anthropic")
_BOTH_LOOPS = ("actors", "actors_aio")
_STREAMED = "{chunks} chunks, {gap_ms} ms apart, {at_once} runs at a time"
_STREAMED_SIZES = {"runs": 100, "at_once": 50, "messages": 40, "chunks": 200, "gap_ms": 5}


def _served(name, workload, store, title, sizes, quick=None, *, contenders=None):
    """A case for each API, in which a server plays the model. Only chat completions is part of `--quick`."""
    for api in APIS:
        peers = (peer for peer in _APPROVERS if (peer, api) != ("openai_agents", "anthropic"))
        who = contenders or (*_BOTH_LOOPS, "floor", "sdk", *peers)
        case = partial(Case, fresh=True, drivers="streaming", options={"api": api})
        yield case(name.format(api), workload, store, title, who, sizes, quick if api == "chat" else None)


#: The cases that lead the report, as they are the work that most hosts do.
HEADLINE = tuple(f"streamed-{api}-memory" for api in APIS)
# fmt: off
CASES = {case.name: case for case in (
    *_served("streamed-{}-memory", "streamed", "memory", _STREAMED, _STREAMED_SIZES,
             {"runs": 4, "at_once": 2, "chunks": 10}),
    *_served("streamed-{}-sqlite", "streamed", "sqlite", _STREAMED, _STREAMED_SIZES, contenders=_BOTH_LOOPS),
    *_served("paced-{}", "paced", "memory", "a chunk each {gap_ms} ms, read within {delay_ms} ms at p99",
             {"messages": 40, "chunks": 100, "gap_ms": 20, "delay_ms": 100, "fewest": 4, "most": 1024, "trials": 6}),
    *_served("history-{}", "history", "memory", "a step with {messages:,} earlier messages, in runs of {steps} steps",
             {"runs": 4, "messages": 1000, "steps": 5}),
    Case("approve-memory", "approve", "memory", "{at_once} runs at a time",
         (*_OURS, "actors_aio", *_APPROVERS), _APPROVE, _APPROVE_QUICK),
    Case("approve-sqlite", "approve", "sqlite", "{at_once} runs at a time",
         (*_OURS, "actors_aio", *PEERS), _APPROVE, _APPROVE_QUICK),
    Case("approve-postgres", "approve", "postgres", "{at_once} runs at a time",
         (*_US, *_DURABLE), _APPROVE, _APPROVE_QUICK),
    Case("loop-memory", "loop", "memory", "{steps:,} steps, or {seconds} s",
         (*_OURS, *_IN_MEMORY), _LOOP, {"steps": 100}),
    Case("loop-long-memory", "loop", "memory", "{steps:,} steps", _US, {"steps": 10_000}, {"steps": 1000}),
    Case("loop-sqlite", "loop", "sqlite", "{steps:,} steps, or {seconds} s",
         (*_OURS, *_DURABLE), _LOOP, {"steps": 100}),
    Case("loop-long-sqlite", "loop", "sqlite", "{steps:,} steps", _US, {"steps": 10_000}),
    Case("cancel-memory", "cancel", "memory", "{runs:,} runs inside a tool",
         (*_OURS, *_IN_MEMORY), {"runs": 1000}, {"runs": 100}),
    Case("cancel-sqlite", "cancel", "sqlite", "{runs:,} runs inside a tool",
         _OURS, {"runs": 1000}, {"runs": 100}),
    Case("decision", "decision", "memory", "to the tool's start, {runs:,} runs awake",
         (*_OURS, *_IN_MEMORY), {"runs": 1000, "decisions": 200}, {"runs": 100, "decisions": 50}),
    Case("guard", "guard", "memory", "CPU time of an allowed call, {calls:,} in a row",
         (*_US, "actors_aio"), {"calls": 500}, {"calls": 20}),
    Case("import", "imports", "memory", "the floor is Trio's", (*_OURS, *PEERS), {}, {}),
    Case("import-whole", "imports", "memory", "with `open_runtime`, `Agent` and `tool` loaded",
         (*_OURS, *PEERS), {"whole": 1}),
    Case("wake", "wake", "sqlite", "{events:,} events, against ten times as many",
         _US, {"events": 1000}, {"events": 50}),
    Case("session", "session", "sqlite", "a session's run {runs:,}, against one a tenth as far in",
         _US, {"runs": 1000}, {"runs": 100}),
    Case("compacted", "compacted", "sqlite",
         "with a summary past {past:,} tokens, CPU time of a session's run {runs:,}, against one a twentieth as far in",
         _US, {"runs": 2000, "past": 8000}, {"runs": 80, "past": 1000}),
    Case("wide", "wide", "memory", "CPU time at a width of {width}, against a tenth of that",
         _US, {"width": 500}, {"width": 20}),
    Case("long-run", "long_run", "sqlite", "a sleeping run of {events:,} events, against {few:,}",
         _US, {"events": 100_000, "few": 1000}, {"events": 300, "few": 100}),
    Case("readers", "readers", "sqlite", "{readers:,} idle readers of the feed, against none",
         _US, {"readers": 1000, "runs": 100}, {"readers": 20, "runs": 5}),
    Case("parked", "parked", "sqlite", _PARKED, _US,
         {"runs": 10_000, "few": 1000, "finish": 10_000, "idle": 2},
         {"runs": 300, "few": 30, "idle": 0.5}, fresh=True),
    Case(MILLION, "parked", "sqlite", _PARKED, _US,
         {"runs": 1_000_000, "few": 1000, "finish": 10_000, "idle": 10}, fresh=True),
    Case("timers", "timers", "sqlite", "{runs:,} runs sleep for three days",
         _US, {"runs": 100_000, "idle": 5}, {"runs": 100, "idle": 0.2}, fresh=True),
    *(Case(f"pages-{store}", "pages", store, "the page that grows most from {few:,} runs to {runs:,}",
           _US, {"runs": 100_000, "few": 1000}, {"runs": 1200, "few": 120}) for store in ("sqlite", "postgres")),
    *(Case(f"audit-{store}", "audit", store, "the page that grows most from {few:,} decisions to {runs:,}",
           _US, {"runs": 100_000, "few": 1000}, {"runs": 1200, "few": 120}) for store in ("sqlite", "postgres")),
    *(Case(f"queue-{store}", "queue", store, "the slowest search or count with {runs:,} waiting",
           _US, {"runs": 100_000}, {"runs": 1200}) for store in ("sqlite", "postgres")),
    Case("finished", "finished", "sqlite", "memory over {runs:,} runs",
         _US, {"runs": 200_000}, {"runs": 500}, fresh=True),
    Case("scale", "scale", "postgres", "a model of {model_seconds} s, {awake_runs} awake runs to a worker",
         _US, {"runs": 200, "awake_runs": 10, "model_seconds": 0.2}, {"runs": 40}),
    Case("gateway", "gateway", "sqlite", "an allowed write on stdio, through `actors gateway` and directly",
         _US, {"calls": 1000}, {"calls": 20}),
    Case("handoff", "handoff", "postgres", "a decision to the tool's start in another process",
         _US, {"decisions": 200}, {"decisions": 20}),
)}
# fmt: on

#: What each figure is called in the report. A workload's first figure is the one that is charted.
FIGURES = {
    "run_cpu_ms": "CPU for a run, ms",
    "streams": "runs at once",
    "step_cpu_ms": "CPU for a step, ms",
    "runs_per_s": "runs/s",
    "bytes_per_run": "bytes stored a run",
    "steps_per_s": "steps/s",
    "steps": "steps timed",
    "bytes_per_step": "bytes stored a step",
    "ms": "ms",
    "p99_ms": "p99, ms",
    "p50_ms": "median, ms",
    "short_events": "events, short",
    "long_events": "events, long",
    "short_ms": "ms, short",
    "long_ms": "ms, long",
    "added_ms": "added to a call, ms",
    "direct_ms": "directly, ms",
    "through_ms": "through the gateway, ms",
    "gateway_cpu_ms": "the gateway's CPU for a call, ms",
    "summaries": "summaries made",
    "tree_ms": "cancelling sub-agents, ms",
    "tree_few_ms": "a tenth as many sub-agents, ms",
    "queue_ms": "replacing a queue, ms",
    "queue_few_ms": "a queue a tenth as long, ms",
    "step_ms": "a step of calls, ms",
    "step_few_ms": "a tenth as many calls, ms",
    "decision_ms": "a decision, ms",
    "decision_few_ms": "the same on the short run, ms",
    "hold_ms": "longest hold of the loop, ms",
    "collection_ms": "Python's longest garbage collection, ms",
    "read_run_ms": "CPU for a run, ms",
    "unread_run_ms": "the same with no reader, ms",
    "stalled_mb": "held by a stalled reader, MB",
    "parked_per_s": "runs parked/s",
    "tasks": "tasks more than with none",
    "resident_mb": "resident, MB",
    "idle_cpu_percent": "idle, % of a core",
    "visit_ms": "open, list and approve, ms",
    "visit_few_ms": "the same with few, ms",
    "page_ms": "a page, ms",
    "page_few_ms": "the same page with few, ms",
    "finished": "runs then approved and finished",
    "finished_per_s": "runs finished/s",
    "first_mb": "MB after a tenth",
    "middle_mb": "MB after half",
    "last_mb": "MB at the end",
    "one_runs_per_s": "runs/s, one worker",
    "four_runs_per_s": "runs/s, four workers",
}


def more_is_better(figure: str) -> bool:
    return figure == "streams" or figure.endswith("_per_s")


def parse_size(text: str) -> tuple[str, float]:
    """`runs=500` as a name and a number."""
    name, _, number = text.partition("=")
    value = float(number) if "." in number else int(number)
    if value <= 0:
        raise ValueError(text)
    return name, value
