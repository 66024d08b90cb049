"""What an approver is shown, whether the gate or the tool's body asks for the approval."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from ..._core.data import events as ev
from ..._core.data.excerpts import cut
from ..._core.data.frozen import changed
from ..._core.data.limits import MAX_PREVIEW, MAX_REMARK
from ..._core.data.values import JsonObject, copied
from ..._core.fold.call import Call
from ..._define.agent import Agent
from ..._define.host import Host
from ..._define.tool import Preview
from ..._define.verdicts import NeedsApproval, as_one
from .assignment import Assignment
from .reports import Invocation
from .user_code import ask, broke

_MOST_GRANT_KEYS = 256


def plain_request(call: Call, arguments: JsonObject, wanted: NeedsApproval) -> ev.ApprovalRequested:
    """The part of a request that needs no tool."""
    return ev.ApprovalRequested(
        call_id=call.call_id,
        request=None if wanted.reason is None else cut(wanted.reason, MAX_REMARK),
        arguments=arguments,
        approvers=wanted.approvers,
        preview=cut(wanted.preview, MAX_PREVIEW) if wanted.preview else None,
    )


async def approval_request(
    assignment: Assignment, call: Call, invocation: Invocation, arguments: JsonObject, wanted: NeedsApproval
) -> tuple[ev.ApprovalRequested, float | None]:
    """The request to record, and its lifetime. The schema goes with it, so any process can check an edit."""
    tool = invocation.tool
    if tool.preview is not None:
        preview = await _preview(assignment.services.host, tool.preview, tool.name, arguments)
        wanted = as_one([NeedsApproval(preview=preview), wanted])
    offer = None if wanted.approvers else tool.grant_keys
    request = changed(
        plain_request(call, arguments, wanted),
        # A pydantic model knows which of its fields were set, and may show a field as other than it is.
        given=(call.given if isinstance(call.given, dict) else arguments) if invocation.has_model else None,
        schema=copied(tool.schema),
        mode=wanted.resume_mode,
        grant_keys=() if offer is None else _grant_keys(offer, tool.name, arguments),
    )
    return request, lifetime(assignment.agent, wanted)


def lifetime(agent: Agent[Any], wanted: NeedsApproval) -> float | None:
    return agent.approval_expires_in if wanted.expires_in is None else wanted.expires_in


async def _preview(host: Host, show: Preview, tool: str, arguments: JsonObject) -> str | None:
    """If the function breaks, the approver is told so, and can still decide by the arguments."""
    try:
        text = await ask(host, show, copied(arguments))
    except BaseException as error:
        return f"There is no preview: {broke(f'preview= of {tool}', error)}."
    if isinstance(text, str | None):
        return text
    return f"There is no preview: preview= of {tool} returned {type(text).__name__}, which is not text."


def _grant_keys(offer: Callable[[JsonObject], Any], tool: str, arguments: JsonObject) -> tuple[str, ...]:
    """A function that breaks offers none."""
    try:
        offered = offer(copied(arguments))
        keys = (
            (offered,) if isinstance(offered, str) else tuple(itertools.islice(offered, _MOST_GRANT_KEYS + 1))
        )
        if len(keys) > _MOST_GRANT_KEYS or not all(
            isinstance(key, str) and len(key) <= MAX_REMARK for key in keys
        ):
            raise TypeError(f"grant_keys must give at most {_MOST_GRANT_KEYS} strings")
    except BaseException as error:
        broke(f"grant_keys of {tool}", error)
        return ()
    return keys
