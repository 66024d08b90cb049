import json
from urllib.parse import quote

import jsonschema
import openapi_spec_validator
import pytest

import actors
from actors.testing import call
from tests.http.agents import REFUND, WIRE, prompt
from tests.http.site import Site, problem

JSON = {"content-type": "application/json"}


def test_a_run_is_started_approved_and_read(site, api):
    started = api.post("runs", json={"agent": "clerk", "prompt": REFUND, "metadata": {"shop": 4}})
    assert started.status_code == 201
    run_id = started.json()["run_id"]
    site.settle(run_id)
    [record] = api.get("pending").json()["items"]
    assert (record["kind"], record["reviewed_arguments"]) == ("approval", {"order": 7, "note": ""})
    assert actors.records.load(record) == site.do(site.runtime.record, record["id"])
    assert site.effects == []

    assert api.post(f"records/{record['id']}/approve").json()["decision"]["decided_by"] == "operator"
    site.settle(run_id)
    run = api.get(f"runs/{run_id}").json()
    assert (run["status"], run["output"]) == ("completed", "refunded 7")
    assert run["metadata"] == {"shop": 4, "started_by": "operator"}
    events = [actors.events.load(one) for one in api.get(f"runs/{run_id}/history").json()["items"]]
    assert actors.RunState.from_events(events) == site.settle(run_id)
    assert api.get(f"runs/{run_id}", params={"at": 2}).json()["status"] == "awaiting_approval"


@pytest.mark.parametrize(
    ("made", "action", "body", "told"),
    [
        (call("refund", order=7), "approve", {"arguments": {"order": 2**80 + 1, "note": ""}}, str(2**80 + 1)),
        (call("refund", order=7), "deny", {"reason": "too late"}, "tool call denied: too late"),
        (call("ask_user", question="Which?"), "answer", {"value": "the blue one"}, "the blue one"),
        (call("ask_user", question="Which?"), "dismiss", {}, "User input cancelled"),
        (call("export"), "resolve", {"result": {"rows": 3}}, '{"rows": 3}'),
        (call("export"), "resolve", {"error": "the disk is full"}, "the disk is full"),
        (call("charge"), "retry", {}, "charged"),
    ],
)
def test_each_decision_reaches_the_model(site, api, made, action, body, told):
    record = site.park(prompt(made))
    assert api.post(f"records/{record.id}/{action}", json=body).status_code == 200
    assert told in site.settle(record.run_id).output


def test_a_second_decision_is_a_conflict_unless_it_repeats_the_first(site, api):
    url = f"records/{site.park().id}"
    first = api.post(f"{url}/deny", json={"decision_id": "d1"})
    assert api.post(f"{url}/deny", json={"decision_id": "d1"}).json() == first.json()
    late = api.post(f"{url}/approve")
    assert problem(late) == (409, "already_decided")
    assert late.json()["record"] == first.json()
    assert site.effects == []


def test_a_decision_on_an_amended_record_must_name_its_revision(site, api):
    record = site.park()
    api.post(f"records/{record.id}/amend", json={"arguments": {"order": 8, "note": ""}, "expires_in": 600})
    stale = api.post(f"records/{record.id}/approve")
    assert problem(stale) == (409, "stale_revision")
    assert api.post(
        f"records/{record.id}/approve", json={"revision": stale.json()["record"]["revision"]}
    ).is_success
    assert "refunded 8" in site.settle(record.run_id).output


def test_bad_input_is_refused_and_leaves_the_record_waiting(site, api):
    record = site.park()
    approve = f"records/{record.id}/approve"
    for body, expected in [
        (b'{"by": "the boss"}', (422, "invalid_arguments")),
        (b'{"arguments": {"order": "seven", "note": ""}}', (422, "invalid_arguments")),
        (b'{"remember": "a key that was not offered"}', (422, "invalid_arguments")),
        (b'{"revision": "1"}', (422, "invalid_arguments")),
        (b'{"sandbox": 1e999}', (422, "invalid_arguments")),
        (b'{"\\ud800": 1}', (422, "invalid_arguments")),
        (b"[]", (422, "invalid_arguments")),
        (b"{", (400, "invalid_json")),
        (b'{"reason": "\xff"}', (400, "invalid_json")),
        (b'{"sandbox": NaN}', (400, "invalid_json")),
        (b'{"revision": 2, "revision": 1}', (400, "invalid_json")),
        (b"[" * 100_000, (413, "limit_exceeded")),
        (b'{"reason": "%s"}' % (b"x" * 10_001), (413, "limit_exceeded")),
    ]:
        assert problem(api.post(approve, content=body, headers=JSON)) == expected, body[:50]
    assert problem(api.post(approve, data={"reason": "a form"})) == (415, "unsupported_media_type")
    assert problem(api.post(f"records/{record.id}/answer", json={"value": 1})) == (422, "invalid_arguments")
    for query in ["limit=0", "status=asleep", "after=x", "metadata=[", "metadata=[]", "colour=red"]:
        assert problem(api.get(f"runs?{query}")) == (422, "invalid_arguments"), query
    assert problem(api.get(f"runs/{record.run_id}?at=99")) == (422, "invalid_arguments")
    assert site.reread(record) == record


def test_what_does_not_exist_is_a_problem_too(api):
    for path in [
        "runs/none",
        "runs/%00",
        "records/none",
        "records/approval_none_c1",
        "sessions/none/grants",
        "x",
    ]:
        assert problem(api.get(path)) == (404, "not_found"), path
    assert problem(api.get("inbox/..%2F_app.py")) == (404, "not_found")
    assert problem(api.post("runs", json={"agent": "nobody", "prompt": "Hi"})) == (404, "not_found")
    assert problem(api.delete("pending")) == (405, "method_not_allowed")


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(loop):
    with Site(loop, authorize=lambda *_: "ann", body_bytes=1000) as site:
        body = json.dumps({"agent": "clerk", "prompt": "x" * 1000}).encode()
        for content in (body, iter([body[:600], body[600:]])):
            assert problem(site.client().post("runs", content=content, headers=JSON)) == (
                413,
                "limit_exceeded",
            )
        assert site.do(site.runtime.runs) == []


def test_a_run_takes_messages_until_it_is_cancelled(site, api):
    record = site.park(session="chat")
    busy = api.post("runs", json={"agent": "clerk", "prompt": "Hi", "session": "chat"})
    assert (problem(busy), busy.json()["run_id"]) == ((409, "session_busy"), record.run_id)
    assert api.post(f"runs/{record.run_id}/send", json={"text": "Hurry"}).status_code == 202
    assert api.get(f"runs/{record.run_id}/history").json()["items"][-1]["kind"] == "message_sent"
    run = api.post(f"runs/{record.run_id}/cancel", json={"reason": "a mistake"}).json()
    assert (run["status"], run["error"], run["pending"]) == ("cancelled", "a mistake", [])
    assert problem(api.post(f"runs/{record.run_id}/send", json={"text": "Hello?"})) == (
        422,
        "invalid_arguments",
    )


def test_grants_are_listed_and_revoked(site, api):
    record = site.park(session="chat")
    api.post(f"records/{record.id}/approve", json={"remember": "order 7"})
    site.settle(record.run_id)
    [grant] = api.get("sessions/chat/grants").json()["items"]
    assert (grant["key"], grant["by"]) == ("order 7", "operator")
    assert api.post("sessions/chat/revoke", json={"key": "order 7"}).json() == {"items": []}
    assert site.park(session="chat").is_pending


def test_lists_are_filtered_and_paged(site, api):
    ids = [site.park(owner=owner).run_id for owner in ("ann", "bob", "ann")]
    api.post(f"runs/{ids[0]}/cancel")

    def listed(path, **query):
        page = api.get(path, params=query).json()
        rest = listed(path, **query | {"after": page["cursor"]}) if page["cursor"] else []
        return [one["run_id"] for one in page["items"]] + rest

    assert listed("runs", limit=1) == ids
    assert listed("runs", limit=2, newest_first=True) == ids[::-1]
    assert listed("runs", status=["cancelled", "failed"]) == ids[:1]
    assert listed("runs", metadata='{"started_by": "ann"}') == [ids[0], ids[2]]
    assert listed("pending", limit=1) == ids[1:]
    assert listed("pending", run_id=ids[2]) == ids[2:]


def test_any_id_and_any_text_make_the_round_trip(site, api):
    name, note = "team/ü 1?#%", "\ud800\n\ndata: x\u2028"
    record = site.park(prompt(call("refund", order=7, note=note)), run_id=name)
    assert api.get(f"runs/{quote(name, safe='')}").json()["pending"][0]["reviewed_arguments"]["note"] == note
    assert api.post(f"records/{quote(record.id, safe='')}/approve").is_success


def test_the_openapi_document_is_valid_and_every_json_route_fits_it(shared):
    ann, record = shared.client("ann"), shared.park(owner="ann", session="chat")
    document = ann.get("openapi.json").json()
    openapi_spec_validator.validate(document)
    assert document["servers"] == [{"url": "/team/agents"}]
    names = {"run_id": record.run_id, "record_id": record.id, "session": "chat"}
    bodies = {
        "start_run": {"agent": "typed", "prompt": "Add up", "run_id": "typed"},
        "send_to_run": {"text": "Hi"},
        "approve": {"remember": True},
    }
    operations = [(path, *each) for path, methods in document["paths"].items() for each in methods.items()]
    fitted = set()
    for path, method, operation in sorted(operations, key=lambda one: (one[1] == "get", "cancel" in one[0])):
        if '"text/' not in json.dumps(operation):
            reply = ann.request(method, path[1:].format(**names), json=bodies.get(operation["operationId"]))
            described = operation["responses"][str(reply.status_code)]["content"][
                reply.headers["content-type"]
            ]
            jsonschema.validate(reply.json(), {**described["schema"], "components": document["components"]})
            fitted.add(described["schema"]["$ref"].rpartition("/")[2])
    assert fitted == {
        "Me",
        "Count",
        "AuditPage",
        "Session",
        "Run",
        "RunPage",
        "Record",
        "RecordPage",
        "History",
        "Conversation",
        "Grants",
        "Problem",
    }
    shared.settle("typed")
    assert ann.get("runs/typed").json()["structured_output"] == {"total": 3}


def test_timers_outcomes_compactions_and_a_hosts_grants_fit_the_openapi_document(site, api):
    components = api.get("openapi.json").json()["components"]

    def fitting(name, path):
        reply = api.get(path).json()
        jsonschema.validate(reply, {"$ref": f"#/components/schemas/{name}", "components": components})
        return reply.get("items", reply)

    approval = site.park(WIRE, agent="patient", session="chat")
    site.park(prompt(call("nap")), agent="patient", run_id="sleeper", session="chat")
    for kinds in (["timer"], ["approval"], ["approval", "timer"]):
        listed = fitting("RecordPage", "pending?" + "&".join(f"kind={kind}" for kind in kinds))
        assert [record["kind"] for record in listed] == kinds
    site.settle(site.do(site.runtime.approve, approval).run_id)
    assert fitting("Run", f"runs/{approval.run_id}")["in_background"]
    api.post("runs/sleeper/cancel")
    site.do(site.runtime.run, "patient", prompt(), session="chat", run_id="next")
    assert "outcome_arrived" in [event["kind"] for event in fitting("History", "runs/next/history")]
    messages = fitting("Conversation", "sessions/chat/messages")
    assert "background_result" in [part["type"] for message in messages for part in message["content"]]
    site.do(site.runtime.grant, "chat", "order 1", agent="patient", tool="refund")
    assert [grant["approval_id"] for grant in fitting("Grants", "sessions/chat/grants")] == [""]
    for name in ("first", "second"):
        site.do(site.runtime.run, "terse", "Hello " * 20, session="long", run_id=name)
    assert "They said hello." in [event.get("summary") for event in fitting("History", "runs/second/history")]
