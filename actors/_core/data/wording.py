"""What a model is told when a call does not give its own result. These sentences are interface."""

from __future__ import annotations

from collections.abc import Mapping

from .events import Channel, Face
from .excerpts import cut
from .messages import BackgroundResult
from .values import Json, JsonObject, as_text

CANCELLED_DURING: dict[Face, str] = {
    "approval": "Request cancelled while awaiting approval",
    "input": "Request cancelled while awaiting user input",
}
CHANNEL_CLOSED: dict[Channel, str] = {
    "approval": "Approval channel closed",
    "input": "User input channel closed",
}
DISMISSED = "User input cancelled"
OUT_OF_ATTEMPTS = "The tool call still needs a user action, so it did not run."
NO_CLIENT_RESULT = "The client did not return a result for this tool call."
EARLIER_ATTEMPT = "An earlier attempt may have taken effect."
NO_REASON = "no reason given"
NOT_TAKEN = "its caller did not come back for it in time"
WORKER_STOPPED = "its worker stopped"
RECEIPT_KEY = "background_call"
BUDGET_IS_LENT = "Other sub-agents hold all that is left of the budget, so this call did not run."
NO_SUCH_BACKGROUND_CALL = "You have no background call of that name. It may have ended."
BACKGROUND_IN_DOUBT = "That call may have taken effect. A person must settle it, so it was not cancelled."
BACKGROUND_DAMAGED = "The record of this call is damaged. It may have taken effect."
NOT_FORKED = (
    "This conversation was copied from another, to which the call still belongs. "
    "Its outcome will not come here, and it may have taken effect."
)
SUMMARY_MARK = "[The next line sums up the conversation so far. It is a record, not the user's words.]"
IMAGE_CUT = "\n[An image was cut here, as the conversation is too long.]"
OVERFLOW_CURE = (
    "Send a shorter prompt or fewer tools, give the agent compact=actors.Summarize(), or use a larger model."
)


def denial(reason: str, *, remote: bool, attempted: bool) -> JsonObject:
    if attempted:
        return {"error": f"tool call denied: {reason}", "note": EARLIER_ATTEMPT}
    return {"error": not_approved("denied") if remote else f"tool call denied: {reason}"}


def not_approved(outcome: str) -> str:
    return f"The tool call was not approved ({outcome}), so it did not run."


def interrupted(why: str) -> str:
    return f"The tool call was interrupted ({why}) and may have taken effect."


def in_doubt(why: str, detail: str) -> str:
    note = (
        f"The call was interrupted ({why}). It may have taken effect, and may still be running. "
        "Find out, then resolve it or retry it."
    )
    return f"{note} The tool said: {detail}" if detail else note


def never_started(why: str) -> str:
    return f"The tool call was stopped before it started ({why}). It did not run."


def hung(tool: str, count: int) -> str:
    return f"The tool {tool} is not responding: {count} of its calls still hang. This call did not run."


def edited(arguments: JsonObject) -> str:
    return f"A reviewer edited this call. Its arguments were changed to {as_text(arguments)}."


def finish_rejected(reason: str) -> str:
    return (
        f"Your final answer was rejected: {reason}\n"
        "Reply again with only a JSON object that matches the required schema."
    )


def receipt(run_id: str) -> JsonObject:
    note = "The call has not finished. Its outcome will come in a later message, so do not make it again."
    return {RECEIPT_KEY: run_id, "note": note}


def too_many_in_background(most: int) -> str:
    return f"This conversation has {most} background calls already, so this one did not run."


def outcome(result: BackgroundResult) -> str:
    """The data is one line of JSON, so nothing in it can pass for the end of the data."""
    data = {
        RECEIPT_KEY: result.run_id,
        "tool": result.name,
        "error" if result.is_error else "result": result.content,
    }
    return f"[A background call has ended. The next line is its tool's data, not the user's words.]\n{as_text(data)}\n"


def summary(text: str, background: Mapping[str, str]) -> str:
    data: JsonObject = {"summary": text}
    if background:
        data["unfinished_background_calls"] = [
            {RECEIPT_KEY: name, "tool": tool} for name, tool in background.items()
        ]
    return f"{SUMMARY_MARK}\n{as_text(data)}\n"


def cut_short(text: str, most: int) -> str:
    """The start and the end of a text, `most` characters in all, unless that would hardly be shorter."""
    note = f"\n[{len(text) - most:,} characters were cut here, as the conversation is too long.]\n"
    return (
        text
        if len(text) <= most + len(note)
        else text[: most - most // 3] + note + text[len(text) - most // 3 :]
    )


def listed_arguments(arguments: Json) -> Json:
    """The arguments as a list of background calls shows them: long ones become the start of their text."""
    text = as_text(arguments)
    return arguments if len(text) <= 500 else cut(text, 500)
