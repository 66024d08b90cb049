"""JSON Schemas of what the routes give."""

from __future__ import annotations

import actors

from .._views import JsonObject


def ref(name: str) -> JsonObject:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(required: JsonObject, optional: JsonObject | None = None, about: str = "") -> JsonObject:
    schema = {"type": "object", "required": list(required), "properties": {**required, **(optional or {})}}
    return {**schema, "description": about} if about else schema


def _array(items: JsonObject) -> JsonObject:
    return {"type": "array", "items": items}


def _page(name: str) -> JsonObject:
    about = "A page may be short or empty. Pass `cursor` as `after` until it is null."
    return _object({"items": _array(ref(name)), "cursor": _MAYBE_TEXT}, about=about)


_ANY: JsonObject = {}
_TEXT = {"type": "string"}
_MAYBE_TEXT = {"type": ["string", "null"]}
_INTEGER = {"type": "integer"}
_BOOLEAN = {"type": "boolean"}
_OBJECT = {"type": "object"}
_TIME = {"type": "string", "format": "date-time"}
_SIGN_IN = {
    "enum": ["token", "host"],
    "description": "Whether the inbox asks for a token, or the host signs people in.",
}
_TIMES = {"created_at": _TIME, "updated_at": _TIME}

_LASTING = {
    **dict.fromkeys(("run_id", "agent", "session_id"), _TEXT),
    "parent_id": _MAYBE_TEXT,
    "prompt": {**_TEXT, "description": "Its start, which ends in … if it is cut."},
    "identity": _INTEGER,
    "owner": _MAYBE_TEXT,
    "metadata": _OBJECT,
    "created_at": _TIME,
}
_SUMMARY = {**_LASTING, "status": {"enum": [str(status) for status in actors.Status]}, "updated_at": _TIME}
_STATE = {
    **dict.fromkeys(("output", "error", "error_code"), _MAYBE_TEXT),
    "in_background": _BOOLEAN,
    "structured_output": _ANY,
    "steps": _INTEGER,
    "usage": {"type": "object", "additionalProperties": _INTEGER},
    "cost_usd": {"type": ["number", "null"]},
    "next_seq": _INTEGER,
    "messages": _array(ref("Message")),
    "pending": _array(ref("Record")),
    "open_calls": _array(_object({"id": _TEXT, "name": _TEXT, "arguments": _ANY})),
    "map": _OBJECT,
}
_RECORD = {
    **dict.fromkeys(("id", "run_id", "session_id", "call_id", "tool_name", "status"), _TEXT),
    "kind": {"enum": ["approval", "input", "deferred", "in_doubt", "timer"]},
    "revision": _INTEGER,
    "metadata": _OBJECT,
    **_TIMES,
}
_BY_KIND = {
    **dict.fromkeys(("reviewed_arguments", "request", "answer", "response"), _ANY),
    "decision": _OBJECT,
    "question": _TEXT,
    "schema": _OBJECT,
}
_FOR_THE_CALLER = {
    "why_not": {**_MAYBE_TEXT, "description": "Why the caller may not decide it. Null once it is decided."},
    "voted": {**_BOOLEAN, "description": "Whether one of its votes is the caller's."},
    "run": {"anyOf": [_object(_LASTING), {"type": "null"}]},
}
_GRANT = {
    **dict.fromkeys(("key", "agent", "tool"), _TEXT),
    "approval_id": {**_TEXT, "description": "Empty for a grant that the host made."},
    "arguments": {"type": ["object", "null"]},
    "by": _MAYBE_TEXT,
    "reason": _MAYBE_TEXT,
    "sandbox": _ANY,
    "created_at": _TIME,
}
_AUDIT_ENTRY = {
    **dict.fromkeys(("at", "requested_at"), _TIME),
    "by": _array(_TEXT),
    "via": {"enum": ["person", "grant", "deadline", "cancel", "runtime"]},
    **dict.fromkeys(
        ("kind", "outcome", "result", "record_id", "run_id", "session_id", "agent", "tool"), _TEXT
    ),
    **dict.fromkeys(("owner", "grant_approval_id", "edited_by", "reason"), _MAYBE_TEXT),
    "metadata": _OBJECT,
    "votes": _array(_object({"by": _TEXT, "roles": _array(_TEXT), "at": _TIME, "reason": _MAYBE_TEXT})),
    **dict.fromkeys(("edited", "erased"), _BOOLEAN),
    **dict.fromkeys(("arguments", "requested_arguments", "request", "answer"), _ANY),
}
_OUTCOME = {"run_id": _TEXT, "name": _TEXT, "content": _ANY, "is_error": _BOOLEAN, "images": _array(_OBJECT)}
_PART = _object(
    {"type": {"enum": ["text", "image", "reasoning", "tool_call", "tool_result", "background_result"]}},
    {"text": _TEXT, **_OUTCOME},
    "A `background_result` is a tool's data, although its message has the role `user`.",
)
_EVENT = {
    "run_id": _TEXT,
    "seq": _INTEGER,
    "at": _INTEGER,
    "child_id": {
        **_TEXT,
        "description": "The run of a sub-agent or, in `tool_detached`, of a background call.",
    },
    "result": _object({}, _OUTCOME, "In `outcome_arrived`, how a background call ended."),
    "summary": {**_TEXT, "description": "In `history_compacted`, unless results were only cut."},
    "dropped": {
        **_BOOLEAN,
        "description": "In `progress`: the reader has missed some of the call's progress.",
    },
}

SCHEMAS: dict[str, JsonObject] = {
    "Me": _object(
        {"name": _MAYBE_TEXT, "roles": _array(_TEXT), "actions": _array(_TEXT), "sign_in": _SIGN_IN}
    ),
    "RunSummary": _object(_SUMMARY),
    "Run": _object(_SUMMARY | _STATE),
    "RunPage": _page("RunSummary"),
    "Record": _object(
        _RECORD,
        _BY_KIND | _FOR_THE_CALLER,
        "What a call waits on. `actors.records.load` reads it. Inside a run it lacks `why_not`, `voted` and `run`.",
    ),
    "RecordPage": _page("Record"),
    "Count": _object(
        {"count": _INTEGER, "cursor": _MAYBE_TEXT},
        about="While there is a `cursor`, pass it as `after` and add up the counts.",
    ),
    "AuditEntry": _object(_AUDIT_ENTRY, about="As `actors.records.AuditEntry`."),
    "AuditPage": _page("AuditEntry"),
    "Text": _TEXT,
    "Message": _object({"role": {"enum": ["system", "user", "assistant"]}, "content": _array(_PART)}),
    "Conversation": _object({"items": _array(ref("Message"))}),
    "Event": _object(
        {"kind": _TEXT},
        _EVENT,
        "`actors.events.load` reads one that has a `seq`. The others are live text and progress.",
    ),
    "History": _object({"items": _array(ref("Event"))}),
    "Grant": _object(_GRANT),
    "Grants": _object({"items": _array(ref("Grant"))}),
    "Session": _object(
        {
            "session_id": _TEXT,
            "grants": _array(ref("Grant")),
            "timers": _array(ref("Record")),
            "background_calls": _array(_object(_SUMMARY | {"tool": _TEXT})),
        }
    ),
    "AguiEvent": _object({"type": _TEXT}, about="An event of the AG-UI protocol, version 1.0."),
    "Problem": _object(
        {**dict.fromkeys(("type", "title", "detail", "code"), _TEXT), "status": _INTEGER},
        {"record": ref("Record"), "run_id": _TEXT, "sign_in": _SIGN_IN},
    ),
}
