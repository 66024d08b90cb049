"""What a policy, a guardrail or a tool may say in place of going straight on."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import Any, TypeAlias

import attrs

from .._core.data.approvers import Approvers, merged
from .._core.data.errors import InvalidArguments
from .._core.data.excerpts import quoted
from .._core.data.lifecycle import ResumeMode
from .._core.data.limits import check_number
from .._core.data.values import Json, JsonObject


def _text(instance: object, field: attrs.Attribute[Any], value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"the {field.name} of {type(instance).__name__} is text, not {quoted(value)}")


def _duration(instance: object, field: attrs.Attribute[float | None], value: float | None) -> None:
    if value is not None:
        check_number(field.name, value)


def _rules(value: Approvers | Iterable[Approvers] | None) -> tuple[Approvers, ...]:
    rules = tuple(value) if isinstance(value, Iterable) else () if value is None else (value,)
    if not all(isinstance(rule, Approvers) for rule in rules):
        raise TypeError(f"approvers= is an actors.Approvers, or a list of them, not {quoted(value)}")
    return merged(rules)


def _mode(value: ResumeMode | str) -> ResumeMode:
    return ResumeMode(value)


@attrs.frozen
class Allow:
    """A policy's verdict: the call may run, unless the tool itself asks for approval."""


@attrs.frozen
class Deny:
    """A policy's verdict: the call gets an error result that gives `reason`, and the run goes on."""

    reason: str = attrs.field(default="denied by policy", validator=_text)


@attrs.frozen
class Halt:
    """A policy's or a guardrail's verdict: the run fails, with `message` as its error and `code` as its code."""

    message: str = attrs.field(validator=_text)
    code: str = attrs.field(default="policy_halt", kw_only=True, validator=_text)


@attrs.frozen
class Replace:
    """A guardrail's verdict: the model's reply is withheld, and the run completes with `text`."""

    text: str = attrs.field(validator=_text)
    code: str = attrs.field(default="replaced", kw_only=True, validator=_text)


@attrs.frozen
class NeedsApproval:
    """A policy's verdict, or a tool's return value: wait for approval, asleep.

    By default the tool is then called, or called again, with `ctx.approved` set.

    Attributes:
        approvers: Who must approve: one `Approvers`, or several that all hold. By default anyone may.
        preview: Text to show beside the arguments, such as a diff.
    """

    reason: str | None = attrs.field(default=None, validator=attrs.validators.optional(_text))
    approvers: tuple[Approvers, ...] = attrs.field(default=None, converter=_rules)
    preview: str | None = attrs.field(default=None, validator=attrs.validators.optional(_text))
    expires_in: float | None = attrs.field(default=None, kw_only=True, validator=_duration)
    resume_mode: ResumeMode = attrs.field(default=ResumeMode.REPLAY_TOOL_CALL, kw_only=True, converter=_mode)


@attrs.frozen
class NeedsInput:
    """A tool's return value: wait, asleep, for an answer that fits the JSON Schema `schema`.

    By default the answer is the call's result.
    """

    question: str = attrs.field(validator=_text)
    schema: JsonObject | None = None
    expires_in: float | None = attrs.field(default=None, kw_only=True, validator=_duration)
    resume_mode: ResumeMode = attrs.field(
        default=ResumeMode.USE_DECISION_AS_TOOL_RESULT, kw_only=True, converter=_mode
    )


@attrs.frozen
class NeedsResult:
    """A tool's return value: wait, asleep, until someone calls `resolve`. They are shown `request`.

    By default what they give is the call's result.
    """

    request: Json = None
    expires_in: float | None = attrs.field(default=None, kw_only=True, validator=_duration)
    resume_mode: ResumeMode = attrs.field(
        default=ResumeMode.USE_DECISION_AS_TOOL_RESULT, kw_only=True, converter=_mode
    )


@attrs.frozen
class NeedsTime:
    """A tool's return value: sleep for `after` seconds, or until the time `at`, which must have a zone.

    By default the call's result is then `{"woke_at": ...}`. With `resume_mode="replay_tool_call"` the tool is
    called again.
    """

    after: float | None = attrs.field(default=None, validator=_duration)
    at: datetime.datetime | None = attrs.field(default=None, kw_only=True)
    resume_mode: ResumeMode = attrs.field(
        default=ResumeMode.USE_DECISION_AS_TOOL_RESULT, kw_only=True, converter=_mode
    )

    def __attrs_post_init__(self) -> None:
        if (self.after is None) == (self.at is None):
            raise InvalidArguments("NeedsTime takes either after= or at=")
        if self.at is not None and not isinstance(self.at, datetime.datetime):
            raise InvalidArguments(f"at= is a datetime, not {quoted(self.at)}")
        if self.at is not None and self.at.utcoffset() is None:
            raise InvalidArguments(f"the time {self.at} has no time zone")
        if self.resume_mode is ResumeMode.PASS_DECISION_TO_TOOL:
            raise InvalidArguments("a timer has no decision to pass to its tool")


Verdict: TypeAlias = Allow | Deny | Halt | NeedsApproval


def as_one(wanted: list[NeedsApproval]) -> NeedsApproval:
    """One request for all who want an approval: it has each one's reason, rules and preview, and the first deadline."""
    if len(wanted) <= 1:
        return wanted[0] if wanted else _PLAIN
    modes = [one.resume_mode for one in wanted if one.resume_mode is not _PLAIN.resume_mode]
    return NeedsApproval(
        "; ".join(dict.fromkeys(one.reason for one in wanted if one.reason)) or None,
        merged(*(one.approvers for one in wanted)),
        "\n\n".join(dict.fromkeys(one.preview for one in wanted if one.preview)) or None,
        expires_in=min((one.expires_in for one in wanted if one.expires_in is not None), default=None),
        resume_mode=modes[-1] if modes else _PLAIN.resume_mode,
    )


_PLAIN = NeedsApproval()
