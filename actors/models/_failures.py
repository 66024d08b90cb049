"""Turning whatever went wrong with a call into a `ModelError` that holds no key.

The runtime needs to know whether to try again, when, and whether the attempt may have been billed. A status alone
does not say: a 429 may mean that the money is spent, and an error inside a stream comes after a 200. So the
error's own labels and words are read too.
"""

from __future__ import annotations

import email.utils
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from .._core.data.messages import Usage
from .._define.model import ModelError
from ._secrets import Secrets

MESSAGE_CHARACTERS = 1_000
LONGEST_PAUSE = 600.0

# These come as a 429, but no wait cures them: the money is spent, or one request is over a whole minute's tokens.
_NO_QUOTA = re.compile("insufficient_quota|exceeded_current_quota|(spend|usage)_limit|billing|credit_balance")
_NEVER_FITS = re.compile(
    r"request too large|must be reduced|insufficient balance|\blimit: 0\b(?!\.\d)", re.IGNORECASE
)
# A request that a shorter conversation would cure. OpenAI says the last in a 429.
_TOO_LARGE = re.compile(
    r"context.(length|window|size|limit)|(prompt|input|request|message)s? (is |was )?too long"
    r"|(input|messages)\[\d+\]\S* string too long|maximum prompt length|reduce the length of the messages"
    r"|model token limit|maximum number of tokens|too many (input )?tokens|^HTTP 413|request too large",
    re.IGNORECASE,
)
# llama.cpp answers 500 to a request that the model or its chat template cannot take.
_UNFIT_FOR_THE_MODEL = re.compile("input is not supported|roles must alternate")
# An error inside a stream comes after the status 200, so only its own words say what kind it is.
_STATUS_OF = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    "api_error": 500,
    "overloaded_error": 529,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}
# By name, because each SDK has classes of its own, and a user's client may run on httpx or httpx2.
_CONNECTION_ERRORS = frozenset({"APIConnectionError", "RequestError", "OSError"})
_NEVER_SENT = frozenset({"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "LocalProtocolError"})
# A gateway that tired of waiting says nothing of the provider behind it, which may have gone on working.
_GATEWAY_TIMEOUTS = (504, 524)


class ReportedError(Exception):
    """An error object that a server sent as an ordinary event."""

    #: The request that it answers, whose headers say which secrets it might quote.
    request: object

    def __init__(self, body: object) -> None:
        super().__init__()
        self.body = body


def model_error(error: Exception, who: str, secrets: Secrets, usage: Usage | None, cure: str) -> ModelError:
    """`error` as the runtime wants it. Raise it `from None`: the original may quote a key."""
    if isinstance(error, ModelError):
        text, retryable, pause = str(error), error.retryable, error.retry_after
    elif _is_one_of(error, _CONNECTION_ERRORS):
        cause = error.__cause__ or error
        text, retryable, pause = f"the connection failed ({_described(cause)})", True, None
    elif hasattr(error, "body"):
        text, retryable, pause = _rejection(error)
    else:
        text, retryable, pause = _described(error), False, None
    message = " ".join(f"{who}: {secrets.out_of_error(text)}".split())
    ending = cure and f" ({cure})"
    message = message[: MESSAGE_CHARACTERS - len(ending)] + ending
    code = error.code if isinstance(error, ModelError) else "model_error"
    if not retryable and hasattr(error, "body") and _TOO_LARGE.search(refusal(error) or text):
        code = "context_overflow"
    return ModelError(message, retryable=retryable, retry_after=pause, usage=usage, code=code)


def turned_away(error: Exception) -> bool:
    """Whether a request that failed with `error` before any reply came was never worked on, and so is free."""
    if _is_one_of(error, _CONNECTION_ERRORS):
        return _is_one_of(error.__cause__ or error, _NEVER_SENT)
    if not hasattr(error, "body"):
        return False
    if (status := getattr(error, "status_code", 200)) >= 300:
        return status not in _GATEWAY_TIMEOUTS
    labels = _labels(_fields(error))
    implied = _implied_status(labels)
    return implied < 500 or implied in (503, 529) or any(map(_NO_QUOTA.search, labels))


def refusal(error: Any) -> str:
    """The status and all the words of a server that refused a request for what it holds, or else nothing."""
    if not hasattr(error, "body"):
        return ""
    fields, status = _fields(error), getattr(error, "status_code", 200)
    status = status if status >= 300 else _implied_status(_labels(fields))
    # A server may quote the whole request back, so only the start is read.
    words = " ".join(map(str, fields.values()))[: 4 * MESSAGE_CHARACTERS]
    is_refusal = status in (400, 404, 413, 415, 422) or (status == 500 and _UNFIT_FOR_THE_MODEL.search(words))
    return f"HTTP {status}: {words}" if is_refusal else ""


def _is_one_of(error: BaseException, class_names: frozenset[str]) -> bool:
    return any(kind.__name__ in class_names for kind in type(error).__mro__)


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _fields(error: Any) -> dict[str, Any]:
    """The error object that the server sent."""
    body = (
        error.body[0] if isinstance(error.body, list) and error.body else error.body
    )  # Gemini sends a list.
    body = body.get("error", body) if isinstance(body, dict) else body
    return body if isinstance(body, dict) else {"message": body} if body else {}


def _labels(fields: dict[str, Any]) -> list[str]:
    details = fields.get("details") if isinstance(fields.get("details"), dict) else {}
    return [str(of.get(key)) for of in (fields, details or {}) for key in ("error_code", "code", "type")]


def _rejection(error: Any) -> tuple[str, bool, float | None]:
    fields = _fields(error)
    labels, status = _labels(fields), getattr(error, "status_code", 200)
    text = str(fields.get("message") or fields or "no reason was given")
    if status >= 300:
        text, headers = f"HTTP {status}: {text}", error.response.headers
    else:
        status, headers = _implied_status(labels), {}
    advice = headers.get("x-should-retry")
    if advice == "false" or any(map(_NO_QUOTA.search, labels)) or _NEVER_FITS.search(text):
        return text, False, None
    if status == 429:
        asked = retry_after(headers)
        return text, True, 1.0 if asked is None else asked
    retryable = advice == "true" or status in (408, 409) or status >= 500
    return text, retryable, retry_after(headers) if retryable else None


def _implied_status(labels: list[str]) -> int:
    for label in labels:
        if label in _STATUS_OF:
            return _STATUS_OF[label]
        if re.fullmatch("[45][0-9][0-9]", label):
            return int(label)
        if re.search("^invalid_|image|policy", label):
            return 400
    return 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The pause that a response asks for, in seconds, up to `LONGEST_PAUSE`."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * unit
        except ValueError:
            date = email.utils.parsedate_tz(value)
            seconds = email.utils.mktime_tz(date) - time.time() if date and date[0] < 10_000 else math.nan
        if not math.isnan(seconds):
            return min(max(seconds, 0.0), LONGEST_PAUSE)
    return None
