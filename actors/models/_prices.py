"""What tokens cost."""

from __future__ import annotations

import math
import re
from typing import Any

import attrs

from .._core.errors import InvalidArguments
from .._core.messages import Usage


def _dollars(_: object, field: attrs.Attribute[Any], value: object) -> None:
    if value is None and field.default is None:
        return
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InvalidArguments(f"Price.{field.name} must be a number of dollars, 0 or more, not {value!r}")


@attrs.frozen
class Price:
    """US dollars for a million tokens. Cached tokens cost the same as `input` unless they have a price."""

    input: float = attrs.field(validator=_dollars)
    output: float = attrs.field(validator=_dollars)
    cache_read: float | None = attrs.field(default=None, kw_only=True, validator=_dollars)
    cache_write: float | None = attrs.field(default=None, kw_only=True, validator=_dollars)


def cost(usage: Usage, name: str, url: str, price: Price | None) -> float | None:
    """What `usage` of the model `name` at `url` costs: by `price`, or else by the list, or else None."""
    if price is None:
        return _listed_cost(usage, name, url)
    fresh = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    cached = usage.cache_read_tokens * read + usage.cache_write_tokens * write
    return (fresh * price.input + cached + usage.output_tokens * price.output) / 1e6


def _listed_cost(usage: Usage, name: str, url: str) -> float | None:
    """The list is the one bundled with genai-prices. The URL picks the seller; a name alone never does."""
    try:
        import genai_prices

        found = genai_prices.calc_price(genai_prices.Usage(**attrs.asdict(usage)), name, provider_api_url=url)
    except (ImportError, LookupError, ValueError):
        return None
    # Some of the list's patterns would also match a longer host, such as api.openai.com.example.net.
    if not re.match(rf"(?:{found.provider.api_pattern})(?:(?<=[./:?#])|(?![\w.-]))", url):
        return None
    return float(found.total_price)
