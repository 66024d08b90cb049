"""A server's reply as the journal keeps it, and what a client is told when there is none."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from actors.messages import ToolResult
from actors.records import ApprovalRecord, Record

from ..mcp._tools import ServerTool
from ._request import JsonObject, text_result


@attrs.frozen
class StoredReply:
    """`reply` has a `result` or an `error`, as in JSON-RPC. `sent` is whether a client was waiting for it."""

    reply: JsonObject
    sent: bool
    #: What the runtime adds to the result of a call that a person has edited.
    note: str | None = None

    def as_result(self) -> ToolResult:
        """A server's failure is stored as one, so that the audit and the inbox show it so."""
        has_failed = "error" in self.reply or self.reply["result"].get("isError") is True
        return ToolResult({"mcp_reply": self.reply, "sent": self.sent}, is_error=has_failed)

    @property
    def for_client(self) -> JsonObject:
        if self.note is None or "error" in self.reply:
            return self.reply
        result = self.reply["result"]
        return {"result": result | {"content": [*result["content"], {"type": "text", "text": self.note}]}}


def stored_in(result: ToolResult) -> StoredReply | None:
    """None for a result that no server gave, such as a denial."""
    content = result.content
    match content:
        case {"mcp_reply": dict(reply), "sent": bool(sent)} | {
            "result": {"mcp_reply": dict(reply), "sent": bool(sent)}
        }:
            return StoredReply(reply, sent, content.get("note"))
    return None


def in_words(result: ToolResult, tool: ServerTool) -> JsonObject:
    """The reply for a result that no server gave: a refusal, a failure, or a person's word on a call in doubt."""
    content = result.content
    if result.is_error:
        parts = content.values() if isinstance(content, dict) and "error" in content else [result.text]
        return {"result": text_result(" ".join(map(str, parts)))}
    if "outputSchema" not in tool.definition:
        return {"result": text_result(result.text, is_error=False)}
    if tool.may_return(content):
        return {"result": text_result(result.text, is_error=False) | {"structuredContent": content}}
    # Clients throw away a result that does not fit the tool's output schema, unless it is an error.
    said = "The call took effect, so do not send it again. Its result was lost, and a person reports: "
    return {"result": text_result(said + result.text)}


def still_waiting(records: Sequence[Record]) -> JsonObject:
    """It does not say how to decide. An agent that has a shell would try that."""
    if not records:
        said = "This call is still running. Send it again, unchanged, for its result. It will not run twice."
    elif isinstance(records[0], ApprovalRecord):
        said = (
            f"This call awaits approval by a person, and has not run (record {records[0].id}). "
            "Send it again, unchanged, to go on waiting or once it is approved. It will run only once."
        )
        if isinstance(request := records[0].request, dict):
            said += f" Reason: {request['reason']}"
    else:
        said = (
            f"This call was interrupted and may have taken effect. A person must settle that (record {records[0].id}). "
            "Send it again, unchanged, to get their word. Do not try to do it another way."
        )
    return {"result": text_result(said)}
