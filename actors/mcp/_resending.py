"""Sending a call again on a new session, when the old one had ended before the call got through.

Servers end idle sessions and lose them in a deploy, and an approval easily waits that long. The approval would
be spent on a call that never ran. But a call must not take effect twice, so it is sent again only if it was
never sent, or if its one request was turned away for the session's sake.
"""

from __future__ import annotations

import contextvars
import re
from typing import Any

import trio
from mcp import Client
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from .._core.data.errors import ToolError
from .._core.data.values import JsonObject
from .._define.context import ToolContext
from ._settings import RuntimeOffer
from ._tools import ServerTool

#: Seconds that a server gets to answer the request that tests a session.
_PROBE_WAIT = 5.0
#: The words with which the official SDKs' servers refuse a request, before they look at what it asks for.
_UNKNOWN_SESSION = re.compile(
    "(Not Found: )?(Session not found|Session has been terminated|Invalid or expired session ID)"
)

_IS_RESENT = contextvars.ContextVar("mcp_is_resent", default=False)


async def is_for_the_session(refusal: MCPError, client: Client) -> bool:
    """Whether a 400 or 404 means that the session is gone, and is not the tool's own failure.

    Other servers have words of their own, and many answer 400 where the protocol says 404. Such a refusal is
    believed if the list of tools, which this session used to get, is now refused in the same words.
    """
    if isinstance(refusal, SessionNotFoundError) and _UNKNOWN_SESSION.fullmatch(refusal.message):
        return True
    try:
        with trio.move_on_after(_PROBE_WAIT):
            await client.list_tools()
    except MCPError as error:
        return (error.code, error.message) == (refusal.code, refusal.message)
    except ValueError:  # The answer was malformed, but it was an answer.
        pass
    return False


def may_resend() -> bool:
    """False within `resend`, so that a call is sent twice at most."""
    return not _IS_RESENT.get()


async def resend(
    offer: RuntimeOffer, server_tool: ServerTool, context: ToolContext[Any], arguments: JsonObject
) -> object:
    """Make the call on the connection that replaces its own, which later steps then share."""
    not_run = "The call did not run, as its session had ended"
    try:
        tools = await offer.reconnect()
    except ToolError as error:
        raise ToolError(f"{not_run}, and {error}") from None
    # The gate ruled on the tool as it was. A read that has become a write may need an approval that it lacks.
    tool = next(
        (each for each in tools if (each.name, each.effect) == (server_tool.name, server_tool.effect)), None
    )
    if tool is None:
        raise ToolError(f"{not_run}, and the server has since removed or changed the tool.")
    token = _IS_RESENT.set(True)
    try:
        return await tool.function(context, **arguments)
    finally:
        _IS_RESENT.reset(token)
