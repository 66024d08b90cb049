"""The gate: the one place that says whether a call may run. It serves every kind of tool, and fails closed."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import trio

from .._core import events as ev
from .._core import intake
from .._core.calls import AskApproval, Permit, Refuse, Reject
from .._core.ending import Stop, failure
from .._core.errors import InvalidArguments, LimitExceeded
from .._core.limits import MAX_REMARK, Limits
from .._core.messages import ToolCall
from .._core.state import Call, State, Wait
from .._core.values import JsonObject, changed, copied, same
from .._core.view import RunState
from .._define import reparsing
from .._define.agent import Agent
from .._define.form import models_in
from .._define.policy import Misspelt, Policy
from .._define.shape import Shape
from .._define.tool import AnyTool, Tools
from .._define.verdicts import Allow, Deny, Halt, NeedsApproval
from .child import Child, Post
from .host_calls import Misdefined, ask, broke, contain
from .toolbox import Unavailable, listed

logger = logging.getLogger("actors")


@attrs.define(eq=False)
class Cleared:
    """The call may run, on `arguments`: `keywords` are their parsed form."""

    tool: AnyTool
    arguments: JsonObject
    keywords: dict[str, Any]
    #: What it was chosen from.
    tools: Tools
    #: Set if the call was approved on other arguments, which the tool no longer makes of it.
    has_changed: bool = False

    @property
    def served(self) -> bool:
        return self.tool.name in self.tools.served


class Ancestor(NamedTuple):
    agent: Agent[Any]
    run_id: str
    #: The names of the tools that the runs above this one have.
    offered_above: frozenset[str] = frozenset()


Ruling: TypeAlias = Cleared | Reject | Refuse | AskApproval | Permit | Stop
#: A run's agent, then those of the runs above it, each with its run's id.
Lineage: TypeAlias = Sequence[Ancestor]


class _Question(NamedTuple):
    """A function to ask. `depth` is None for the tool's own predicate, else its agent's place in the lineage."""

    function: Callable[..., Any]
    args: tuple[object, ...]
    depth: int | None


@attrs.frozen
class _Broken:
    """What a function gave in place of a verdict."""

    how: str


def rule_at_once(lineage: Lineage, state: State, call: Call, tools: Tools, limits: Limits) -> Ruling | None:
    """The ruling, if it takes nothing that might have to be awaited."""
    for agent, *_ in lineage:
        if agent.policy is not None and type(agent.policy) is not Policy:
            return None
    tool = tools.by_name.get(call.name)
    if tool is not None and tool.gate_is_async:
        return None
    case = _parse(call, tools, limits)
    if isinstance(case, Reject):
        return case
    answers = []
    for question in _questions(lineage, state, call, case):
        try:
            answer = question.function(*question.args)
            if inspect.isawaitable(answer):
                if inspect.iscoroutine(answer):
                    answer.close()
                return None
            answers.append((question, answer))
        except BaseException as error:
            contain(error)
            answers.append((question, _raised(call, error)))
    return _conclude(lineage, call, case, answers)


class GateTask(Child):
    """Rules on calls whose policy must be awaited. The rulings come together, so their approvals do too."""

    def __init__(self, post: Post, state: State, lineage: Lineage, calls: list[Call]) -> None:
        super().__init__(post, state)
        self._lineage = lineage
        self._calls = calls
        self.rulings: dict[str, tuple[Call, Ruling]] = {}

    async def work(self) -> Stop | None:
        agent, env = self._lineage[0][0], self.post.env
        with self.scope:
            try:
                tools = await env.toolbox.connected(agent, listed(agent, self.state))
            except Misdefined as error:
                return failure(str(error), "agent_error")
            except Unavailable as error:
                return failure(str(error), "toolset_unavailable")
            async with trio.open_nursery() as nursery:
                for call in self._calls:
                    nursery.start_soon(self._rule, call, tools)
        return None

    async def _rule(self, call: Call, tools: Tools) -> None:
        env = self.post.env
        case = _parse(call, tools, env.limits)
        if isinstance(case, Reject):
            self.rulings[call.call_id] = call, case
            return
        answers = []
        for question in _questions(self._lineage, self.state, call, case):
            try:
                answers.append((question, await ask(env.host, question.function, *question.args)))
            except BaseException as error:
                contain(error)
                answers.append((question, _raised(call, error)))
        self.rulings[call.call_id] = call, _conclude(self._lineage, call, case, answers)


def _parse(call: Call, tools: Tools, limits: Limits) -> Cleared | Reject | None:
    """The call's tool and parsed arguments. None for a tool that the provider runs itself."""
    if call.question is not None:
        return None
    tool = tools.by_name.get(call.name)
    if tool is None:
        known = ", ".join(tools.by_name)[:2000] or "none"
        return Reject(call.call_id, f"There is no tool named {call.name!r}. The tools are: {known}.")
    try:
        given = call.given if type(call.given) is dict else intake.arguments_of(call.given, limits)
        parsed = _as_before(call, tool.shape, given) if call.fixed else reparsing.parse(tool.shape, given)
    except (InvalidArguments, LimitExceeded) as error:
        if call.fixed:
            return Reject(call.call_id, f"The reviewed arguments no longer fit {call.name}: {error}")
        return Reject(
            call.call_id, f"The arguments do not fit {call.name}: {error}. Correct them and call again."
        )
    except BaseException as error:
        contain(error)
        return Reject(
            call.call_id, f"The arguments could not be parsed: {broke(f'a type of {call.name}', error)}."
        )
    return Cleared(tool, parsed.form, parsed.value, tools, _has_changed(call, tool.shape, parsed))


def _has_changed(call: Call, shape: Shape, parsed: reparsing.Parsed) -> bool:
    """Whether a deploy stands between the call and its approval. An edit that never parsed to itself is none."""
    if call.approval is None or same(parsed.form, call.arguments):
        return False
    return not call.edited or not same(call.approval.schema, shape.schema)


def _as_before(call: Call, shape: Shape, given: JsonObject) -> reparsing.Parsed:
    """The arguments of a call that has been reviewed or attempted: as they were then, if that can be had."""
    try:
        fresh = reparsing.parse(shape, given)
    except InvalidArguments:
        if not call.edited:
            raise
        return reparsing.parse(shape, call.arguments)
    if same(fresh.form, call.arguments):
        return fresh
    if call.edited:
        return reparsing.edited(shape, given, fresh, call.arguments) or reparsing.parse(shape, call.arguments)
    if call.approval is None or _varies_by_itself(call.approval, shape, given, fresh):
        return reparsing.pinned(shape, given, fresh, call.arguments) or fresh
    return fresh


def _varies_by_itself(approval: Wait, shape: Shape, given: JsonObject, fresh: reparsing.Parsed) -> bool:
    """Whether the tool is as it was reviewed, and makes something else of the same arguments each time."""
    return same(approval.schema, shape.schema) and (
        approval.again
        or reparsing.only_defaults_differ(given, fresh.form, approval.arguments)
        or not same(reparsing.parse(shape, given).form, fresh.form)
    )


def _arguments(call: Call, case: Cleared | None) -> JsonObject:
    if case is not None:
        return case.arguments
    return call.arguments if isinstance(call.arguments, dict) else {"arguments": call.arguments}


def _questions(lineage: Lineage, state: State, call: Call, case: Cleared | None) -> list[_Question]:
    questions = []
    if case is not None and not isinstance(case.tool.approval, bool):
        questions.append(_Question(case.tool.approval, (copied(case.arguments),), None))
    for depth, (agent, *_) in enumerate(lineage):
        if agent.policy is not None:
            shown = ToolCall(call.name, copied(_arguments(call, case)), call.call_id)
            offered = frozenset() if case is None else case.tools.names | lineage[0].offered_above
            questions.append(_Question(agent.policy, (shown, RunState(state, None, offered)), depth))
    return questions


def _raised(call: Call, error: BaseException) -> _Broken | Misspelt:
    if isinstance(error, Misspelt):
        return error
    logger.error("the gate of %s raised, so the call is denied", call.name, exc_info=error)
    return _Broken(f"raised {type(error).__name__}")


def _verdict(question: _Question, answer: object) -> Allow | Deny | Halt | NeedsApproval | _Broken:
    if isinstance(answer, Allow | Deny | Halt | NeedsApproval | _Broken):
        return answer
    if isinstance(answer, bool):
        if question.depth is None:
            return NeedsApproval() if answer else Allow()
        return Allow() if answer else Deny()
    return _Broken(f"returned {type(answer).__name__}, which is no verdict")


def _conclude(
    lineage: Lineage, call: Call, case: Cleared | None, answers: list[tuple[_Question, object]]
) -> Ruling:
    """The strictest answer wins. An ancestor's binds as the agent's own does."""
    refusal: Refuse | None = None
    wanted: list[NeedsApproval] = []
    for question, answer in answers:
        if isinstance(answer, Misspelt):
            return failure(str(answer), "agent_error")
        match _verdict(question, answer):
            case Halt(message=message, code=code):
                return attrs.evolve(
                    failure(message, code, policy=True), run_id=lineage[question.depth or 0][1]
                )
            case Deny(reason=reason):
                refusal = Refuse(call.call_id, reason[:MAX_REMARK], _arguments(call, case))
            case _Broken(how=how):
                who = "approval check" if question.depth is None else "policy"
                refusal = refusal or Refuse(call.call_id, f"the {who} {how}", None)
            case NeedsApproval() as verdict:
                wanted.append(_with_deadline(verdict, lineage[question.depth or 0].agent))
    if refusal is not None:
        return refusal
    if case is None:
        if call.approved:
            return Permit(call.call_id)
        request = ev.ApprovalRequested(
            call_id=call.call_id, request=call.question, arguments=_arguments(call, None)
        )
        return AskApproval(request, lineage[0][0].approval_expires_in)
    if case.has_changed and call.approval is not None:
        verdict = NeedsApproval(call.approval.request, expires_in=_together(wanted).expires_in)
        request, expires_in = approval_request(lineage[0][0], call, case, verdict)
        return AskApproval(changed(request, again=True), expires_in)
    if call.approved or (not wanted and case.tool.approval is not True):
        return case
    return AskApproval(*approval_request(lineage[0][0], call, case, _together(wanted)))


def _with_deadline(verdict: NeedsApproval, agent: Agent[Any]) -> NeedsApproval:
    return (
        attrs.evolve(verdict, expires_in=agent.approval_expires_in) if verdict.expires_in is None else verdict
    )


def _together(wanted: list[NeedsApproval]) -> NeedsApproval:
    """One request for all who want an approval: it gives each one's reason, and has the earliest deadline."""
    if len(wanted) <= 1:
        return wanted[0] if wanted else _PLAIN
    modes = [one.resume_mode for one in wanted if one.resume_mode is not _PLAIN.resume_mode]
    return NeedsApproval(
        "; ".join(dict.fromkeys(one.reason for one in wanted if one.reason)) or None,
        expires_in=min((one.expires_in for one in wanted if one.expires_in is not None), default=None),
        resume_mode=modes[-1] if modes else _PLAIN.resume_mode,
    )


_PLAIN = NeedsApproval()


def approval_request(
    agent: Agent[Any], call: Call, case: Cleared, wanted: NeedsApproval
) -> tuple[ev.ApprovalRequested, float | None]:
    """The request to record, and its lifetime. The schema goes with it, so any process can check an edit."""
    request = ev.ApprovalRequested(
        call_id=call.call_id,
        request=None if wanted.reason is None else wanted.reason[:MAX_REMARK],
        arguments=case.arguments,
        schema=case.tool.schema,
        mode=wanted.resume_mode,
    )
    # A pydantic model knows which of its fields were set, and may show a field as other than it is.
    if (
        not call.edited
        and not same(call.given, case.arguments)
        and any(True for _ in models_in(case.keywords))
    ):
        request = changed(request, given=call.given)
    if case.tool.grant_keys is not None:
        request = changed(request, grant_keys=_grant_keys(case.tool.grant_keys, case))
    return request, agent.approval_expires_in if wanted.expires_in is None else wanted.expires_in


def _grant_keys(offer: Callable[[JsonObject], Any], case: Cleared) -> tuple[str, ...]:
    try:
        offered = offer(copied(case.arguments))
        keys = (offered,) if isinstance(offered, str) else tuple(offered)
        if len(keys) > 256 or not all(isinstance(key, str) and len(key) <= MAX_REMARK for key in keys):
            raise TypeError("grant_keys must give at most 256 strings")
    except BaseException as error:
        contain(error)
        logger.exception("grant_keys of %s failed, so it offers none", case.tool.name)
        return ()
    return keys
