"""Named people, and attempts to get round a record's approvers through the routes and through AG-UI."""

import pytest

import actors
import actors.http
from actors import _users
from actors.http import _sse
from actors.testing import call
from tests.http.agents import REFUND, prompt
from tests.http.site import Site, by_owner, frames, problem, until
from tests.http.test_agui import YES, body, cancelled, ending, post, resolved, user

PAYOUT = prompt(call("payout", cents=500))
ROLES = {"ann": ["finance"], "bob": ["finance"], "rita": ["finance"], "sam": ["sales"]}


@pytest.fixture
def users(tmp_path):
    return tmp_path / "users.json"


@pytest.fixture
def team(users):
    """A site whose `people` are clients by name. The tool `payout` takes two of finance, and never rita."""
    tokens = {name: _users.add(users, name, roles=roles) for name, roles in ROLES.items()}
    tokens["eve"] = _users.add(users, "eve", roles=["finance"], read_only=True)
    with Site(authorize=actors.http.Users(users)) as site:
        site.people = {name: site.client(token) for name, token in tokens.items()}
        yield site


def decide(team, name, record, action="approve", **fields):
    return team.people[name].post(f"records/{record.id}/{action}", json=fields)


def test_each_person_is_signed_in_by_name(team):
    me = team.people["ann"].get("me").json()
    assert (me["name"], me["roles"], me["sign_in"]) == ("ann", ["finance"], "token")
    assert {"approve", "cancel"} < set(me["actions"])
    assert team.people["eve"].get("me").json()["actions"] == ["read"]
    for stranger in (team.client(None), team.client("ann")):
        assert "<title>Inbox" in stranger.get("").text
        assert problem(reply := stranger.get("me")) == (401, "unauthorized")
        assert reply.json()["sign_in"] == "token"
    run = team.people["sam"].post("runs", json={"agent": "teller", "prompt": PAYOUT}).json()
    assert run["metadata"] == {"started_by": "sam"}
    team.people["bob"].post(f"runs/{run['run_id']}/cancel")
    assert team.people["bob"].get(f"runs/{run['run_id']}/history").json()["items"][-1]["by"] == "bob"


def test_a_vote_gives_202_until_it_is_the_last(team):
    record = team.park(PAYOUT, agent="teller")
    for _ in range(2):
        reply = decide(team, "ann", record)
        shown = reply.json()
        assert (reply.status_code, shown["status"], shown["voted"]) == (202, "pending", True)
        assert (len(shown["metadata"]["votes"]), shown["metadata"]["votes_needed"]) == (1, 1)
    seen = {name: client.get("pending").json()["items"][0] for name, client in team.people.items()}
    assert [name for name, one in seen.items() if one["why_not"] is None] == ["ann", "bob"]
    assert [name for name, one in seen.items() if one["voted"]] == ["ann"]
    assert "excluded" in seen["rita"]["why_not"] and "finance" in seen["sam"]["why_not"]
    assert "not allowed to approve" in seen["eve"]["why_not"]
    assert (seen["bob"]["run"]["agent"], team.effects) == ("teller", [])
    assert decide(team, "bob", record).status_code == 200
    team.settle(record.run_id)
    assert team.effects == [{"cents": 500}]


def test_no_route_gets_round_the_approvers(team):
    record = team.park(PAYOUT, agent="teller")
    for name in ("rita", "sam"):
        for action, fields in [
            ("approve", {}),
            ("approve", {"arguments": {"cents": 1}}),
            ("deny", {}),
            ("amend", {"arguments": {"cents": 1}}),
            ("amend", {"expires_in": 0}),
        ]:
            reply = decide(team, name, record, action, **fields)
            assert problem(reply) == (403, "not_allowed")
            assert reply.json()["record"]["why_not"] in reply.json()["detail"]
    assert problem(decide(team, "eve", record)) == (403, "forbidden")
    for forged in ({"by": "bob"}, {"roles": ["finance"]}, {"remember": True}):
        assert problem(decide(team, "ann", record, **forged)) == (422, "invalid_arguments")
    for action in ("resolve", "retry", "dismiss"):
        assert decide(team, "ann", record, action).is_client_error
    assert team.people["sam"].post(f"records/{record.id}/approve?by=ann&roles=finance").status_code == 403
    assert team.reread(record) == record

    decide(team, "ann", record)
    edited = decide(team, "bob", record, arguments={"cents": 90_000})
    assert (edited.status_code, [vote["by"] for vote in edited.json()["metadata"]["votes"]]) == (202, ["bob"])
    assert problem(decide(team, "ann", record)) == (409, "stale_revision")
    assert (team.settle(record.run_id).status, team.effects) == ("awaiting_approval", [])


def test_a_call_in_doubt_is_retried_only_by_its_approvers(team):
    approval = team.park(prompt(call("payout", cents=13)), agent="teller")
    for name in ("ann", "bob"):
        decide(team, name, approval)
    [doubt] = team.settle(approval.run_id).pending
    for action in ("retry", "resolve"):
        assert problem(decide(team, "sam", doubt, action)) == (403, "not_allowed")
    assert decide(team, "ann", doubt, "retry").status_code == 202
    assert (team.settle(doubt.run_id).pending[0].id, len(team.effects)) == (doubt.id, 1)
    assert decide(team, "bob", doubt, "retry").status_code == 200


def test_no_resume_gets_round_the_approvers(team):
    ann, bob, rita = (team.people[name] for name in ("ann", "bob", "rita"))
    [interrupt] = post(rita, user(PAYOUT), agent="teller")[-1]["outcome"]["interrupts"]
    assert "needs 2 votes" in interrupt["message"]
    assert "excluded" in interrupt["metadata"]["actors"]["why_not"]
    assert "remember" not in interrupt["responseSchema"]["properties"]
    claims = {"by": "ann", "roles": ["finance"]}
    for payload in (YES, {"approved": False}, {**YES, "editedArgs": {"cents": 1}}):
        entry = resolved(interrupt, payload) | claims | {"metadata": claims}
        forged = body(resume=[entry], forwardedProps=claims, state=claims, **claims)
        assert problem(rita.post("agui/teller", json=forged)) == (403, "not_allowed")
    for more in (claims, {"remember": True}):
        assert ending(post(ann, resume=[resolved(interrupt, YES | more)])) == "invalid_arguments"
    assert ending(post(rita, resume=[cancelled(interrupt)])) == "interrupt"

    for _ in range(2):
        events = post(ann, resume=[resolved(interrupt, YES)])
        assert (events[1]["name"], events[1]["value"]["metadata"]["votes_needed"]) == ("actors.voted", 1)
        assert (
            "ann voted for it, and it needs 1 more vote" in events[-1]["outcome"]["interrupts"][0]["message"]
        )
    assert ending(post(ann, resume=[cancelled(interrupt)])) == "interrupt"
    assert team.effects == []
    assert ending(post(bob, resume=[resolved(interrupt, YES)])) == "success"
    assert team.effects == [{"cents": 500}]


def test_one_shared_token_is_one_person_with_no_role():
    with Site() as site:
        record = site.park(PAYOUT, agent="teller")
        assert problem(site.client().post(f"records/{record.id}/approve")) == (403, "not_allowed")


def test_roles_may_depend_on_the_run_and_a_caller_with_no_name_cannot_vote():
    def authorize(request, action, run):
        if (name := request.headers["authorization"].removeprefix("Bearer ")) == "nobody":
            return True
        is_at_home = run is not None and run.metadata["started_by"] == name
        return actors.Approver(name, roles=["finance"] if is_at_home else [])

    with Site(authorize=authorize) as site:
        url = f"records/{site.park(PAYOUT, agent='teller', owner='ann').id}"
        for name in ("bob", "nobody"):
            assert problem(site.client(name).post(f"{url}/approve")) == (403, "not_allowed")
        assert site.client("ann").get(url).json()["why_not"] is None
        assert site.client("ann").post(f"{url}/approve").status_code == 202


@pytest.mark.parametrize("is_idle", [False, True], ids=["busy", "idle"])
def test_removal_takes_effect_at_once_in_open_streams_too(team, users, monkeypatch, is_idle):
    monkeypatch.setattr(_sse, "BEAT_SECONDS", 1e6)
    monkeypatch.setattr(_sse, "_SIGN_IN_SECONDS", 0.01 if is_idle else 1e6)
    ann, record = team.people["ann"], team.park(REFUND)
    with ann.stream("GET", "events") as feed, ann.stream("GET", f"runs/{record.run_id}/events") as run:
        streams = [frames(feed), frames(run)]
        for stream in streams:
            until((frame["data"] for frame in stream if "data" in frame), "approval_requested")
        _users.remove(users, "ann")
        assert problem(decide(team, "ann", record)) == (401, "unauthorized")
        if not is_idle:
            decide(team, "bob", record)
        for stream in streams:
            assert [(frame["event"], frame["data"]["status"]) for frame in stream] == [("problem", 401)]


def test_a_file_that_breaks_lets_nobody_in_until_it_is_mended(team, users, caplog):
    sound = users.read_text()
    for damage in (lambda: users.write_text(sound[:-9]), users.unlink):
        damage()
        for _ in range(2):
            assert problem(team.people["ann"].get("me")) == (503, "unavailable")
    assert caplog.text.count("nobody can sign in") == 2
    users.write_text(sound.replace("sales", "legal"))
    assert team.people["sam"].get("me").json()["roles"] == ["legal"]


def test_a_session_shows_its_grants_timers_and_background_calls():
    with Site(authorize=by_owner) as site:
        site.do(site.runtime.grant, "chat", "order 1", agent="patient", tool="refund", by="ann")
        # With no run, nothing says whose it is.
        assert problem(site.client("ann").get("sessions/chat/grants")) == (404, "not_found")
        auditor = site.client("auditor")
        assert [one["key"] for one in auditor.get("sessions/chat/grants").json()["items"]] == ["order 1"]
        assert auditor.get("sessions/chat/messages").json() == {"items": []}
        assert problem(auditor.post("sessions/chat/revoke", json={"key": "order 1"})) == (403, "forbidden")
        assert problem(auditor.get("sessions/other")) == (404, "not_found")

        timer = site.park(prompt(call("remind")), agent="patient", session="chat", owner="ann")
        shown = site.client("ann").get("sessions/chat").json()
        assert [grant["by"] for grant in shown["grants"]] == ["ann"]
        assert [one["id"] for one in shown["timers"]] == [timer.id]
        assert [(one["run_id"], one["tool"]) for one in shown["background_calls"]] == [
            (timer.run_id, "remind")
        ]


def test_the_last_grant_of_a_session_with_no_runs_can_be_revoked(team):
    team.do(team.runtime.grant, "chat", "order 1", agent="clerk", tool="refund")
    assert team.people["ann"].post("sessions/chat/revoke", json={"key": "order 1"}).json() == {"items": []}


def test_a_guarded_call_is_listed_and_decided_like_any_other_and_is_no_part_of_a_thread(team):
    ann, gated = team.people["ann"], actors.Agent("gated", policy=lambda *_: actors.NeedsApproval())
    with pytest.raises(actors.StillWaiting) as waiting:
        team.do(team.runtime.guard, gated, call("send"), None, run_id="guarded", session="chat", wait=0)
    assert ending(post(ann, user("Hello"))) == "success"
    assert decide(team, "ann", waiting.value.records[0]).status_code == 200
    assert [run["run_id"] for run in ann.get("runs?status=awaiting_caller").json()["items"]] == ["guarded"]
    events = post(ann, user("Again", id="m2"))
    assert (ending(events), len(events[1]["messages"])) == ("success", 3)
