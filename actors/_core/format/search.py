"""The text by which a run, a waiting record or a decision is found, and the words that are looked for in it.

Both are put into one case and one Unicode form here, so that a journal only has to look for a substring.
"""

from __future__ import annotations

import itertools
import unicodedata

from ..data.errors import InvalidArguments, LimitExceeded
from ..data.excerpts import quoted
from ..data.limits import MAX_NAME, MAX_SEARCHED, MAX_SEARCHED_VALUES
from ..data.values import Json


def searchable(*values: Json) -> str:
    """The keys and scalars in these values. The shortest come first, so a long text cannot crowd out an id."""
    queue, texts = list(values), []
    for value in queue:
        if type(value) is str:
            texts.append(value)
        elif type(value) is dict or type(value) is list:
            inside = itertools.chain.from_iterable(value.items()) if type(value) is dict else value
            queue += itertools.islice(inside, MAX_SEARCHED_VALUES - len(queue))
        elif value is not None:
            texts.append(str(value))
    return _normal(" ".join(sorted(dict.fromkeys(texts), key=len))[:MAX_SEARCHED])


def words_of(text: object) -> tuple[str, ...]:
    """What a caller gave as `text=`."""
    if not isinstance(text, str | None):
        raise InvalidArguments(f"text= must be text, not {quoted(text)}")
    if text is not None and len(text) > MAX_NAME:
        raise LimitExceeded(f"text= is over the limit of {MAX_NAME} characters")
    return tuple(dict.fromkeys(_normal(text or "").split()))


def _normal(text: str) -> str:
    # A database can store neither NUL nor half of a surrogate pair.
    return unicodedata.normalize("NFKC", text).casefold().encode(errors="replace").decode().replace("\0", " ")
