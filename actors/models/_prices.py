"""What tokens cost."""

from __future__ import annotations

import math
import re
from typing import Any

import attrs

from .._core.data.errors import InvalidArguments
from .._core.data.messages import Usage
from ._large_import import import_large
from ._sdk import OPENAI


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


def load_price_list() -> None:
    import_large("genai_prices.data")
    # The library imports the rest of itself as it first works a price out.
    _listed_cost(Usage(1, 1), "gpt-4o", OPENAI.default_url, summed=True)


def cost(usage: Usage, name: str, url: str, price: Price | None, *, summed: bool = False) -> float | None:
    """What `usage` of the model `name` at `url` costs: by `price`, or else by the list, or else None.

    `summed` says that `usage` adds up an unknown number of requests.
    """
    if price is None:
        return _listed_cost(usage, name, url, summed)
    fresh = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    cached = usage.cache_read_tokens * read + usage.cache_write_tokens * write
    return (fresh * price.input + cached + usage.output_tokens * price.output) / 1e6


def _listed_cost(usage: Usage, name: str, url: str, summed: bool) -> float | None:
    """The list is the one bundled with genai-prices. The URL picks the seller; a name alone never does."""
    try:
        import genai_prices

        found = genai_prices.calc_price(genai_prices.Usage(**attrs.asdict(usage)), name, provider_api_url=url)
    except (ImportError, LookupError, ValueError):
        return None
    # Some of the list's patterns would also match a longer host, such as api.openai.com.example.net.
    if not re.match(rf"(?:{found.provider.api_pattern})(?:(?<=[./:?#])|(?![\w.-]))", url):
        return None
    rates = {unit: rate for unit, rate in vars(found.model_price).items() if rate is not None}
    # The library charges nothing for tokens that have no rate. Cached ones fall back on the rate for input.
    used = {"input_mtok": usage.input_tokens, "output_mtok": usage.output_tokens}
    if not rates or any(tokens and unit not in rates for unit, tokens in used.items()):
        return None
    return _cost_of_sum(usage, rates, found.model.context_window) if summed else float(found.total_price)


def _cost_of_sum(usage: Usage, rates: dict[str, Any], context_window: int | None) -> float | None:
    """What some requests cost that used `usage` between them, if that is the same however it was split.

    Many models charge more for the whole of a request whose input is over a threshold. The base rates are
    certain only if no request can have been that long.
    """
    import genai_prices
    from genai_prices.types import ModelPrice, TieredPrices

    longest = min(usage.input_tokens, context_window or math.inf)
    tiered = {unit: rate for unit, rate in rates.items() if isinstance(rate, TieredPrices)}
    if "requests_kcount" in rates or any(
        longest > tier.start for rate in tiered.values() for tier in rate.tiers
    ):
        return None
    base = ModelPrice(**rates | {unit: rate.base for unit, rate in tiered.items()})
    return float(base.calc_price(genai_prices.Usage(**attrs.asdict(usage)))["total_price"])
