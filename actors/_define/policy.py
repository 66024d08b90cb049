"""A policy made of rules, which are given as lists of tools' names or read from a file.

All the rules that match a call hold, whatever their order: any denial wins, and every request for approval must be met.
A rule with a misspelt name would match nothing and so protect nothing. Names are therefore checked against the agent's
tools when it is defined, and for near misses when a run is offered tools that could not be known before.
"""

from __future__ import annotations

import fnmatch
import functools
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Any, Protocol, TypeAlias, get_args

import attrs

from .._core.data.approvers import Approvers
from .._core.data.messages import ToolCall
from .._core.data.values import Json
from .._core.fold.view import RunState
from .expressions import EvaluationFailed
from .near_miss import is_near_miss, is_respelling
from .rule import Action, Rule, is_pattern, matches
from .verdicts import Allow, Deny, NeedsApproval, Verdict, as_one

logger = logging.getLogger("actors")

_Answer: TypeAlias = Verdict | Approvers | bool
PolicyFunction: TypeAlias = Callable[[ToolCall, RunState[Any]], _Answer | Awaitable[_Answer]]
#: The names of each agent's tools, by its own name. None stands for tools that only a run can tell.
ToolNames: TypeAlias = Mapping[str, set[str] | None]


class _Agent(Protocol):
    """What is needed of an `Agent`, whose module imports this one."""

    @property
    def name(self) -> str: ...
    @property
    def _tool_names(self) -> ToolNames: ...


def _patterns(value: Iterable[str]) -> tuple[str, ...]:
    patterns = (value,) if isinstance(value, str) else tuple(value)
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(f"a Policy takes names and patterns as text, not {pattern!r:.80}")
    return patterns


@attrs.frozen(kw_only=True)
class Policy:
    """Verdicts by tool name, with `*`, `?` and `[...]` as wildcards. `deny` beats `ask`, which beats `allow`.

    `default` is for a name that nothing matches. A name with no wildcard must be a tool's.
    """

    allow: tuple[str, ...] = attrs.field(default=(), converter=_patterns)
    ask: tuple[str, ...] = attrs.field(default=(), converter=_patterns)
    deny: tuple[str, ...] = attrs.field(default=(), converter=_patterns)
    default: Action = "allow"
    _file_rules: tuple[Rule, ...] = attrs.field(default=(), alias="_file_rules", repr=False)
    _file_default: Rule | None = attrs.field(default=None, alias="_file_default", repr=False)

    def __attrs_post_init__(self) -> None:
        if self.default not in get_args(Action):
            raise ValueError(f"Policy(default=) is 'allow', 'ask' or 'deny', not {self.default!r}")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Policy:
        """The rules of a TOML file, which is read once. Conditions need the `policy` extra.

        Raises `ValueError` for a bad file, with the rule and the cause, and `OSError` if it cannot be read.
        """
        from .policy_file import read_rules

        rules, default = read_rules(path)
        return cls(default=default.action, _file_rules=rules, _file_default=default)

    def check(self, *agents: _Agent) -> None:
        """Raise `ValueError` for a name that is misspelt, judged by these agents and their sub-agents together.

        An `Agent` does this for its own policy.
        """
        names = {name: tools for agent in agents for name, tools in agent._tool_names.items()}
        check_names(self, " or ".join(agent.name for agent in agents), names)

    @functools.cached_property
    def _rules(self) -> tuple[Rule, ...]:
        lists: dict[Action, tuple[str, ...]] = {"allow": self.allow, "ask": self.ask, "deny": self.deny}
        listed = (Rule(action=action, tools=tools) for action, tools in lists.items() if tools)
        return (*listed, *self._file_rules)

    def _respells(self, name: str) -> bool:
        patterns = (pattern for rule in self._rules if rule.action != "allow" for pattern in rule.tools or ())
        return any(is_respelling(one, name) and not matches(name, (one,)) for one in patterns)

    def __call__(self, call: ToolCall, state: RunState[Any] | None = None) -> Verdict:
        """The verdict, so that a policy function can defer to this one. A file's rules need `state`."""
        variables: dict[str, Json] = {"tool": call.name, "arguments": call.arguments}
        rules = [rule for rule in self._rules if rule.tools is None or matches(call.name, rule.tools)]
        if state is not None:
            # The other tools of a guard's caller are not known, so a rule may well be for one with a like name.
            if call.name in state._offered or (state._state.is_guarded and self._respells(call.name)):
                check_spelling(self, state.agent, [call.name], state._offered | {call.name})
            variables |= {"agent": state.agent, "metadata": state._state.metadata, "owner": state.owner}
            rules = [rule for rule in rules if rule.is_for_agent(state.agent)]
        elif self._file_default is not None:
            raise TypeError("a policy from a file is called with the call and the run's state")
        wanted, is_allowed = list[NeedsApproval](), False
        for rule in rules:
            match verdict := _verdict(rule, variables):
                case Deny():
                    return verdict
                case NeedsApproval():
                    wanted.append(verdict)
                case Allow():
                    is_allowed = True
        if wanted or is_allowed:
            return as_one(wanted) if wanted else Allow()
        return _verdict(self._file_default or Rule(action=self.default), variables) or Deny()


def _verdict(rule: Rule, variables: Mapping[str, Json]) -> Verdict | None:
    """None if the rule's condition is false. A rule that cannot be applied denies, whatever its action."""
    try:
        return rule.verdict(variables) if rule.holds(variables) else None
    except EvaluationFailed as error:
        reason = f"{rule.label} cannot be applied to this call of {variables['tool']}: {error}"
        logger.warning("%s", reason)
        logger.debug("what CEL raised", exc_info=error)
        return Deny(reason)


class Misspelt(ValueError):
    """A policy's `deny` or `ask` protects nothing, and was likely meant for a tool that is on offer."""


def check_spelling(policy: Policy, agent: str, names: Collection[str], offered: Collection[str]) -> None:
    """Raise `Misspelt` if a rule matches none of the tools that are `offered`, and nearly one of `names`.

    The tools may differ from run to run, so a rule that merely matches nothing is no mistake.
    """
    named = {pattern for rule in policy._rules for pattern in rule.tools or ()}
    unnamed = [name for name in names if name not in named]
    for rule in policy._rules if unnamed else ():
        if rule.action != "allow" and rule.is_for_agent(agent):
            _check_near_misses(rule, "tool", rule.tools or (), unnamed, offered)


def _check_near_misses(
    rule: Rule, what: str, patterns: Iterable[str], unnamed: Collection[str], known: Collection[str]
) -> None:
    for pattern in patterns:
        for name in () if pattern in known else unnamed:
            if is_near_miss(pattern, name) and not fnmatch.filter(known, pattern):
                raise Misspelt(
                    f"{rule.label or 'the policy'} names {pattern!r}, which matches no {what}, and there is one "
                    f"named {name!r}: correct the name or, if they are different {what}s, name {name!r} in the "
                    "policy too"
                )


def check_names(policy: Policy, whose: str, tools_by_agent: ToolNames) -> None:
    """Raise `ValueError` for a name that is no tool's or agent's: a misspelt `deny` would protect nothing.

    A file may serve other agents than these. So the name of an agent, and the tools of a rule that is for several,
    are only checked for near misses.
    """
    named = {pattern for rule in policy._rules for pattern in rule.agents or ()}
    unnamed = [agent for agent in tools_by_agent if agent not in named]
    for rule in policy._rules:
        _check_near_misses(rule, "agent", rule.agents or (), unnamed, tools_by_agent)
        theirs = [tools for agent, tools in tools_by_agent.items() if rule.is_for_agent(agent)]
        is_shared = rule.agents is not None and (len(rule.agents) > 1 or is_pattern(rule.agents[0]))
        # An agent with no tools at all stands for calls that are run elsewhere.
        if any(theirs) and None not in theirs and not is_shared:
            known = {name for tools in theirs for name in tools or ()}
            _check_tools(rule, rule.agents[0] if rule.agents else whose, known)
    if policy._file_rules and None not in tools_by_agent.values():
        offered = {name for tools in tools_by_agent.values() for name in tools or ()}
        for agent, tools in tools_by_agent.items():
            check_spelling(policy, agent, tools or (), offered)


def _check_tools(rule: Rule, whose: str, known: set[str]) -> None:
    for name in rule.tools or ():
        # A name with a dot is a tool that a provider runs, which cannot be listed here.
        if name not in known and not is_pattern(name) and "." not in name:
            listed = ", ".join(sorted(known))
            if rule.label is None:
                raise ValueError(
                    f"the policy of {whose} names {name!r}, which is not one of its tools: {listed}"
                )
            cure = (
                ""
                if rule.agents
                else '. If another agent has it, give the rule agents = [...] or agents = "*"'
            )
            raise ValueError(f"{rule.label} names {name!r}, which is not a tool of {whose}: {listed}{cure}")
