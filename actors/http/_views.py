"""The JSON that the routes give. `_schemas` describes it."""

from __future__ import annotations

import datetime
import json
from typing import Any, TypeAlias

import attrs

import actors
from actors.messages import Progress, ReasoningDelta, TextDelta, TextReset
from actors.records import Record

JsonObject: TypeAlias = dict[str, Any]

LIVE_KINDS: dict[type, str] = {
    TextDelta: "text_delta",
    ReasoningDelta: "reasoning_delta",
    TextReset: "text_reset",
    Progress: "progress",
}


def encode(value: object) -> bytes:
    """One line of ASCII, which carries integers of any size and lone surrogates."""
    return json.dumps(value, separators=(",", ":"), default=_time).encode()


def _time(moment: datetime.datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def record(one: Record) -> JsonObject:
    """Its payload, which `records.load` reads, and the names that all kinds share."""
    shared = {"id": one.id, "kind": one.kind, "call_id": one.call_id, "tool_name": one.tool_name}
    return {**shared, **actors.records.dump(one)["payload"]}


def fields(value: Any) -> JsonObject:
    return attrs.asdict(value, recurse=False)


def state(run: actors.RunState[Any]) -> JsonObject:
    return {
        **{field.name: getattr(run, field.name) for field in attrs.fields(actors.RunSummary)},
        "output": run.output,
        "error": run.error,
        "error_code": run.error_code,
        "steps": run.steps,
        "usage": fields(run.usage),
        "cost_usd": run.cost_usd,
        "next_seq": run.next_seq,
        "messages": [actors.messages.dump(message) for message in run.messages],
        "pending": [record(one) for one in run.pending],
        "open_calls": [fields(call) for call in run.open_calls],
        "map": run.map,
    }


def stream_item(item: object) -> JsonObject:
    if isinstance(item, actors.events.Event):
        return actors.events.dump(item)
    return {"kind": LIVE_KINDS[type(item)], **fields(item)}
