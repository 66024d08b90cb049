"""Finding the JSON in a final answer, inside the wrapping that models put around it."""

from __future__ import annotations

import json
import re

from .._core.data.values import Json

_THINKING = re.compile(r"(?:\s*<(think|thinking)>.*?</\1>)+", re.DOTALL | re.IGNORECASE)
# Some chat templates write the opening tag themselves. No string of JSON holds a line break, so this is in none.
_END_OF_THINKING = re.compile(r"</think>[ \t\r]*\n")
_FENCE = re.compile(r"`{3,}|~{3,}")
# A fence's language, and whatever else stands on its line before the value.
_LABEL = re.compile(r"[ \t]*(?!(?:true|false|null)\b)[A-Za-z](?:[^\n{\[`~]*\n|[\w+.-]*)")
_OBJECT = re.compile(r'\{\s*"')


def json_in(text: str) -> Json:
    """The one value that `text` gives, after any thinking, bare or in a fence. Raises `ValueError` otherwise."""
    if thinking := _THINKING.match(text) or _END_OF_THINKING.search(text):
        text = text[thinking.end() :]
    try:
        return json.loads(text.strip().strip("`"))
    except ValueError:
        # A fence inside broken JSON, or inside thinking that never ends, is not the answer.
        if (fence := _FENCE.search(text)) is None or text.lstrip().lower().startswith(("{", "[", "<think")):
            raise
    label = _LABEL.match(text, fence.end())
    body = text[(label or fence).end() :].lstrip()
    # The value says where it ends, since a string in it may hold a fence.
    value, end = json.JSONDecoder().raw_decode(body)
    rest = body[end:].lstrip()
    if rest and not rest.startswith(fence[0][:3]):
        raise ValueError("the fence holds more than one value")
    around = text[: fence.start()] + rest.lstrip(fence[0][0])
    if _FENCE.search(around) or _OBJECT.search(around):
        raise ValueError("there is more than one fence or object")
    return value
