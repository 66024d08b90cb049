"""One request of a client, and what can be sent to that client while it waits for the reply."""

from __future__ import annotations

from typing import Any, TypeAlias, get_args

import attrs
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import RootModel

JsonObject: TypeAlias = dict[str, Any]
#: What the SDK sends when the JSON is to stay as it is.
RawRequest = types.Request[JsonObject, str]

#: The questions that pass through, and the capability that each needs. `roots/list` is not one: with its answer
#: a client could move a server out of the folders that the file gave it.
QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling"}

_LEVELS = get_args(types.LoggingLevel)


class RawResult(RootModel[JsonObject]):
    """A result as it was received."""


def text_result(text: str, *, is_error: bool = True) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


@attrs.frozen
class Request:
    """`caller` is who the transport says sent it."""

    caller: str
    context: ServerRequestContext[Any, Any]

    @property
    def method(self) -> str:
        return self.context.method

    @property
    def params(self) -> JsonObject:
        return dict(self.context.params or {})

    @property
    def legacy(self) -> bool:
        """Whether the client's protocol is from before 2026-07-28, and so has sessions and servers' requests."""
        return self.context.protocol_version not in MODERN_PROTOCOL_VERSIONS

    @property
    def connection(self) -> Any:
        """The SDK's state of the session. Nothing public tells of its end, or keeps a value for it."""
        return self.context.session._connection

    @property
    def capabilities(self) -> JsonObject:
        """The client's, as far as a server may use them."""
        declared = self.context.session.client_capabilities or types.ClientCapabilities()
        return declared.model_dump(mode="json", exclude_none=True, include=set(QUESTIONS.values()))

    @property
    def log_level(self) -> str | None:
        """The lowest level of a server's log that the client wants, if it wants any."""
        if self.legacy:
            return str(self.connection.state.get("log_level", "debug"))
        return (self.params.get("_meta") or {}).get(types.LOG_LEVEL_META_KEY)

    def can_answer(self, question: JsonObject) -> bool:
        return QUESTIONS.get(question["method"]) in self.capabilities

    async def ask(self, question: JsonObject) -> JsonObject:
        """The answer of a client with a session. Raises `MCPError` if it refuses, `ValueError` if it is malformed."""
        request: Any = RawRequest(method=question["method"], params=question.get("params") or {})
        related = ServerMessageMetadata(related_request_id=self.context.request_id)
        return (await self.context.session.send_request(request, RawResult, metadata=related)).root

    async def progress(self, message: str, done: float, total: float | None) -> None:
        await self.context.session.report_progress(done, total, message or None)

    async def log(self, entry: types.LoggingMessageNotificationParams) -> None:
        if self.log_level in _LEVELS[: _LEVELS.index(entry.level) + 1]:
            notification = types.LoggingMessageNotification(params=entry)
            await self.context.session.send_notification(notification, self.context.request_id)
