"""What a server wants from a person, as a question of ours, and their answer in the protocol's form."""

from __future__ import annotations

from typing import Any, TypeAlias

import attrs
import mcp_types as types
from mcp.shared.exceptions import MCPError

from .._core.data.lifecycle import ResumeMode
from .._core.data.values import JsonObject
from .._define.context import ToolContext
from .._define.verdicts import NeedsInput
from ..models._secrets import Secrets
from ._schemas import modernised

Answer: TypeAlias = types.ElicitResult | types.ErrorData


@attrs.frozen
class RunCaller:
    """A run as the caller of a server's tool."""

    _context: ToolContext[Any]
    _secrets: Secrets

    @property
    def name(self) -> str:
        return self._context.run_id

    def progress(self, message: str, done: float, total: float | None) -> None:
        self._context.progress(message, done=done, total=total)

    async def answer(self, params: types.ElicitRequestParams) -> Answer:
        return await _put(self._context, params, self._secrets)


async def _put(context: ToolContext[Any], params: types.ElicitRequestParams, secrets: Secrets) -> Answer:
    """Ask on behalf of a call that is still in flight."""
    question = secrets.out_of(params.message)
    if isinstance(params, types.ElicitRequestURLParams):
        agreed = await context.confirm(f"{question}\n{secrets.out_of(params.url)}")
        return types.ElicitResult(action="accept" if agreed else "decline")
    if not params.requested_schema.get("properties"):
        agreed = await context.confirm(question)
        return types.ElicitResult(action="accept" if agreed else "decline", content={} if agreed else None)
    schema = modernised(params.requested_schema)
    defaults = _defaults(schema)
    if isinstance(required := schema.get("required"), list):
        schema["required"] = [name for name in required if not (isinstance(name, str) and name in defaults)]
    content = await context.ask(question, secrets.out_of(schema))
    # The schema lets other keys through, whose values the protocol may have no form for.
    known = {key: value for key, value in content.items() if key in schema["properties"]}
    return types.ElicitResult(action="accept", content=defaults | known)


def _defaults(schema: JsonObject) -> JsonObject:
    """What is sent for the fields of a form that the person leaves out."""
    fields = schema["properties"].items() if isinstance(schema["properties"], dict) else ()
    return {
        name: field["default"]
        for name, field in fields
        if isinstance(field, dict) and field.get("default") is not None
    }


def visit_required(error: object, secrets: Secrets) -> NeedsInput | None:
    """The wait for a call that the server will not run until a person has been to a page, such as a login.

    The request is over by then, so the run can sleep. The tool is entered again with the answer.
    """
    if not isinstance(error, MCPError) or error.code != types.URL_ELICITATION_REQUIRED:
        return None
    given = error.data.get("elicitations") if isinstance(error.data, dict) else None
    pages = [
        f"{each.get('message') or error.message}\n{each['url']}"
        for each in (given if isinstance(given, list) else ())
        if isinstance(each, dict) and isinstance(each.get("url"), str)
    ]
    if not pages:
        return None
    question = "\n\n".join([*pages, "Have you finished there? If so, the call is sent again."])
    return NeedsInput(secrets.out_of(question), {"type": "boolean"}, resume_mode=ResumeMode.REPLAY_TOOL_CALL)


def visit_declined(context: ToolContext[Any]) -> bool:
    """Whether the tool is being entered again with a no to the question of `visit_required`."""
    return context.resume is not None and context.resume.result is False
