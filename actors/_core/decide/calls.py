"""What the gate said of a call and what became of its attempt, as commands.

The gate and the tool actors work on a snapshot, and the run may have been cancelled or taken over by the time that
their reports are committed. So each command first checks that its call is still where the child left it: ready for
a ruling, or running the same attempt. If it is not, the command does nothing. That makes a late or repeated report
harmless, and is why a call cannot get two results.
"""

from __future__ import annotations

import attrs

from ..data import events as ev
from ..data import wording
from ..data.approvers import Approvers, merged
from ..data.frozen import changed
from ..data.lifecycle import ResumeMode
from ..data.limits import MAX_ATTEMPTS
from ..data.log_names import RESERVED
from ..data.messages import Message
from ..data.values import Json, JsonObject, same
from ..fold.call import Call
from ..fold.session import call_key
from ..fold.stages import HELD, READY, RUNNING, UNTAKEN
from ..fold.state_map import readable
from . import votes
from .change import RunDraft
from .ending import cancel_waits, cut_off, denial, error_result, give_result, questions_cut, stopped_result
from .waits import open_wait

_USED_UP = f"{MAX_ATTEMPTS} attempts were used up"


def ready(run: RunDraft, call_id: str) -> Call | None:
    call: Call | None = run.state.calls.get(call_id)
    return call if call is not None and call.stage in (READY, HELD, UNTAKEN) and run.state.live else None


def _running(run: RunDraft, call_id: str, attempt: int) -> Call | None:
    call: Call | None = run.state.calls.get(call_id)
    return call if call is not None and call.stage is RUNNING and call.attempt == attempt else None


def denied_before(run: RunDraft, call: Call, arguments: JsonObject) -> bool:
    """Deny again, without asking, a call that is identical to one already denied."""
    if call.approved or not run.state.denials:
        return False
    reason = run.state.denials.get(call_key("", call.name, arguments))
    if reason is not None:
        give_result(run, denial(call, reason))
    return reason is not None


@attrs.frozen
class FailCall:
    """The call cannot run as it was made."""

    call_id: str
    message: str

    def decide(self, run: RunDraft) -> None:
        if (call := ready(run, self.call_id)) is not None:
            message = f"{self.message} {wording.EARLIER_ATTEMPT}" if call.attempt else self.message
            give_result(run, error_result(self.call_id, message))


@attrs.frozen
class DenyCall:
    """The gate denies the call. With `arguments`, the denial is remembered."""

    call_id: str
    reason: str
    arguments: JsonObject | None

    def decide(self, run: RunDraft) -> None:
        if (call := ready(run, self.call_id)) is not None:
            give_result(run, denial(call, self.reason, self.arguments))


@attrs.frozen
class AskApproval:
    """The gate wants a person's approval first."""

    request: ev.ApprovalRequested
    expires_in: float | None

    def decide(self, run: RunDraft) -> None:
        call = ready(run, self.request.call_id)
        if call is not None and not denied_before(run, call, self.request.arguments or {}):
            cancel_waits(run, call.waits)
            open_wait(run, self.request, self.expires_in)


@attrs.frozen
class Permit:
    """The gate lets a remote loop run a tool of its own, which a person has approved."""

    call_id: str

    def decide(self, run: RunDraft) -> None:
        if (call := ready(run, self.call_id)) is not None and call.approved:
            give_result(run, ev.ToolCompleted(call_id=self.call_id, content={"approved": True}))


@attrs.frozen
class Hold:
    """The call waits for a sibling, because one of the two runs alone or has the budget."""

    call_id: str

    def decide(self, run: RunDraft) -> None:
        if ready(run, self.call_id) is not None:
            run.emit(ev.ToolHeld(call_id=self.call_id))


@attrs.frozen
class Delegation:
    """The sub-agent that does a call's work, and its share of the budget."""

    agent: str
    prompt: str
    share: ev.Allowance


@attrs.frozen
class Start:
    """The gate lets the call run on `arguments`. `key` becomes its idempotency key, if it has none."""

    call_id: str
    arguments: JsonObject
    effect: ev.Effect
    alone: bool
    key: str
    approvers: tuple[Approvers, ...] = ()
    delegation: Delegation | None = None

    def decide(self, run: RunDraft) -> None:
        call = ready(run, self.call_id)
        if call is None or denied_before(run, call, self.arguments):
            return
        if call.fixed and not same(call.arguments, self.arguments):
            message = "parsing would change the arguments that were reviewed"
            give_result(run, error_result(call.call_id, cut_off(call, message)))
        elif call.is_out_of_attempts:
            give_result(run, error_result(call.call_id, cut_off(call, _USED_UP)))
        else:
            child_id, below = None, self.delegation
            if below is not None:
                child_id = start_below(run, call, below.agent, Message("user", below.prompt), below.share)
            key = None if call.key else self.key
            run.emit(
                ev.ToolStarted(
                    call_id=call.call_id,
                    arguments=self.arguments,
                    effect=self.effect,
                    alone=self.alone,
                    key=key,
                    child_id=child_id,
                    share=None if self.delegation is None else self.delegation.share,
                    approvers=self.approvers,
                )
            )


def start_below(
    run: RunDraft,
    call: Call,
    agent: str,
    prompt: Message,
    share: ev.Allowance,
    *,
    in_background: bool = False,
) -> str:
    """Make the run that does a call's work, and give its id."""
    state = run.state
    parent = ev.Parent(
        run_id=state.run_id,
        call_id=call.call_id,
        root_agent=state.root_agent,
        in_background=in_background,
        **attrs.asdict(share),
    )
    child_id = f"{state.run_id}{RESERVED}{call.call_id}"
    started = ev.RunStarted(
        agent=agent,
        prompt=prompt,
        map={key: readable(value) for key, value in state.map.items()} or None if in_background else None,
        session_id=state.session_id,
        metadata=state.metadata or None,
        origins=state.origins,
        closed=state.closed,
        parent=parent,
        trace=state.trace,
        owner=state.owner,
        reuse=state.reuse,
    )
    run.change.create(child_id, started)
    return child_id


@attrs.frozen
class Returned:
    """An attempt ended with a result."""

    attempt: int
    result: ev.ToolCompleted

    def decide(self, run: RunDraft) -> None:
        if _running(run, self.result.call_id, self.attempt) is not None:
            give_result(run, self.result)


@attrs.frozen
class NeverEntered:
    """The run was stopped between the commit of an attempt's start and its body."""

    call_id: str
    attempt: int

    def decide(self, run: RunDraft) -> None:
        if (call := _running(run, self.call_id, self.attempt)) is not None:
            give_result(run, stopped_result(run.state, changed(call, attempt=call.attempt - 1), []))


@attrs.frozen
class CutShort:
    """The run was stopped while an attempt was at work, and the tool left what it had so far."""

    call_id: str
    attempt: int
    so_far: Json

    def decide(self, run: RunDraft) -> None:
        if (call := _running(run, self.call_id, self.attempt)) is not None and run.state.stop is not None:
            result = stopped_result(run.state, call, questions_cut(run.state, call))
            give_result(run, changed(result, content={**result.content, "so_far": self.so_far}))


@attrs.frozen
class Suspended:
    """An attempt ended by asking to wait."""

    attempt: int
    request: ev.WaitOpened
    expires_in: float | None

    def decide(self, run: RunDraft) -> None:
        call = _running(run, self.request.call_id, self.attempt)
        if call is None:
            return
        runs_again = self.request.mode is not ResumeMode.USE_DECISION_AS_TOOL_RESULT
        if run.state.stop is not None:
            give_result(run, stopped_result(run.state, call, []))
        elif runs_again and self.request.face != "timer" and call.is_out_of_attempts:
            said = wording.interrupted(_USED_UP) if call.may_have_acted else wording.OUT_OF_ATTEMPTS
            give_result(run, error_result(call.call_id, said))
        else:
            cancel_waits(run, call.waits)
            self._wait(run, call)

    def _wait(self, run: RunDraft, call: Call) -> None:
        request = self.request
        if request.face != "approval":
            open_wait(run, request, self.expires_in)
            return
        # Whoever decides it may edit the call, so it needs those whom the gate asked for too.
        rules = merged(call.approvers, request.approvers)
        is_answered = call.must_ask_again and votes.satisfy(call, rules)
        if is_answered and request.mode is ResumeMode.REPLAY_TOOL_CALL:
            asked = {"request": request.request, "updates": request.updates, "ms": request.ms}
            run.emit(ev.ApprovalUpheld(call_id=call.call_id, approvers=rules, **asked))
        else:
            open_wait(run, changed(request, approvers=rules), self.expires_in)


@attrs.frozen
class Interrupted:
    """An attempt ended and nobody knows what it did. Only a call that is safe to repeat runs again.

    `detail` is the tool's own reason. It is for the person who must find out, and no model is told it.
    """

    call_id: str
    attempt: int
    why: str
    ms: int = 0
    detail: str = ""

    def decide(self, run: RunDraft) -> None:
        call = _running(run, self.call_id, self.attempt)
        if call is None or run.state.stop is not None:
            return
        if call.effect == "write":
            cancel_waits(run, call.waits, wording.interrupted(self.why))
            doubt = ev.ResultRequested(
                call_id=call.call_id,
                request=wording.in_doubt(self.why, self.detail),
                mode=ResumeMode.USE_DECISION_AS_TOOL_RESULT,
                in_doubt=True,
                approvers=call.approvers,
                ms=self.ms,
            )
            open_wait(run, doubt)
        elif call.is_out_of_attempts:
            give_result(run, error_result(call.call_id, wording.interrupted(self.why), ms=self.ms))
        else:
            run.emit(ev.ToolInterrupted(call_id=call.call_id, why=self.why))


@attrs.frozen
class Paused:
    """The body of a guarded call ended its attempt on purpose, to be entered again."""

    call_id: str
    attempt: int
    why: str
    ms: int = 0

    def decide(self, run: RunDraft) -> None:
        if _running(run, self.call_id, self.attempt) is not None and run.state.stop is None:
            run.emit(ev.ToolPaused(call_id=self.call_id, why=self.why, ms=self.ms))


@attrs.frozen
class Orphaned:
    """On condition that no live worker holds the run: its running writes are in doubt."""

    def decide(self, run: RunDraft) -> None:
        run.change.unattended[run.log] = True
        for call in run.state.at_stage(RUNNING):
            if call.effect == "write":
                Interrupted(call.call_id, call.attempt, wording.WORKER_STOPPED).decide(run)


@attrs.frozen
class Asked:
    """A running tool asks a question. An earlier attempt's record serves if it asked the same."""

    attempt: int
    request: ev.InputRequested
    expires_in: float | None

    def decide(self, run: RunDraft) -> None:
        call = _running(run, self.request.call_id, self.attempt)
        if call is None or run.state.stop is not None:
            return
        earlier = run.state.records.get(call.asks.get(str(self.request.position), ""))
        if earlier is not None:
            matches = earlier.request == self.request.request and same(earlier.schema, self.request.schema)
            if matches and (earlier.closed is None or earlier.closed.outcome == "answered"):
                return
            if earlier.closed is None:
                cancel_waits(run, [earlier])
        open_wait(run, self.request, self.expires_in)


@attrs.frozen
class AskAbandoned:
    """A running tool stopped waiting for its answer."""

    call_id: str
    attempt: int
    position: int

    def decide(self, run: RunDraft) -> None:
        call = _running(run, self.call_id, self.attempt)
        if call is not None and (wait := run.state.open_wait(call.asks.get(str(self.position), ""))):
            cancel_waits(run, [wait], "the tool stopped waiting for the answer")
