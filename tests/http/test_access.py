import re

import httpx
import pytest
import trio

import actors
import actors.http
from actors.testing import call
from tests.http.agents import REFUND, make, prompt
from tests.http.site import TOKEN, Site, by_owner, items, problem, until

FILES = ("", "inbox/main.js")


def requests_for(record):
    """Every route of the app, aimed at a record, its run and its session."""
    names = {"run_id": record.run_id, "record_id": record.id, "session": record.session_id}
    names |= {"agent": "clerk", "name": "main.js"}
    bodies = {
        "runs": {"agent": "clerk", "prompt": "Hi", "session": record.session_id, "if_busy": "replace"},
        "send": {"text": "Hi"},
        "revoke": {"key": "any"},
        "answer": {"value": 1},
        "clerk": {"threadId": record.session_id, "runId": "1", "messages": []},
    }
    for route in actors.http.app(None, authorize=by_owner).routes:
        path = re.sub(r"{(\w+):path}", lambda found: names[found[1]], route.path)[1:]
        method = min(route.methods)
        yield method, path, bodies.get(path.rpartition("/")[2], {}) if method == "POST" else None


def test_mounting_without_authorize_is_an_error():
    with pytest.raises(TypeError, match="authorize"):
        actors.http.app(None)
    with pytest.raises(TypeError, match="authorize"):
        actors.http.app(None, authorize=None)
    with pytest.raises(ValueError, match="token"):
        actors.http.Token("")


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1]])
def test_every_route_refuses_a_request_without_the_token(site, token):
    record, stranger = site.park(), site.client(token)
    before, requests = (
        site.settle(record.run_id),
        [one for one in requests_for(record) if one[1] not in FILES],
    )
    assert len(requests) > 20
    for method, path, body in requests:
        reply = stranger.request(method, path, json=body)
        assert problem(reply) == (401, "unauthorized"), path
        assert reply.headers["www-authenticate"] == "Bearer"
    assert site.settle(record.run_id) == before


def test_the_link_gives_only_the_page_and_a_token_counts_only_in_a_header(site):
    site.park()
    browser = site.client(None)
    reply = browser.get(site.link)
    assert "<title>Inbox" in reply.text
    assert reply.text == browser.get("").text
    assert "set-cookie" not in reply.headers
    assert problem(browser.get(f"pending?token={TOKEN}")) == (401, "unauthorized")
    assert problem(browser.get("pending", headers={"actors-token": "wrong"})) == (401, "unauthorized")
    assert browser.get("pending", headers={"actors-token": TOKEN}, auth=("for", "a proxy")).json()["items"]


def test_another_users_run_is_on_no_route(shared):
    record, bob = shared.park(owner="ann", session="anns"), shared.client("bob")
    before = shared.settle(record.run_id)
    for method, path, body in requests_for(record):
        if (method, path) in [("GET", "runs"), ("GET", "pending"), ("GET", "audit")]:
            assert bob.get(path).json() == {"items": [], "cursor": None}
        elif path not in (*FILES, "openapi.json", "events", "me", "pending/count", "audit.csv", "metrics"):
            assert problem(bob.request(method, path, json=body)) == (404, "not_found"), path
    assert shared.settle(record.run_id) == before
    assert len(shared.do(shared.runtime.runs)) == 1


def test_a_hidden_run_and_a_missing_one_look_the_same(shared):
    bob, paths = shared.client("bob"), ["runs/r", "records/approval_r_c1", "sessions/r/messages"]
    missing = [bob.get(path).json() for path in paths]
    shared.park(owner="ann", run_id="r")
    assert [bob.get(path).json() for path in paths] == missing


def test_lists_and_streams_hold_only_the_callers_runs(shared):
    bob = shared.client("bob")
    shared.park(prompt(call("helper", prompt="Go")), owner="ann")
    with bob.stream("GET", "events") as feed:
        for _ in range(3):
            shared.park(owner="ann")
        own = shared.park(owner="bob")
        assert {event["run_id"] for event in until(items(feed), "approval_requested")} == {own.run_id}
    for path in ("runs", "pending"):
        assert [one["run_id"] for one in bob.get(path, params={"limit": 1}).json()["items"]] == [own.run_id]
        assert bob.get(path, params={"metadata": '{"started_by": "ann"}'}).json()["items"] == []


@pytest.mark.parametrize("query", ["", "?kind=run_completed&kind=approval_requested"])
def test_a_run_id_that_is_taken_again_does_not_keep_its_readers(shared, query):
    with shared.client("bob").stream("GET", f"events{query}") as feed:
        events = items(feed)
        shared.client("bob").post("runs", json={"agent": "clerk", "prompt": "Hi", "run_id": "reused"})
        until(events, "run_completed")
        shared.do(shared.runtime.delete_session, "reused")
        shared.park(owner="ann", run_id="reused")
        own = shared.park(owner="bob")
        assert next(events)["run_id"] == own.run_id


def test_a_start_cannot_borrow_a_run_a_session_or_a_name(shared):
    record, bob = shared.park(owner="ann"), shared.client("bob")
    for borrowed in ({"run_id": record.run_id}, {"session": record.run_id, "if_busy": "queue"}):
        assert problem(bob.post("runs", json={"agent": "clerk", "prompt": REFUND, **borrowed})) == (
            404,
            "not_found",
        )
    run = bob.post("runs", json={"agent": "clerk", "prompt": "Hi", "metadata": {"started_by": "ann"}}).json()
    assert run["metadata"] == {"started_by": "bob"}


@pytest.mark.parametrize(
    ("anns", "bobs"),
    [
        ({"session": "new"}, {"session": "new", "if_busy": "queue"}),
        ({"session": "new"}, {"session": "new", "if_busy": "replace"}),
        ({"run_id": "new"}, {"session": "new", "if_busy": "queue"}),
        ({"run_id": "new"}, {"run_id": "new"}),
    ],
)
async def test_of_two_users_who_take_a_new_name_at_once_only_the_first_gets_in(anns, bobs, autojump_clock):
    async with actors.open_runtime(agents=make()) as runtime:
        start, statuses = runtime.start, {}

        async def start_slowly(*args, **options):
            await trio.sleep(5)
            return await start(*args, **options)

        async def post(user, names):
            body, headers = {"agent": "clerk", "prompt": REFUND, **names}, {"authorization": user}
            statuses[user] = (await api.post("http://localhost/runs", json=body, headers=headers)).status_code

        runtime.start = start_slowly
        transport = httpx.ASGITransport(actors.http.app(runtime, authorize=by_owner))
        async with httpx.AsyncClient(transport=transport) as api, trio.open_nursery() as nursery:
            nursery.start_soon(post, "ann", anns)
            await trio.sleep(1)
            nursery.start_soon(post, "bob", bobs)
            nursery.start_soon(post, "cy", {"session": "other"})
        assert statuses == {"ann": 201, "bob": 404, "cy": 201}
        assert [run.metadata["started_by"] for run in await runtime.runs()] == ["ann", "cy"]


def test_a_reader_can_change_nothing(shared):
    record, auditor = shared.park(owner="ann"), shared.client("auditor")
    assert auditor.get(f"records/{record.id}").is_success
    for method, path, body in requests_for(record):
        if method == "POST" and not path.startswith("agui"):
            assert problem(auditor.request(method, path, json=body)) == (403, "forbidden"), path
    assert shared.reread(record).is_pending


def test_editing_and_remembering_are_actions_of_their_own():
    async def approver(request, action, run):
        return "ann" if action in ("read", "approve") else None

    with Site(authorize=approver) as site:
        url, ann = f"records/{site.park().id}/approve", site.client()
        for more in ({"arguments": {"order": 8, "note": ""}}, {"sandbox": {}}, {"remember": True}):
            assert problem(ann.post(url, json=more)) == (403, "forbidden")
        assert ann.post(url).json()["decision"]["decided_by"] == "ann"


@pytest.mark.parametrize("authorize", [lambda *_: {"secret": 1}["secret key"], lambda *_: {"name": "ann"}])
def test_a_broken_authorize_lets_nobody_in(authorize, caplog):
    with Site(authorize=authorize) as site:
        reply = site.client().get("pending")
    assert problem(reply) == (500, "internal_error")
    assert "secret" not in reply.text
    assert "an HTTP request failed" in caplog.text


def test_a_foreign_host_or_origin_is_refused_even_with_the_token(site, api):
    record = site.park()
    url = f"records/{record.id}/approve"
    for host in ("rebound.test", "localhost.rebound.test:80"):
        assert problem(api.post(url, headers={"host": host})) == (421, "unknown_host")
    for origin in ("https://elsewhere.test", "null", f"http://127.0.0.1:{site.port + 1}"):
        assert problem(api.post(url, headers={"origin": origin})) == (403, "foreign_origin")
    assert site.reread(record).is_pending
    assert api.post(url, headers={"origin": site.url.rstrip("/")}).is_success


def test_a_host_names_its_own_hosts_and_origins():
    with Site(authorize=by_owner, hosts=["agents.test"], origins=["https://app.test"]) as site:
        headers = {"host": "Agents.test:8443", "origin": "https://app.test"}
        asking = headers | {
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization",
        }
        assert site.client(None).options("runs", headers=asking).is_success
        reply = site.client("ann").get("runs", headers=headers)
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, "https://app.test")
        assert problem(site.client("ann").get("runs")) == (421, "unknown_host")


def test_every_response_has_the_strict_headers(api):
    for path in ("", "inbox/main.js", "pending", "nothing"):
        headers = api.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")
