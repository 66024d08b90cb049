"""What a model is told when a call does not give its own result. These sentences are interface."""

from __future__ import annotations

from .events import Channel, Face
from .values import JsonObject, as_text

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
WORKER_STOPPED = "its worker stopped"
IN_DOUBT = (
    "The call was interrupted ({why}). It may have taken effect, and may still be running. "
    "Find out, then resolve it or retry it."
)


def denial(reason: str, *, remote: bool, attempted: bool) -> JsonObject:
    if attempted:
        return {"error": f"tool call denied: {reason}", "note": EARLIER_ATTEMPT}
    return {"error": not_approved("denied") if remote else f"tool call denied: {reason}"}


def not_approved(outcome: str) -> str:
    return f"The tool call was not approved ({outcome}), so it did not run."


def interrupted(why: str) -> str:
    return f"The tool call was interrupted ({why}) and may have taken effect."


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
