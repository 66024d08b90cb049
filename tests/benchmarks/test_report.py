"""Verdicts and tables, from figures that are made up here."""

from xml.etree import ElementTree

import pytest

from benchmarks.cases import CASES, FIGURES
from benchmarks.chart import as_svg
from benchmarks.report import as_markdown
from benchmarks.results import Cell
from benchmarks.targets import TARGETS, judge


def cell(contender, *rates, **options):
    samples = [{"steps_per_s": rate} for rate in rates]
    return Cell("loop-memory", contender, CASES["loop-memory"].sizes, samples, **options)


def field(*ours):
    return [cell("actors", *ours), cell("langgraph", 50), cell("pydantic_ai", 100), cell("openai_agents", 20)]


@pytest.mark.parametrize(("rate", "verdict"), [(199, "MISSED"), (200, "met, goal missed"), (400, "goal met")])
def test_our_median_is_judged_against_the_fastest_peer(rate, verdict):
    outcome = judge(field(1, rate, 99_999))[0]
    assert (outcome.value, outcome.verdict) == (rate / 100, verdict)


def test_nothing_is_won_against_a_peer_that_is_missing():
    cells = field(1000)
    cells[2] = cell("pydantic_ai", skipped="not installed")
    assert judge(cells)[0].verdict == "not judged: a peer is missing"
    assert "| 1,000 | 50 | not installed | 20 |" in as_markdown(cells, {})
    assert "not installed" in ElementTree.fromstring(as_svg(cells)).itertext()


def test_a_smaller_size_is_not_judged():
    cells = field(1000)
    cells[0].sizes = {"seconds": 1, "steps": 2}
    assert judge(cells)[0].verdict == "not judged at this size"


def test_one_failed_round_voids_the_others():
    cells = field(1000)
    cells[0].failed = "exit code 1"
    assert judge(cells)[0].verdict == "not measured"
    assert "| FAILED | 50 |" in as_markdown(cells, {})


def test_the_table_shows_the_spread_and_any_shortfall_of_rounds():
    assert "| 1,000 ±15% | 50 [1] |" in as_markdown(field(900, 1000, 1200), {})


def test_the_streamed_run_leads_the_report():
    streamed = Cell(
        "streamed-chat-memory", "actors", CASES["streamed-chat-memory"].sizes, [{"run_cpu_ms": 20}]
    )
    assert as_markdown([*field(1000), streamed], {}).startswith("## A streamed run")


@pytest.mark.parametrize(("best", "verdict"), [(100, "MISSED"), (50, "met, goal missed"), (0, "goal met")])
def test_paced_is_judged_against_the_peer_that_streams_most(best, verdict):
    case = CASES["paced-chat"]
    found = {"actors": 100, "agno": best}
    cells = [Cell(case.name, who, case.sizes, [{"streams": found.get(who, 0)}]) for who in case.contenders]
    assert judge(cells)[0].verdict == verdict


def test_every_target_names_cases_and_figures_that_exist():
    for target in TARGETS:
        assert target.title.partition(":")[0] in CASES
        for figure in filter(None, (target.figure, target.base)):
            assert figure.case in CASES
            assert figure.name in FIGURES
