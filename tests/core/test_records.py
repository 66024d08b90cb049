import copy
import json
from datetime import UTC, datetime, timedelta, timezone

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors import InvalidArguments
from actors._core.data.records import rfc3339
from actors.records import (
    ApprovalDecision,
    ApprovalRecord,
    ApprovalStatus,
    DeferredToolRecord,
    DeferredToolRequest,
    DeferredToolRequests,
    DeferredToolResult,
    DeferredToolResults,
    ExecutionStatus,
    InputRecord,
    InputStatus,
    ToolApprovalDecision,
    ToolReturnRecordInput,
    TraceContext,
    dump,
    load,
)
from tests.outside import SHARED

NOW = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
LATER = NOW + timedelta(hours=1)
TIMES = {"created_at": "2026-03-04T05:06:07Z", "updated_at": "2026-03-04T05:06:07Z"}
TRACE = TraceContext(trace_id="t", span_id="s", parent_span_id="p", trace_state="k=v", metadata={"a": 1})
APPROVAL = ApprovalRecord.new("a1", "s1", "r1", "c1", "pay", now=NOW)
DEFERRED = DeferredToolRecord.new("d1", "s1", "r1", "c1", "pay", now=NOW)
QUESTION = InputRecord(
    input_id="i1",
    session_id="s1",
    run_id="r1",
    tool_call_id="c1",
    tool_name="pay",
    question="How much?",
    schema={"type": "integer"},
    created_at=NOW,
    updated_at=NOW,
)
EDIT = ToolApprovalDecision(decision="approved", decided_by="me", reason="less", override_arguments={"n": 1})
FULL_DEFERRED = attrs.evolve(DEFERRED, request={"n": 2}, trace_context=TRACE, metadata={"a": 1, "b": 1})
SAMPLES = [
    APPROVAL,
    attrs.evolve(
        APPROVAL,
        revision=3,
        request={"why": "\0\ud800"},
        reviewed_arguments={"n": 10**30},
        status=ApprovalStatus.APPROVED,
        decision=EDIT.into_approval_decision(now=LATER),
        trace_context=TRACE,
        metadata={"policy": None},
    ),
    FULL_DEFERRED,
    QUESTION,
    EDIT,
    EDIT.into_approval_decision(now=NOW),
    DeferredToolRequests.from_records([FULL_DEFERRED]),
    DeferredToolResults.new([DeferredToolResult.completed("d1", False)]),
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


def tool_return(**metadata):
    return ToolReturnRecordInput(
        session_id="s1", run_id="r1", tool_call_id="c1", tool_name="pay", metadata=metadata
    )


@pytest.mark.parametrize("name", ["approval-record", "deferred-record"])
@pytest.mark.parametrize("version", ["v0", "v1"])
def test_published_samples_dump_as_version_1(name, version):
    folder = SHARED / "fixtures"
    if not folder.is_dir():
        pytest.skip("Starweaver's published samples are not beside this checkout")
    written = dump(load((folder / f"{name}-{version}.json").read_bytes()))
    assert json.dumps(written) == json.dumps(json.loads((folder / f"{name}-v1.json").read_text()))


@pytest.mark.parametrize("value", SAMPLES, ids=lambda value: type(value).__name__)
def test_everything_round_trips_as_a_dict_as_text_and_as_bytes(value):
    text = json.dumps(dump(value))
    for data in (dump(value), text, text.encode()):
        assert load(data, type(value)) == value


@pytest.mark.parametrize("record", [APPROVAL, DEFERRED, QUESTION])
def test_a_record_is_recognised_with_or_without_its_envelope(record):
    assert load(dump(record)) == load(dump(record)["payload"]) == record


def test_empty_fields_are_left_out_but_revision_and_status_are_written():
    ids = {"approval_id": "a1", "session_id": "s1", "run_id": "r1", "action_id": "c1", "action_name": "pay"}
    assert dump(load(ids | TIMES)) == {
        "schema": "starweaver.session.approval_record",
        "version": 1,
        "payload": ids | TIMES | {"revision": 1, "status": "pending"},
    }
    assert dump(QUESTION)["schema"] == "actors.input_record"
    assert type(dump(QUESTION)["payload"]["status"]) is str
    assert dump(ToolApprovalDecision.approved()) == {"decision": "approved"}
    assert dump(DeferredToolRequests()) == dump(DeferredToolResults()) == {}
    assert dump(DeferredToolResult.failed("d1")) == {"deferred_id": "d1", "status": "failed"}


@pytest.mark.parametrize("answer", [None, 0, False, "", [], {}])
def test_an_empty_answer_is_an_answer(answer):
    written = dump(attrs.evolve(QUESTION, status=InputStatus.ANSWERED, answer=answer))
    assert repr(written["payload"]["answer"]) == repr(load(written).answer) == repr(answer)


def test_json_shares_nothing_with_its_record():
    written = dump(FULL_DEFERRED)
    loaded = load(written)
    written["payload"]["request"]["n"] = written["payload"]["metadata"]["a"] = "changed"
    assert loaded.request == FULL_DEFERRED.request == {"n": 2}
    assert loaded.metadata["a"] == FULL_DEFERRED.metadata["a"] == 1


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("2026-03-04T05:06:07.123456789Z", "2026-03-04T05:06:07.123456Z"),
        ("2026-03-04t05:06:07.5z", "2026-03-04T05:06:07.500Z"),
        ("2026-03-04T07:06:00+02:00", "2026-03-04T05:06:00Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999Z"),
    ],
)
def test_times_are_read_in_any_zone_and_written_in_utc(text, written):
    assert dump(load(dump(APPROVAL)["payload"] | {"created_at": text}))["payload"]["created_at"] == written


def test_only_an_aware_time_can_be_written():
    assert rfc3339(NOW.astimezone(timezone(timedelta(hours=-5)))) == TIMES["created_at"]
    with pytest.raises(InvalidArguments, match="time zone"):
        rfc3339(NOW.replace(tzinfo=None))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (dump(APPROVAL) | {"schema": "other.thing"}, "other.thing"),
        (dump(APPROVAL) | {"version": 2}, "version 2"),
        (dump(APPROVAL) | {"version": True}, "version True"),
        (dump(APPROVAL) | {"payload": []}, "payload"),
        (dump(APPROVAL) | {"payload": {}}, "missing.*approval_id"),
        (dump(APPROVAL)["payload"] | {"run_id": None}, "string.*run_id"),
        (dump(APPROVAL)["payload"] | {"revision": -1}, "revision"),
        (dump(APPROVAL)["payload"] | {"revision": "1"}, "revision"),
        (dump(APPROVAL)["payload"] | {"status": "maybe"}, "approved.*maybe"),
        (dump(APPROVAL)["payload"] | {"metadata": [["a", 1]]}, "metadata"),
        (dump(APPROVAL)["payload"] | {"decision": "yes"}, "decision"),
        (dump(APPROVAL)["payload"] | {"created_at": "2026-03-04T05:06:07"}, "RFC 3339.*created_at"),
        (dump(APPROVAL)["payload"] | {"created_at": "0001-01-01T00:00:00+05:00"}, "created_at"),
        (dump(APPROVAL)["payload"] | {"metadata": {"expires_at": "soon"}}, "expires_at"),
        (dump(APPROVAL)["payload"] | {"input_id": "i1"}, "exactly one"),
        ({key: value for key, value in dump(DEFERRED)["payload"].items() if key != "status"}, "status"),
        ("{", "not JSON"),
        (b"\xff", "not JSON"),
        ("[]", "object"),
        pytest.param("[" * 100_000, "nested", id="deep"),
    ],
)
def test_bad_input_is_refused_by_its_cause(data, cause):
    with pytest.raises(InvalidArguments, match=cause):
        load(data)


def test_other_types_are_refused():
    with pytest.raises(InvalidArguments, match="DeferredToolRecord"):
        load(dump(APPROVAL), DeferredToolRecord)
    with pytest.raises(InvalidArguments, match="int"):
        load({}, int)
    with pytest.raises(InvalidArguments, match="dict"):
        dump({})


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(range(len(SAMPLES))), st.integers(0, 1000), JSON, st.booleans())
def test_damaged_json_is_refused_or_loads_as_something_that_round_trips(sample, place, value, remove):
    cls, document = type(SAMPLES[sample]), copy.deepcopy(dump(SAMPLES[sample]))
    found = list(places(document))
    holder, key = found[place % len(found)]
    if remove:
        del holder[key]
    else:
        holder[key] = value
    try:
        loaded = load(document, cls)
    except InvalidArguments:
        return
    assert load(dump(loaded), cls) == loaded


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(JSON | st.binary())
def test_noise_is_refused(data):
    with pytest.raises(InvalidArguments):
        load(data)


def test_the_three_records_answer_to_the_same_names():
    doubt = attrs.evolve(DEFERRED, metadata={"outcome_unknown": True})
    assert [(r.id, r.kind) for r in (APPROVAL, QUESTION, DEFERRED, doubt)] == [
        ("a1", "approval"),
        ("i1", "input"),
        ("d1", "deferred"),
        ("d1", "in_doubt"),
    ]
    for record in (APPROVAL, QUESTION, DEFERRED):
        assert (record.call_id, record.tool_name, record.expires_at) == ("c1", "pay", None)
        assert attrs.evolve(record, metadata={"expires_at": rfc3339(LATER)}).expires_at == LATER
        for status in type(record.status):
            assert attrs.evolve(record, status=status).is_pending == (status in ("pending", "waiting"))


def test_a_tool_return_that_asks_for_approval_becomes_a_pending_approval():
    source = tool_return(
        control_flow="approval_required", approval="why", **{"starweaver.approval_tool_arguments": {"n": 1}}
    )
    assert ApprovalRecord.from_tool_return(source.with_trace_context(TRACE).with_policy("p"), now=NOW) == (
        attrs.evolve(
            APPROVAL,
            approval_id="approval_r1_c1",
            request="why",
            reviewed_arguments={"n": 1},
            trace_context=TRACE,
            metadata={"policy": "p"},
        )
    )
    bare = ApprovalRecord.from_tool_return(tool_return(control_flow="approval_required"), now=NOW)
    assert bare == attrs.evolve(APPROVAL, approval_id="approval_r1_c1")
    assert bare.trace_context.is_empty and not TRACE.is_empty
    assert DeferredToolRecord.from_tool_return(source) is None


def test_a_deferred_tool_return_becomes_a_waiting_record():
    source = tool_return(control_flow="call_deferred", deferred={"job": 7})
    waiting = attrs.evolve(
        DEFERRED, deferred_id="deferred_r1_c1", request={"job": 7}, status=ExecutionStatus.WAITING
    )
    assert DeferredToolRecord.from_tool_return(source, now=NOW) == waiting
    assert DeferredToolRecord.from_tool_return(source.with_policy(0).with_trace_context(TRACE), now=NOW) == (
        attrs.evolve(waiting, trace_context=TRACE, metadata={"policy": 0})
    )
    assert ApprovalRecord.from_tool_return(source) is ApprovalRecord.from_tool_return(tool_return()) is None


def test_an_edit_is_kept_in_an_approval_and_dropped_from_a_denial():
    assert EDIT.into_approval_decision(now=NOW) == ApprovalDecision(
        status=ApprovalStatus.APPROVED,
        decided_by="me",
        decided_at=NOW,
        reason="less",
        metadata={"override_arguments": {"n": 1}},
    )
    assert ToolApprovalDecision.approved().into_approval_decision().metadata == {}
    assert ToolApprovalDecision.approved().with_override_arguments({}).override_arguments == {}
    denial = ToolApprovalDecision.denied("no").with_override_arguments({"n": 1})
    assert dump(denial) == {"decision": "denied", "reason": "no"}
    assert denial.into_approval_decision(now=NOW) == ApprovalDecision(
        status=ApprovalStatus.DENIED, decided_at=NOW, reason="no"
    )


def test_a_request_turns_back_into_a_new_pending_record():
    request = DeferredToolRequest.from_record(attrs.evolve(FULL_DEFERRED, status=ExecutionStatus.WAITING))
    assert request.arguments == {"n": 2}
    assert request.into_record(now=NOW) == FULL_DEFERRED
    assert DeferredToolRequests.from_records([FULL_DEFERRED]).requests == [request]
    assert DeferredToolRequests().is_empty and not DeferredToolRequests(requests=[request]).is_empty


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_a_result_sets_the_outcome_and_adds_its_metadata(status):
    result = getattr(DeferredToolResult, status)("d1", "out").with_metadata({"b": 2})
    assert result.apply_to_record(FULL_DEFERRED, now=LATER) == attrs.evolve(
        FULL_DEFERRED, status=status, response="out", updated_at=LATER, metadata={"a": 1, "b": 2}
    )
    assert FULL_DEFERRED.metadata == {"a": 1, "b": 1}
    assert DeferredToolResults().is_empty and not DeferredToolResults.new([result]).is_empty
