"""What a journal shows through the public API, as JSON."""

import json

import attrs

import actors
from actors.events import WaitOpened

_FIELDS = (
    *("agent", "session_id", "parent_id", "metadata", "status", "output", "structured_output", "error"),
    *("error_code", "messages", "steps", "usage", "cost_usd", "open_calls", "approvals", "map"),
    *("finish_rejections", "next_seq", "created_at", "updated_at"),
)


def _plain(value):
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return dict(value) if hasattr(value, "keys") else list(value)


async def describe(runtime):
    runs, sessions = {}, {}
    for summary in await runtime.runs():
        run = await runtime.get(summary.run_id)
        state, history = await run.state(), await run.history()
        records = [await runtime.record(one.record_id) for one in history if isinstance(one, WaitOpened)]
        runs[run.id] = {
            **{name: getattr(state, name) for name in _FIELDS},
            "events": [event.kind for event in history],
            "records": [actors.records.dump(record) for record in records],
        }
    for name in ("shared", "joined", "forked"):
        sessions[name] = {
            "grants": await runtime.grants(name),
            "messages": await runtime.session_messages(name),
        }
    pending = [record.id for record in await runtime.pending()]
    return json.loads(json.dumps({"runs": runs, "sessions": sessions, "pending": pending}, default=_plain))
