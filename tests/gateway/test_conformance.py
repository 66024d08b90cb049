"""The server scenarios of the MCP project's conformance suite, directly and through the gateway."""

import re

import pytest

from tests import outside
from tests.gateway.conformance import compare, has_passed


@pytest.mark.timeout(400)
async def test_the_manual_gives_each_scenario_that_scores_otherwise_through_the_gateway():
    direct, through = await compare()
    manual = (outside.ROOT / "docs/gateway.md").read_text().partition("## Conformance")[2]
    differing = {name for name in direct if direct[name] != through[name]}
    table = "".join(re.findall(r"^\| `.*?\|", manual, re.MULTILINE))
    assert differing == set(re.findall(r"`([\w-]+)`", table)), {name: through[name] for name in differing}
    passed = [sum(map(has_passed, scores.values())) for scores in (direct, through)]
    assert f"passes {passed[0]} of the {len(direct)} directly, and {passed[1]} through" in manual
