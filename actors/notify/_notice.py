"""What is said of a change: JSON for a program, and a title and a text for a person.

A notice leaves the host's systems, so it holds a call's arguments only if the receiver asked for them. The text is made
from the JSON, with each value shortened and made harmless, as a model or a user may have written it.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any, NamedTuple
from urllib.parse import quote

from actors.records import ApprovalRecord, InputRecord, Record, RecordChange

from ._plain_text import plain

# In characters. Chat services take about 2,000 in all, and the link must not be lost.
_MAX_NAME, _MAX_REMARK, _MAX_CONTENT = 80, 300, 600
#: In characters of JSON. Larger content is left out of a webhook, as a receiver that refuses it would get no more.
MAX_WEBHOOK_CONTENT = 20_000

_WAITING = {
    "approval": "Approval needed",
    "input": "Answer needed",
    "deferred": "Result needed",
    "in_doubt": "Call in doubt",
}
KINDS = tuple(_WAITING)


class NotDelivered(Exception):
    """A notice did not arrive. The message holds nothing of the URL or of the receiver's answer."""


class Notice(NamedTuple):
    id: str
    payload: dict[str, Any]
    title: str
    link: str | None
    lines: list[str]

    @property
    def text(self) -> str:
        """The link comes first, where no other text can swallow it or be taken for it."""
        return "\n".join([self.link, *self.lines] if self.link else self.lines)

    @property
    def markdown(self) -> str:
        return "\n\n".join([f"[Open the record]({self.link})", *self.lines] if self.link else self.lines)


def notice_of(change: RecordChange, base_url: str | None, *, with_arguments: bool) -> Notice:
    record = change.record
    link = None if base_url is None else f"{base_url}/#/records/{quote(record.id, safe='')}"
    data = {"id": record.id, "url": link, **_facts(record)}
    content = _content(record) if with_arguments else {}
    title, lines = _title(change, data), _lines(data, content)
    for key, value in content.items():
        if len(json.dumps(value)) <= MAX_WEBHOOK_CONTENT:
            data[key] = value
        else:
            data.setdefault("left_out", []).append(key)
    payload = {"type": f"record.{change.kind}", "timestamp": change.at.isoformat(), "data": data}
    return Notice(f"msg_{hashlib.sha256(change.id.encode()).hexdigest()[:32]}", payload, title, link, lines)


def _facts(record: Record) -> dict[str, Any]:
    """All but what may hold an argument."""
    notes = record.metadata
    facts = {
        "kind": record.kind,
        "status": "pending" if record.is_pending else notes.get("outcome", str(record.status)),
        "revision": record.revision,
        "agent": notes["agent"],
        "tool": record.tool_name,
        "run_id": record.run_id,
        "session_id": record.session_id,
        "reason": None,
        "expires_at": notes.get("expires_at"),
        "roles": _roles(record),
        "votes_needed": notes.get("votes_needed", 0),
        "by": [vote["by"] for vote in notes.get("votes", ())],
    }
    decider = notes.get("decided_by")
    if isinstance(record, ApprovalRecord):
        facts["reason"] = record.request and record.request["reason"]
        decider = record.decision and record.decision.decided_by
    if not record.is_pending and (facts["status"] not in ("approved", "retried") or not facts["by"]):
        facts["by"] = [decider] if decider else []
    return facts


def _roles(record: Record) -> list[str]:
    """Those that may decide by now."""
    roles, reached = list[str](), record.metadata.get("escalated_after", -1)
    for rule in getattr(record, "approvers", ()):
        roles += rule.roles
        if rule.escalate_after is not None and rule.escalate_after <= reached:
            roles += rule.escalate_to
    return list(dict.fromkeys(roles))


def _content(record: Record) -> dict[str, Any]:
    if isinstance(record, ApprovalRecord):
        edited = record.decision and record.decision.metadata.get("override_arguments")
        return {"arguments": record.reviewed_arguments if edited is None else edited}
    if isinstance(record, InputRecord):
        return {"question": record.question}
    return {"arguments": record.metadata.get("arguments", getattr(record, "request", None))}


def _title(change: RecordChange, data: dict[str, Any]) -> str:
    heading = {
        "opened": _WAITING[data["kind"]],
        "escalated": "Escalated",
        "settled": data["status"].capitalize(),
    }
    late = f", since {data['status']}" if change.kind != "settled" and data["status"] != "pending" else ""
    return (
        f"{heading[change.kind]}{late}: {plain(data['tool'], _MAX_NAME)} ({plain(data['agent'], _MAX_NAME)})"
    )


def _lines(data: dict[str, Any], content: dict[str, Any]) -> list[str]:
    lines = [] if data["url"] else [f"Record: {plain(data['id'], _MAX_REMARK)}"]
    if data["reason"]:
        lines.append(f"Reason: {plain(data['reason'], _MAX_REMARK)}")
    if data["by"]:
        label = "Votes so far" if data["status"] == "pending" else "By"
        lines.append(f"{label}: {plain(', '.join(data['by']), _MAX_REMARK)}")
    if data["votes_needed"]:
        roles = f" ({plain(', '.join(data['roles']), _MAX_NAME)})" if data["roles"] else ""
        lines.append(f"Votes needed: {data['votes_needed']}{roles}")
    if data["expires_at"] and data["status"] == "pending":
        lines.append(f"Expires: {data['expires_at'][:16].replace('T', ' ')} UTC")
    for key, value in content.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{key.capitalize()}: {plain(text, _MAX_CONTENT)}")
    return lines
