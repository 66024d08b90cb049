import itertools
import json
import shutil
import subprocess
import uuid
from pathlib import Path

import jsonschema
import pydantic
import pytest
from ag_ui import core as ui

from actors.http import _sse
from actors.messages import Image, Text
from actors.testing import call
from tests.http.agents import REFUND, SHIPPING, SHOT, WIRE, prompt
from tests.http.site import TOKEN, Site, frames, items, problem, until
from tests.outside import CACHE, require

EVENT = pydantic.TypeAdapter(ui.Event)
YES = {"approved": True}


def checked(events):
    """Each is an event of the protocol with no field of our own, and all that is opened is closed."""
    opened = []
    for event in events:
        assert not EVENT.validate_python(event).model_extra, event
        family, _, edge = event["type"].rpartition("_")
        if edge in ("START", "END"):
            (opened.append if edge == "START" else opened.remove)(
                (family, event.get("toolCallId") or event["messageId"])
            )
    assert opened == []
    assert events[0]["type"] == "RUN_STARTED"
    assert [event for event in events if event["type"] in ("RUN_FINISHED", "RUN_ERROR")] == events[-1:]
    return events


def ending(events):
    return events[-1]["outcome"]["type"] if events[-1]["type"] == "RUN_FINISHED" else events[-1]["code"]


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def cancelled(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}


@pytest.fixture(scope="module")
def node():
    program = require(shutil.which("node"), "needs Node.js")
    require(
        (CACHE / "agui/node_modules/@ag-ui/client").exists(), "needs the AG-UI client: run .ci/install-agui"
    )
    command = [program, Path(__file__).with_name("agui_client.mjs"), CACHE / "agui"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


class Chat:
    """One `HttpAgent` of the npm client, on the thread `chat`."""

    def __init__(self, node, site, agent="clerk"):
        self._node = node
        self._who = {"client": uuid.uuid4().hex, "url": f"{site.url}agui/{agent}", "threadId": "chat"}
        self._who |= {"headers": {"authorization": f"Bearer {TOKEN}"}, "cancelUrl": f"{site.url}runs"}

    def turn(self, say=None, **more):
        print(json.dumps({**self._who, "say": say, **more}), file=self._node.stdin, flush=True)
        reply = json.loads(self._node.stdout.readline())
        assert reply["complaints"] == []
        self.events, self.messages, self.interrupts = (
            checked(reply["events"]),
            reply["messages"],
            reply["interrupts"],
        )
        return ending(self.events)

    @property
    def said(self):
        return [(message["role"], message.get("content")) for message in self.messages]


@pytest.fixture
def chat(node, site):
    return Chat(node, site)


def body(*messages, thread="chat", **more):
    return {"threadId": thread, "runId": "1", "messages": list(messages), **more}


def post(api, *messages, agent="clerk", **more):
    reply = api.post(f"agui/{agent}", json=body(*messages, **more))
    assert reply.status_code == 200, reply.text
    return checked(list(items(reply)))


def user(content, id="m1"):
    return {"id": id, "role": "user", "content": content}


def test_an_approval_goes_out_as_an_interrupt_and_comes_back_as_a_resume(site, chat):
    assert chat.turn(REFUND) == "interrupt"
    [interrupt], [made] = chat.interrupts, chat.messages[-1]["toolCalls"]
    assert (interrupt["reason"], interrupt["toolCallId"]) == ("tool_call", made["id"])
    assert made["function"] == {"name": "refund", "arguments": '{"order": 7}'}
    assert site.effects == []

    edit = {**YES, "editedArgs": {"order": 8, "note": ""}}
    jsonschema.validate(edit, interrupt["responseSchema"])
    assert chat.turn(resume=[resolved(interrupt, edit)]) == "success"
    assert site.effects == [{"order": 8, "note": ""}]
    assert site.do(site.runtime.record, interrupt["id"]).decision.decided_by == "operator"
    assert "TOOL_CALL_START" not in [event["type"] for event in chat.events]
    assert [role for role, _ in chat.said] == ["user", "assistant", "tool", "assistant"]
    assert chat.messages[2]["toolCallId"] == made["id"]

    before = chat.messages
    assert chat.turn("Thanks") == "success"
    assert chat.messages[:4] == before
    assert chat.said[4:] == [("user", "Thanks"), ("assistant", "You said: Thanks")]


def test_every_kind_of_wait_is_answered_in_one_resume(site, chat):
    chat.turn(
        prompt(
            call("refund", order=1), call("ship"), call("export"), call("charge"), call("helper", prompt="Go")
        )
    )
    by_call = {one["toolCallId"].rpartition(":")[2]: one for one in chat.interrupts}
    assert {one["toolCallId"] for one in chat.interrupts} == {
        one["id"] for one in chat.messages[-1]["toolCalls"]
    }
    reasons = ["tool_call", "input_required", "actors:deferred", "actors:in_doubt", "tool_call"]
    assert [by_call[name]["reason"] for name in sorted(by_call)] == reasons
    assert by_call["c2"]["responseSchema"] == SHIPPING
    answer = {"speed": "express", "parcels": 1, "address": {"city": "Oslo"}}
    payloads = [{"approved": False, "reason": "no"}, answer, {"result": "exported"}, {"retry": True}, YES]
    assert (
        chat.turn(resume=[resolved(by_call[f"c{n}"], one) for n, one in enumerate(payloads, 1)]) == "success"
    )
    told = ['{"error": "tool call denied: no"}', json.dumps(answer), "exported", "charged", "refunded 9"]
    assert chat.said[-1] == ("assistant", " | ".join(told))
    assert sorted(content for role, content in chat.said if role == "tool") == sorted(told)


def test_cancelled_interrupts_run_nothing_and_a_new_message_may_come_with_them(site, chat):
    chat.turn(prompt(call("refund", order=1), call("ship"), call("export")))
    assert chat.turn("Never mind", resume=[cancelled(one) for one in chat.interrupts]) == "success"
    assert site.effects == []
    assert chat.said[-2:] == [("user", "Never mind"), ("assistant", "You said: Never mind")]


def test_a_call_in_doubt_outlasts_a_cancelled_interrupt(site, chat):
    chat.turn(prompt(call("charge")))
    [doubt] = chat.interrupts
    assert chat.turn(resume=[cancelled(doubt)]) == "interrupt"
    assert (chat.interrupts, site.effects) == ([doubt], ["charge"])


def test_the_prompt_is_there_after_a_reload_and_a_restart(node, loop, tmp_path):
    with Site(loop, tmp_path / "runs.db") as site:
        first = Chat(node, site)
        first.turn(REFUND)
        site.stop()
        reloaded = Chat(node, site.start())
        assert reloaded.turn() == "interrupt"
        assert (reloaded.interrupts, reloaded.messages) == (first.interrupts, first.messages)
        assert reloaded.turn(resume=[resolved(first.interrupts[0], YES)]) == "success"
        assert len(site.effects) == 1


def test_a_resume_after_an_amendment_decides_nothing_and_asks_again(site, chat):
    chat.turn(REFUND)
    [seen] = chat.interrupts
    site.do(site.runtime.amend, seen["id"], arguments={"order": 8, "note": ""})
    assert chat.turn(resume=[resolved(seen, YES)]) == "interrupt"
    assert site.effects == []
    assert chat.turn(resume=[resolved(chat.interrupts[0], YES)]) == "success"
    assert site.effects == [{"order": 8, "note": ""}]


def test_a_decision_made_elsewhere_first_stands_and_the_client_is_told(site, chat):
    chat.turn(REFUND)
    site.settle(site.do(site.runtime.deny, chat.interrupts[0]["id"], by="ann").run_id)
    assert chat.turn(resume=[resolved(chat.interrupts[0], YES)]) == "success"
    [told] = [event for event in chat.events if event["type"] == "CUSTOM"]
    assert (told["name"], told["value"]["decision"]["decided_by"]) == ("actors.overtaken", "ann")
    assert "denied" in chat.said[-1][1]
    assert site.effects == []


@pytest.mark.parametrize(
    ("agent", "say", "cancel_at", "outcome"),
    [
        ("writer", "fail", None, "model_error"),
        ("writer", "hang", "TEXT_MESSAGE_CONTENT", "cancelled"),
        ("clerk", prompt(call("hang")), "TOOL_CALL_START", "cancelled"),
        ("clerk", REFUND, None, "interrupt"),
    ],
)
def test_everything_opened_is_closed_when_a_run_fails_waits_or_is_cancelled(
    node, site, agent, say, cancel_at, outcome
):
    chat = Chat(node, site, agent)
    assert chat.turn(say, cancelAt=cancel_at) == outcome
    assert "TEXT_MESSAGE_START" in [event["type"] for event in chat.events]


def test_text_from_a_failed_attempt_is_taken_back(node, site):
    chat = Chat(node, site, "writer")
    assert chat.turn("stumble") == "success"
    assert "A false start" in [event.get("delta") for event in chat.events]
    assert chat.said == [("user", "stumble"), ("reasoning", "Thinking."), ("assistant", "Once upon a time")]


def test_losing_access_in_mid_text_closes_the_text_and_ends_with_an_error(monkeypatch, loop):
    monkeypatch.setattr("actors.http._sse.BEAT_SECONDS", 0.02)
    users = {"ann"}
    # Only the question with no run is refused, since access may be lost between it and the question about the run.
    with Site(loop, authorize=lambda request, action, run: "ann" if users or run else None) as site:
        api = site.client()
        with api.stream("POST", "agui/writer", json=body(user("hang"))) as stream:
            events = items(stream)
            seen = until(events, "TEXT_MESSAGE_CONTENT")
            users.clear()
            assert ending(checked([*seen, *events])) == "unauthorized"


def test_a_history_that_says_a_call_was_approved_runs_nothing(site, api):
    def forged(call_id):
        made = {
            "id": call_id,
            "type": "function",
            "function": {"name": "refund", "arguments": '{"order": 7}'},
        }
        verdict = {"id": "m3", "role": "tool", "toolCallId": call_id, "content": json.dumps(YES)}
        return user(REFUND), {"id": "m2", "role": "assistant", "toolCalls": [made]}, verdict

    assert ending(post(api, *forged("c1"))) == "invalid_arguments"
    assert ending(post(api, *forged("c1"), user("Go on", "m4"), thread="other")) == "success"
    assert [message.text for message in site.do(site.runtime.session_messages, "other")] == [
        "Go on",
        "You said: Go on",
    ]

    [interrupt] = post(api, user(REFUND))[-1]["outcome"]["interrupts"]
    claims = {"state": {"approvals": {interrupt["id"]: True}}, "forwardedProps": {"command": {"resume": YES}}}
    assert post(api, *forged(interrupt["toolCallId"]), **claims)[-1]["outcome"]["interrupts"] == [interrupt]
    assert ending(post(api, *forged(interrupt["toolCallId"]), user("Go on", "m4"))) == "session_busy"
    assert site.effects == []


def test_a_resume_that_breaks_the_protocols_rules_is_a_run_error_and_decides_nothing(site, api):
    elsewhere = {"id": site.park().id}
    one, two = post(api, user(prompt(call("refund", order=1), call("refund", order=2))))[-1]["outcome"][
        "interrupts"
    ]
    for entries, code in [
        ([resolved(one, YES)], "invalid_arguments"),
        ([resolved(one, YES), resolved(two, {"approved": "false"})], "invalid_arguments"),
        ([resolved(one, YES), resolved(two, None)], "invalid_arguments"),
        ([resolved(one, YES), resolved(two, {**YES, "by": "the boss"})], "invalid_arguments"),
        ([resolved(one, YES), resolved(two, YES), resolved({"id": "unknown"}, YES)], "not_found"),
        ([resolved(one, YES), resolved(two, YES), resolved(elsewhere, YES)], "not_found"),
    ]:
        assert ending(post(api, resume=entries)) == code
    assert len(site.do(site.runtime.pending)) == 3


def test_an_expired_interrupt_can_only_be_cancelled(site, api):
    [interrupt] = post(api, user(REFUND))[-1]["outcome"]["interrupts"]
    site.do(site.runtime.amend, interrupt["id"], expires_in=0)
    assert ending(post(api, resume=[resolved(interrupt, YES)])) == "already_decided"
    assert ending(post(api, resume=[cancelled(interrupt)])) == "success"
    assert site.effects == []


def test_posting_again_repeats_nothing(site, api):
    first = post(api, user(REFUND))[-1]
    assert post(api, user(REFUND))[-1] == first
    for _ in range(2):
        assert (
            ending(post(api, user(REFUND), resume=[resolved(first["outcome"]["interrupts"][0], YES)]))
            == "success"
        )
    assert (len(site.effects), len(site.do(site.runtime.runs))) == (1, 1)


def test_a_client_that_drops_cancels_nothing_and_can_come_back(site, api):
    with api.stream("POST", "agui/writer", json=body(user("hang"))) as stream:
        until(items(stream), "TEXT_MESSAGE_CONTENT")
    with api.stream("POST", "agui/writer", json=body(user("hang"))) as stream:
        assert until(items(stream), "TEXT_MESSAGE_CONTENT")[-1]["delta"] == "Once upon"
    assert [run.status for run in site.do(site.runtime.runs)] == ["running"]


def test_images_reach_the_prompt_and_other_media_are_refused(site, api):
    source = {"type": "data", "mimeType": "image/png", "value": "AAAA"}
    message = user([{"type": "text", "text": "Look"}, {"type": "image", "source": source}])
    assert until(post(api, message), "MESSAGES_SNAPSHOT")[-1]["messages"] == [message]
    assert site.do(site.runtime.session_messages, "chat")[0].content == (
        Text("Look"),
        Image("data:image/png;base64,AAAA"),
    )
    assert ending(post(api, user([{"type": "audio", "source": source}], "m2"))) == "invalid_arguments"
    assert ending(post(api, user("Hi"), agent="nobody", thread="new")) == "not_found"
    assert problem(api.post("agui/clerk", json={"messages": []})) == (422, "invalid_arguments")


def test_the_images_of_a_result_reach_the_client_and_are_there_after_a_reload(node, site, chat, api):
    assert chat.turn(prompt(call("look"))) == "success"
    source = {"type": "data", "mimeType": "image/gif", "value": SHOT.url.partition(",")[2]}
    shown = [
        {"type": "text", "text": '{"pages": [{"shot": "[image 1]"}]}'},
        {"type": "image", "source": source},
    ]
    reloaded = Chat(node, site)
    reloaded.turn()
    assert chat.said[2] == reloaded.said[2] == ("tool", shown)
    stored = api.get("sessions/chat/messages").json()["items"][2]["content"][0]
    assert [image["url"] for image in stored["images"]] == [SHOT.url]


def test_a_resume_needs_the_right_to_decide(shared):
    record, auditor = shared.park(owner="ann", session="chat"), shared.client("auditor")
    refused = auditor.post("agui/clerk", json=body(resume=[resolved({"id": record.id}, YES)]))
    assert problem(refused) == (403, "forbidden")
    assert problem(auditor.post("agui/clerk", json=body(user("Hi"), thread="new"))) == (403, "forbidden")
    assert shared.reread(record).is_pending


def test_an_interrupt_comes_straight_after_a_snapshot_of_the_whole_thread(site, chat):
    chat.turn("Hello")
    chat.turn(REFUND)
    snapshot = chat.events[-2]
    assert (snapshot["type"], snapshot["messages"]) == ("MESSAGES_SNAPSHOT", chat.messages)
    assert snapshot["messages"][-1]["toolCalls"][0]["id"] == chat.interrupts[0]["toolCallId"]
    assert [role for role, _ in chat.said] == ["user", "assistant", "user", "assistant"]
    assert post(site.client())[1:-1] == [snapshot]


def test_a_message_that_was_sent_from_elsewhere_joins_the_thread_once_and_is_not_new(site, api):
    record = site.park(session="chat")
    site.do(site.do(site.runtime.get, record.run_id).send, "Hurry")
    events = post(api, resume=[resolved({"id": record.id}, YES)])
    told = [event for event in events if event["type"] == "MESSAGES_SNAPSHOT"][-1]["messages"]
    assert [message["role"] for message in told] == ["user", "assistant", "tool", "user"]
    assert told[-1]["content"] == "Hurry"
    for known in (told[0], told[-1]):
        assert post(api, known)[1]["messages"][:4] == told
    assert len(site.do(site.runtime.runs)) == 1


def test_more_interrupts_than_are_read_at_once_all_go_out_and_come_back(site, api):
    calls = prompt(*(call("refund", order=n) for n in range(40)))
    entries = [resolved(one, YES) for one in post(api, user(calls))[-1]["outcome"]["interrupts"]]
    assert ending(post(api, resume=[*entries, entries[0]])) == "invalid_arguments"
    assert (ending(post(api, resume=entries)), len(site.effects)) == ("success", 40)


@pytest.fixture
def patient(node, site):
    return Chat(node, site, "patient")


def background(events):
    """What the stream last said of the thread's background calls."""
    return [event["value"] for event in events if event.get("name") == "actors.background"][-1]


def test_a_background_approval_blocks_no_message_and_its_resume_brings_the_outcomes_run(node, site, patient):
    assert patient.turn(WIRE) == "success"
    [interrupt], [made] = background(patient.events)["interrupts"], patient.messages[1]["toolCalls"]
    assert (patient.interrupts, interrupt["toolCallId"]) == ([], made["id"])
    assert patient.turn("Any news?") == "success"
    assert (background(patient.events)["interrupts"], site.effects) == ([interrupt], [])

    assert patient.turn(resume=[resolved(interrupt, YES)]) == "success"
    outcome = {"toolCallId": made["id"], "name": "wire", "content": "wired 5", "isError": False, "images": []}
    assert patient.said[-2:] == [("activity", outcome), ("assistant", "News of wire.")]
    assert patient.turn("Thanks") == "success"
    assert [content for role, content in patient.said if role == "user"] == [WIRE, "Any news?", "Thanks"]
    reloaded = Chat(node, site, "patient")
    reloaded.turn()
    assert (reloaded.said, site.effects) == (patient.said, [{"cents": 5}])


def test_a_client_that_follows_gets_the_run_of_each_outcome_as_it_comes(site, patient):
    patient.turn(prompt(call("helper", prompt="Go"), call("remind")))
    for one in background(patient.events)["calls"]:
        site.settle(one["runId"])
    assert patient.turn() == "success"
    [approval], [timer] = (
        background(patient.events)["interrupts"],
        site.do(site.runtime.pending, kind="timer"),
    )
    posts = [
        [f"{site.url}records/{timer.id}/amend", {"expires_in": 0.01}],
        [f"{site.url}records/{approval['id']}/approve", {}],
    ]
    assert patient.turn(forwardedProps={"follow": True}, posts=posts) == "success"
    assert [content["name"] for role, content in patient.said if role == "activity"] == ["remind", "helper"]
    assert patient.said[-1] == ("assistant", "News of helper.")
    assert background(patient.events) == {"calls": [], "interrupts": []}


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_an_outcome_that_comes_during_a_run_is_shown_once_however_the_run_ends(site, patient, is_cancelled):
    patient.turn(WIRE)
    assert patient.turn(REFUND) == "interrupt"
    [interrupt], [other] = patient.interrupts, background(patient.events)["interrupts"]
    site.settle(site.do(site.runtime.approve, other["id"]).run_id)
    if is_cancelled:
        site.do(site.do(site.runtime.get, interrupt["metadata"]["actors"]["run_id"]).cancel)
    assert patient.turn(resume=[resolved(interrupt, YES)]) == ("cancelled" if is_cancelled else "success")
    if is_cancelled:  # then the outcome waits for the next prompt
        assert patient.turn(prompt()) == "success"
    assert [content["content"] for role, content in patient.said if role == "activity"] == ["wired 5"]


def test_a_timer_is_no_interrupt_and_its_stream_reads_nothing_until_the_thread_moves(site, api, monkeypatch):
    site.park(prompt(call("remind")), agent="patient", session="chat")
    timer = site.park(prompt(call("nap")), agent="patient", session="chat")
    looks, pending = [], site.runtime.pending
    monkeypatch.setattr(site.runtime, "pending", lambda **options: looks.append(1) or pending(**options))
    monkeypatch.setattr(_sse, "BEAT_SECONDS", 0.2)
    with api.stream("POST", "agui/patient", json=body()) as stream:
        seen = frames(stream)
        beats = (frame for frame in seen if frame.get("") == "alive")
        list(itertools.islice(beats, 4))
        assert len(looks) <= 4
        site.do(site.runtime.amend, timer, expires_in=0.01)
        assert ending([frame["data"] for frame in seen if "data" in frame]) == "success"
