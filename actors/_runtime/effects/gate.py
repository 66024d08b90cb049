"""The gate: the one place that says whether a call may run. It serves every kind of tool, and fails closed.

Ruling on a call takes user code: the tool's parser, its predicate, and the policies of its agent and of the
agents above. That may be slow, and must not be repeated whenever a commit loses a race. So it is done here, in a
child of the run, and never inside a transaction. The gate only gives rulings. The plan acts on them.
"""

from __future__ import annotations

import logging
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import trio

from ..._core.data import wording
from ..._core.data.approvers import Approvers, merged
from ..._core.data.errors import InvalidArguments, LimitExceeded
from ..._core.data.excerpts import cut
from ..._core.data.frozen import changed
from ..._core.data.limits import MAX_REMARK
from ..._core.data.messages import ToolCall
from ..._core.data.values import JsonObject, copied
from ..._core.decide import votes
from ..._core.decide.background import Detach, ListBackground
from ..._core.decide.calls import AskApproval, DenyCall, FailCall, Permit
from ..._core.decide.ending import Stop, failure
from ..._core.decide.plan import Cleared, Ruling, Verdict
from ..._core.fold.call import Call
from ..._core.fold.state import State
from ..._core.fold.view import RunState
from ..._define.agent import Agent
from ..._define.arguments import has_changed, parse_call
from ..._define.background_calls import background_calls
from ..._define.policy import Misspelt
from ..._define.schema.form import has_model
from ..._define.tool import AnyTool, Tools
from ..._define.verdicts import Allow, Deny, Halt, NeedsApproval, as_one
from ..channels import tell
from .approval_requests import approval_request, lifetime, plain_request
from .assignment import Assignment
from .caller import GuardCaller
from .reports import GateEnded, Invocation
from .toolbox import Unavailable
from .user_code import Misdefined, ask, broke

logger = logging.getLogger("actors")


class Ancestor(NamedTuple):
    agent: Agent[Any]
    run_id: str
    #: The names of the tools that the runs above this one have.
    offered_above: frozenset[str] = frozenset()
    #: For a background call's run: the run that made the call, as it was then. The agent's own code is shown that.
    maker: State | None = None


#: A run and its agent, and then each run above it.
Lineage: TypeAlias = Sequence[Ancestor]


class Gate:
    """The child that rules on a step's ready calls.

    It owns nothing that lasts. It is given the calls, and sends one `GateEnded` with all the rulings, so that
    their approvals are committed together.
    """

    def __init__(
        self, assignment: Assignment, lineage: Lineage, calls: list[Call], caller: GuardCaller | None
    ) -> None:
        self._assignment = assignment
        self._lineage = lineage
        self._calls = calls
        self._caller = caller
        self._rulings: dict[str, Ruling] = {}
        self._invocations: dict[str, Invocation] = {}

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        services, agent, state, reports, _ = self._assignment
        try:
            tools = await services.toolbox.tools_of(agent, self._lineage[0].maker or state)
            if self._caller is not None:
                tools = self._caller.tools(tools, self._calls[0].name)
            if len(self._calls) == 1:
                await self._rule(self._calls[0], tools)
            else:
                # A policy may wait on some service, so the calls are not made to queue behind each other.
                async with trio.open_nursery() as nursery:
                    for call in self._calls:
                        nursery.start_soon(self._rule, call, tools)
            ended = GateEnded(None, self._rulings, self._invocations)
        except Misdefined as error:
            ended = GateEnded(failure(str(error), "agent_error"))
        except Unavailable as error:
            ended = GateEnded(failure(str(error), "toolset_unavailable"))
        except BaseException as error:
            ended = GateEnded(failure(str(broke("the run's own code", error)), "internal_error"))
        tell(reports, ended)

    @trio.lowlevel.enable_ki_protection
    async def _rule(self, call: Call, tools: Tools) -> None:
        state, most = self._assignment.state, self._assignment.services.limits.calls_per_step
        verdict: Verdict
        if int(call.call_id[1:]) > state.calls_made - len(state.calls) + most:
            verdict = FailCall(call.call_id, f"A reply may hold {most} calls at most. This one did not run.")
        elif call.question is not None:
            verdict = await self._on_providers_tool(call)
        elif call.name in tools.by_name:
            verdict = await self._on_our_tool(call, tools.by_name[call.name], tools)
        else:
            known = ", ".join(tools.by_name)[:2000] or "none"
            verdict = FailCall(call.call_id, f"There is no tool named {call.name!r}. The tools are: {known}.")
        self._rulings[call.call_id] = Ruling(call, verdict)

    async def _on_providers_tool(self, call: Call) -> Verdict:
        """A remote loop asks whether it may run a tool of its own. That always takes a person's approval."""
        arguments = call.arguments if isinstance(call.arguments, dict) else {"arguments": call.arguments}
        if not isinstance(wanted := await self._consult(call, arguments, None, frozenset()), list):
            return wanted
        asked = as_one(wanted)
        if call.approved and votes.satisfy(call, asked.approvers):
            return Permit(call.call_id)
        request = changed(plain_request(call, arguments, asked), request=call.question)
        return AskApproval(request, lifetime(self._assignment.agent, asked))

    async def _on_our_tool(self, call: Call, tool: AnyTool, tools: Tools) -> Verdict:
        services = self._assignment.services

        def parse() -> tuple[Invocation, JsonObject]:
            keywords, form = parse_call(call, tool.shape, services.limits)
            return Invocation(tool, keywords, call.name in tools.served, has_model(keywords)), form

        try:
            invocation, arguments = await services.large.work_on(call.arguments, parse)
        except (InvalidArguments, LimitExceeded) as error:
            if call.fixed:
                return FailCall(call.call_id, f"The reviewed arguments no longer fit {call.name}: {error}")
            return FailCall(
                call.call_id, f"The arguments do not fit {call.name}: {error}. Correct them and call again."
            )
        except BaseException as error:
            said = broke(f"a type of {call.name}", error)
            return FailCall(call.call_id, f"The arguments could not be parsed: {said}.")
        above = self._lineage[0].offered_above
        wanted = await self._consult(call, arguments, tool, tools.names | above if above else tools.names)
        if not isinstance(wanted, list):
            return wanted
        if tool.background and self._has_conversation:
            return self._detached(call, arguments, tool, tools)
        asked = as_one(wanted)
        if call.approval is not None and has_changed(call, tool.shape, arguments):
            rules = merged(call.approval.approvers, asked.approvers)
            again = NeedsApproval(call.approval.request, rules, asked.preview, expires_in=asked.expires_in)
            request, expires_in = await approval_request(self._assignment, call, invocation, arguments, again)
            return AskApproval(changed(request, again=True), expires_in)
        if (wanted or tool.approval is True) and not (call.approved and votes.satisfy(call, asked.approvers)):
            # An edit, or a change of the rules, may call for approvers that the votes do not satisfy.
            if call.approval is not None and call.approval.from_tool:
                asked = as_one([asked, NeedsApproval(approvers=call.approval.approvers)])
            return AskApproval(*await approval_request(self._assignment, call, invocation, arguments, asked))
        if tool.function is background_calls.function:
            return ListBackground(call.call_id, arguments.get("cancel"))
        if (refusal := self._if_hung(call)) is not None:
            return refusal
        self._invocations[call.call_id] = invocation
        return Cleared(
            arguments=arguments,
            effect=tool.effect,
            alone=tool.alone,
            key=call.key or secrets.token_hex(16),
            approvers=_rules_of(call, asked),
            sub_agent=None if tool.agent is None else tool.agent.name,
            sub_agent_tools=tools.sub_agents,
        )

    @property
    def _has_conversation(self) -> bool:
        """A sub-agent and a batch have none that an outcome could come back to, so they wait for every call."""
        return self._assignment.state.parent is None and not self._assignment.state.batch

    def _detached(self, call: Call, arguments: JsonObject, tool: AnyTool, tools: Tools) -> Detach:
        """No rule refuses it. It passes the gate again in its own run, which asks for any approval."""
        services, agent, *_ = self._assignment
        budget = None if tool.agent is None else agent.budget
        return Detach(
            call.call_id, arguments, services.limits, agent.outcomes == "start_run", budget, tools.sub_agents
        )

    def _if_hung(self, call: Call) -> FailCall | None:
        services, agent, *_ = self._assignment
        count = services.abandoned.of(agent.name, call.name)
        if count < min(services.limits.abandoned_threads, services.limits.concurrent_tools):
            return None
        logger.warning(
            "%s of %s is not called, as %d of its threads hang (Limits.abandoned_threads)",
            call.name,
            agent.name,
            count,
        )
        return FailCall(call.call_id, wording.hung(call.name, count))

    async def _consult(
        self, call: Call, arguments: JsonObject, tool: AnyTool | None, offered: frozenset[str]
    ) -> Stop | DenyCall | list[NeedsApproval]:
        """Ask the predicate and each policy. The strictest answer wins; failing a refusal, all who want approval."""
        answers: list[tuple[Ancestor, object]] = []
        if tool is not None and isinstance(tool.approval, Approvers):
            answers.append((self._lineage[0], NeedsApproval(approvers=tool.approval)))
        elif tool is not None and callable(tool.approval):
            answer = await self._answer(call, "approval check", tool.approval, copied(arguments))
            answers.append((self._lineage[0], NeedsApproval() if answer is True else answer or Allow()))
        state, call_id = self._assignment.state, call.call_id
        if (maker := self._lineage[0].maker) is not None and (parent := state.parent) is not None:
            state, call_id = maker, parent.call_id
        for ancestor in self._lineage:
            for policy in ancestor.agent.policies:
                shown = ToolCall(call.name, copied(arguments), call_id)
                view: RunState[Any] = RunState(state, None, offered)
                answers.append(
                    (
                        ancestor,
                        await self._answer(call, "policy", policy, shown, view) or Deny(),
                    )
                )
        refusal, wanted = None, []
        for ancestor, answer in answers:
            match answer:
                case Stop():
                    return answer
                case Halt(message=message, code=code):
                    return attrs.evolve(failure(message, code, policy=True), run_id=ancestor.run_id)
                case Deny(reason=reason):
                    refusal = DenyCall(call.call_id, cut(reason, MAX_REMARK), arguments)
                case DenyCall():
                    refusal = refusal or answer
                case NeedsApproval(expires_in=None):
                    wanted.append(attrs.evolve(answer, expires_in=ancestor.agent.approval_expires_in))
                case NeedsApproval():
                    wanted.append(answer)
        return refusal or wanted

    async def _answer(self, call: Call, who: str, function: Any, *args: object) -> object:
        """A verdict or a bool. For a function that breaks, a denial that is not remembered."""
        try:
            answer = await ask(self._assignment.services.host, function, *args)
        except Misspelt as error:
            return failure(str(error), "agent_error")
        except BaseException as error:
            broke(f"the {who} of {call.name}", error)
            return DenyCall(call.call_id, f"the {who} raised {type(error).__name__}", None)
        if isinstance(answer, Approvers):
            return NeedsApproval(approvers=answer)
        if isinstance(answer, Allow | Deny | Halt | NeedsApproval | bool):
            return answer
        return DenyCall(
            call.call_id, f"the {who} returned {type(answer).__name__}, which is no verdict", None
        )


def _rules_of(call: Call, asked: NeedsApproval) -> tuple[Approvers, ...]:
    """All that hold for a call which is cleared: the gate's, its approval's, and those of its earlier attempts."""
    if call.approval is None:
        return ()
    earlier = [rule for rule in call.approvers if votes.satisfy(call, (rule,))]
    return merged(asked.approvers, call.approval.approvers, earlier)
