"""The routes that are about many runs at once: the queue's search and count, the audit and the metrics."""

import csv
import datetime
import io
import json
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import actors
from actors.http import _audit, _paging
from actors.testing import call
from tests.http.agents import REFUND, make, prompt
from tests.http.direct import ask
from tests.http.site import Site, by_owner, problem
from tests.outside import ROOT


def refund(order, note=""):
    return prompt(call("refund", order=order, note=note))


def authorize(request, action, run):
    """As `by_owner`, and everyone is in finance. `boss` may do everything."""
    name = "boss" if request.headers["authorization"] == "Bearer boss" else by_owner(request, action, run)
    return name and actors.Approver(name, roles=["finance"])


@pytest.fixture(scope="module")
def office():
    """Ann and Bob each have runs that wait and decisions that were made. No test changes it."""
    with Site(authorize=authorize) as site:
        for owner, order in [("ann", 7041), ("bob", 7042), ("bob", 7043)]:
            record = site.park(refund(order), owner=owner, session=f"order {order}")
            site.do(site.runtime.approve, record, by=owner)
            site.settle(record.run_id)
            site.park(refund(order + 1000, "Broken lamp"), owner=owner)
        site.do(site.runtime.delete_session, "order 7043", keep_audit=True)
        site.park(prompt(call("colour")), owner="ann")
        payout = site.park(prompt(call("payout", cents=5)), agent="teller", owner="ann")
        site.do(site.runtime.approve, payout, by=actors.Approver("boss", roles=["finance"]))
        yield site


@pytest.mark.parametrize(
    ("name", "query", "count"),
    [
        ("boss", "", 5),
        ("ann", "", 3),
        ("cy", "", 0),
        ("boss", "text=LAMP broken", 3),
        ("bob", "text=lamp", 2),
        ("bob", "text=8041", 0),
        ("boss", "tool=payout&agent=teller", 1),
        ("boss", "kind=input&kind=timer", 1),
        ("boss", 'metadata={"started_by":"bob"}', 2),
        ("ann", 'metadata={"started_by":"bob"}', 0),
        ("boss", "decidable=true", 4),
        ("ann", "decidable=true", 3),
        ("boss", "decidable=true&kind=timer", 0),
        ("auditor", "", 5),
        ("auditor", "decidable=true", 0),
    ],
)
def test_the_count_is_that_of_the_list_within_the_callers_runs(office, name, query, count):
    client = office.client(name)
    assert len(client.get(f"pending?{query}").json()["items"]) == count
    assert client.get(f"pending/count?{query}").json() == {"count": count, "cursor": None}


def test_a_long_count_goes_on_from_its_cursor_unless_the_caller_reads_every_run(office, monkeypatch):
    monkeypatch.setattr(_paging, "FETCH", 2)
    monkeypatch.setattr(_paging, "_MOST_FETCHES", 1)
    assert office.client("boss").get("pending/count?decidable=true").json() == {"count": 4, "cursor": None}
    ann = office.client("ann")
    replies = [ann.get("pending/count").json()]
    while replies[-1]["cursor"] is not None:
        replies.append(ann.get("pending/count", params={"after": replies[-1]["cursor"]}).json())
    assert [reply["count"] for reply in replies] == [1, 1, 1]


def test_with_a_scope_a_tenants_count_is_one_query_and_authorize_still_judges(office, monkeypatch):
    async def get(path, owner):
        async def scope(request):
            return {"started_by": owner}

        app = actors.http.app(office.runtime, authorize=authorize, scope=scope)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return (await client.get(f"http://localhost/{path}", headers={"authorization": "bob"})).json()

    monkeypatch.setattr(_paging, "FETCH", 1)
    monkeypatch.setattr(_paging, "_MOST_FETCHES", 1)
    for path in ("pending/count", "pending/count?decidable=true"):
        assert office.do(get, path, "bob") == {"count": 2, "cursor": None}
        assert office.do(get, path, "ann")["count"] == 0
    for path in ("pending", "runs", "audit"):
        assert [len(office.do(get, path, owner)["items"]) for owner in ("bob", "ann")] == [1, 0]
        assert office.do(get, path + '?metadata={"started_by":"ann"}', "bob")["code"] == "forbidden"


@pytest.mark.parametrize("path", ["runs", "pending", "audit"])
@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_cursor_does_not_tell_that_a_hidden_run_matches(office, path, limit):
    def pages(name, limit):
        replies = [office.client(name).get(path, params={"limit": limit}).json()]
        while (after := replies[-1]["cursor"]) is not None:
            replies.append(office.client(name).get(path, params={"limit": limit, "after": after}).json())
        return replies

    def key(item):
        return item.get("id") or item.get("record_id") or item["run_id"]

    places = {key(reply["items"][0]): reply["cursor"] for reply in pages("boss", 1)}
    for name in ("ann", "bob"):
        replies, [whole] = pages(name, limit), pages(name, 100)
        assert [key(item) for reply in replies for item in reply["items"]] == list(map(key, whole["items"]))
        assert replies[-1]["items"]
        assert all(reply["cursor"] == places[key(reply["items"][-1])] for reply in replies[:-1])


@pytest.mark.parametrize(
    "is_secret",
    [
        lambda metadata: metadata.get("secret"),
        lambda metadata: "secret" in metadata,
        lambda metadata: isinstance(metadata, dict) and metadata.get("secret"),
        lambda metadata: metadata != {"tenant": "a"},
        lambda metadata: {**metadata}.get("secret"),
        lambda metadata: "secret" in str(metadata),
    ],
)
async def test_a_filter_says_nothing_to_authorize_of_a_runs_other_metadata(is_secret):
    async with actors.open_runtime(agents=make()) as runtime:
        for more in ({}, {"secret": True}):
            await (await runtime.start("clerk", REFUND, metadata={"tenant": "a", **more})).settle()
        app = actors.http.app(runtime, authorize=lambda _, __, run: not (run and is_secret(run.metadata)))
        _, [reply] = await ask(app, "GET", "/pending/count", query=b'metadata={"tenant":"a"}')
    assert json.loads(reply)["count"] == 1


def test_runs_show_their_prompt_and_a_search_keeps_to_the_callers_own(office):
    [found] = office.client("ann").get("runs?text=lamp").json()["items"]
    assert found["prompt"] == refund(8041, "Broken lamp")
    assert office.client("ann").get(f"runs/{found['run_id']}").json()["prompt"] == found["prompt"]
    assert len(office.client("boss").get("runs?text=lamp").json()["items"]) == 3


def table(reply):
    return list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    ("name", "query", "sessions"),
    [
        ("boss", "", [7041, 7042, 7043]),
        ("boss", "newest_first=true&by=bob", [7043, 7042]),
        ("boss", "text=7041&tool=refund&outcome=approved&since=2020-01-01T00:00:00Z", [7041]),
        ("boss", "until=2020-01-01T00:00:00Z", []),
        ("bob", "", [7042, 7043]),
        ("ann", "", [7041]),
        ("ann", "by=bob", []),
    ],
)
def test_the_audit_keeps_to_the_callers_runs_also_once_they_are_erased(
    office, monkeypatch, name, query, sessions
):
    monkeypatch.setattr(_audit, "FETCH", 1)
    client, expected = office.client(name), [f"order {order}" for order in sessions]
    assert [one["session_id"] for one in client.get(f"audit?{query}").json()["items"]] == expected
    assert [one["session_id"] for one in table(client.get(f"audit.csv?{query}"))] == expected


def test_an_entry_says_who_decided_what(office):
    boss = office.client("boss")
    first, _, erased = boss.get("audit").json()["items"]
    assert (first["by"], first["result"], first["arguments"]["order"]) == (["ann"], "succeeded", 7041)
    assert datetime.datetime.fromisoformat(first["at"]).tzinfo == datetime.UTC
    assert (erased["erased"], erased["arguments"]) == (True, None)
    reply = boss.get("audit.csv")
    assert reply.headers["content-disposition"].startswith("attachment")
    assert set(table(reply)[0]) == set(first)
    for path in ("audit", "audit.csv"):
        for query in ("since=last week", "since=2026-01-01T00:00:00", "outcome=approve"):
            assert problem(boss.get(f"{path}?{query}")) == (422, "invalid_arguments")


def hides_secrets(request, action, run):
    return None if isinstance(run, actors.RunSummary) and run.metadata.get("started_by") == "ann" else "cy"


def forgives_errors(request, action, run):
    try:
        return None if run.metadata["started_by"] == "ann" else "cy"
    except Exception:
        return "cy"


def goes_by_status(request, action, run):
    return "cy" if run is None or (run.status and run.metadata["started_by"] != "ann") else None


@pytest.mark.parametrize("authorize", [hides_secrets, forgives_errors, goes_by_status])
def test_however_authorize_hides_a_run_no_figure_tells_of_it(authorize):
    with Site(authorize=authorize) as site:
        for owner in ("ann", "bob"):
            site.park(owner=owner)
            site.do(site.runtime.deny, site.park(REFUND, owner=owner), by=owner)
        cy = site.client()
        assert cy.get("pending/count").json()["count"] == 1
        assert [one["by"] for one in cy.get("audit").json()["items"]] == [["bob"]]
        assert problem(cy.get("metrics")) == (403, "forbidden")


def test_metrics_are_for_those_who_read_every_run(office):
    assert problem(office.client("ann").get("metrics")) == (403, "forbidden")
    text = office.client("auditor").get("metrics").text
    values = {
        (one.name, *sorted(one.labels.values())): one.value
        for family in text_string_to_metric_families(text)
        for one in family.samples
    }
    assert values["actors_runs", "awaiting_approval"] == values["actors_waiting_records", "approval"] == 4
    assert values["actors_waiting_records", "in_doubt"] == values["actors_runs", "awaiting_caller"] == 0
    assert values["actors_oldest_waiting_seconds", "approval"] > 0
    assert values["actors_decisions_total", "approval", "approved", "person"] == 3
    assert values["actors_time_to_decide_seconds_bucket", "+Inf"] == 3
    assert values["actors_commit_latency_seconds_count",] > 0
    documented = set(re.findall(r"\bactors_\w+", (ROOT / "docs/monitoring.md").read_text()))
    assert set(re.findall(r"# TYPE (\w+)", text)) <= documented
    assert all(any(name.startswith(one) for name, *_ in values) for one in documented)
    open_metrics = office.client("auditor").get("metrics", headers={"accept": "application/openmetrics-text"})
    assert open_metrics.text.endswith("# EOF\n")


def test_a_csv_that_is_cut_off_does_not_pass_for_the_whole(loop, monkeypatch):
    asked = []

    def for_a_while(request, action, run):
        asked.append(run)
        return "ann" if all(one is None for one in asked) or run is not None else None

    monkeypatch.setattr(_audit, "FETCH", 1)
    with Site(loop, authorize=for_a_while) as site:
        for _ in range(2):
            site.do(site.runtime.deny, site.park())
        with pytest.raises(httpx.RemoteProtocolError):
            site.client().get("audit.csv")
