"""A `ToolContext` for calling a tool with no runtime."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Iterable
from typing import Any

import attrs
import trio

from .._core.data import inputs
from .._core.data.limits import Limits
from .._core.data.messages import Progress
from .._core.data.validation import validation_error
from .._core.data.values import Json, JsonObject
from .._core.fold.call import Resume
from .._define.context import ToolContext, ToolState
from .._define.verdicts import NeedsInput

_LIMITS = Limits()
_NOT_RESUMED: Any = object()


@attrs.frozen(kw_only=True, eq=False)
class ScriptedContext(ToolContext[Any]):
    """A context that keeps the `questions` that the tool asked and the `reports` of its progress."""

    questions: list[str]
    reports: list[Progress]


def tool_context(
    *,
    answers: Iterable[Json | Exception] = (),
    state: JsonObject | None = None,
    deps: object = None,
    metadata: JsonObject | None = None,
    approved: bool = False,
    approved_for: Iterable[str | None] = (),
    sandbox: Json = None,
    resume: Json = _NOT_RESUMED,
    attempt: int = 1,
    idempotency_key: str | None = None,
) -> ScriptedContext:
    """A context to pass to a tool by hand. Afterwards read its `state`, `questions` and `reports`.

    Args:
        answers: What `ask` and `confirm` give, in order. An exception is raised instead: a `ToolError`
            stands for a dismissed question. A missing answer, or one that does not fit, is an `AssertionError`.
        state: The state map before the call.
        approved_for: The reasons of the tool's own requests that count as approved.
        resume: Becomes `ctx.resume.result`, as if the call had waited and been given this.
    """
    left, questions, reports = deque(answers), list[str](), list[Progress]()
    reasons = tuple(approved_for)

    async def ask(asked: NeedsInput) -> Json:
        if trio.lowlevel.in_trio_task():
            await trio.lowlevel.checkpoint()
        questions.append(asked.question)
        if not left:
            raise AssertionError(f"the tool asked {asked.question!r}, and answers= has none left")
        return _fitting(left.popleft(), asked)

    return ScriptedContext(
        run_id="test",
        call_id="c1",
        attempt=attempt,
        idempotency_key=idempotency_key or secrets.token_hex(16),
        metadata=inputs.argument(metadata or {}, "metadata=", _LIMITS),
        deps=deps,
        approved=approved or bool(reasons),
        approved_for=reasons,
        sandbox=sandbox,
        resume=None if resume is _NOT_RESUMED else Resume("test", "resume", resume, None, 0),
        state=ToolState(inputs.argument(state or {}, "state=", _LIMITS), (), _LIMITS),
        ask=ask,
        progress=reports.append,
        questions=questions,
        reports=reports,
    )


def _fitting(answer: object, asked: NeedsInput) -> Json:
    if isinstance(answer, Exception):
        raise answer
    value = inputs.argument(answer, "an answer", _LIMITS)
    if asked.schema and (problem := validation_error(asked.schema, value)):
        raise AssertionError(f"the answer {value!r:.80} does not fit {asked.question!r}: {problem}")
    return value
