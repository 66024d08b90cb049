"""Listed prices, against a list that the tests write."""

from decimal import Decimal

import pytest
from genai_prices import data_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice, Provider, Tier, TieredPrices

from actors.messages import Usage
from actors.models import OpenAI, Price
from actors.remote import OpenAIAgents

URL = "https://seller.test/v1"
ONE, TEN = Decimal(1), Decimal(10)
TIERED = {
    "input_mtok": TieredPrices(ONE, [Tier(2_000_000, Decimal(2))]),
    "output_mtok": TieredPrices(TEN, [Tier(2_000_000, Decimal(20))]),
}


@pytest.fixture
def listed():
    def listed(context_window=None, **rates):
        model = ModelInfo("m", ClauseEquals("m"), context_window=context_window, prices=ModelPrice(**rates))
        seller = Provider("seller", "Seller", r"https://seller\.test", models=[model])
        data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot([seller], False))

    yield listed
    data_snapshot.set_custom_snapshot(None)


def millions(*counts):
    return Usage(*(count * 1_000_000 for count in counts))


@pytest.mark.parametrize("kind", [OpenAI, OpenAIAgents])
@pytest.mark.parametrize(
    ("rates", "usage", "dollars"),
    [
        ({}, millions(1, 1), None),
        ({"input_mtok": ONE}, millions(1, 1), None),
        ({"output_mtok": TEN}, millions(1, 1), None),
        ({"input_mtok": ONE}, millions(1, 0), 1),
        ({"input_mtok": ONE, "output_mtok": TEN}, millions(3, 1, 1, 1), 13),
        ({"input_mtok": Decimal(0), "output_mtok": Decimal(0)}, millions(1, 1), 0),
    ],
)
def test_tokens_with_no_listed_rate_have_an_unknown_cost(listed, kind, rates, usage, dollars):
    listed(**rates)
    assert kind("m", base_url=URL).price(usage) == dollars


@pytest.mark.parametrize(
    ("listing", "usage", "as_a_request", "as_a_turn"),
    [
        (TIERED, millions(2, 1), 12, 12),
        (TIERED, millions(3, 1), 26, None),
        (TIERED | {"context_window": 2_000_000}, millions(3, 1), 26, 13),
        ({"input_mtok": ONE, "output_mtok": TEN, "requests_kcount": Decimal(1000)}, millions(1, 1), 12, None),
    ],
)
def test_a_turn_has_a_cost_only_if_its_sums_decide_it(listed, listing, usage, as_a_request, as_a_turn):
    listed(**listing)
    assert OpenAI("m", base_url=URL).price(usage) == as_a_request
    assert OpenAIAgents("m", base_url=URL).price(usage) == as_a_turn


def test_a_given_price_holds_for_a_turn_of_any_length(listed):
    listed(**TIERED)
    assert OpenAIAgents("m", base_url=URL, price=Price(1, 10)).price(millions(3, 1)) == 13
