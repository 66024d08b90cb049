import pytest

from actors import InvalidArguments
from actors.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult, from_openai

USER = {"role": "user", "content": "hi"}


def calling(*ids, arguments="{}"):
    calls = [
        {"id": id, "type": "function", "function": {"name": f"tool{n}", "arguments": arguments}}
        for n, id in enumerate(ids)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def test_roles_text_images_and_refusals_carry_over():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    assert from_openai(
        [
            {"role": "system", "content": "a"},
            {"role": "developer", "content": [{"type": "text", "text": "b"}]},
            {"role": "user", "content": [{"type": "text", "text": "c"}, picture]},
            {"role": "assistant", "content": "", "refusal": "no"},
        ]
    ) == [
        Message("system", "a"),
        Message("system", "b"),
        Message("user", [Text("c"), Image("data:image/png;base64,AA==")]),
        Message("assistant", "no"),
    ]


def test_results_become_one_message_in_the_order_of_the_calls():
    messages = from_openai(
        [calling("a", "b"), result("b", "B"), result("a", [{"type": "text", "text": "A"}])]
    )
    assert messages[1:] == [
        Message("user", [ToolResult("A", id="a", name="tool0"), ToolResult("B", id="b", name="tool1")])
    ]


@pytest.mark.parametrize("id", ["same", ""])
def test_calls_that_share_an_id_get_their_results_in_turn(id):
    results = from_openai([calling(id, id), result(id, "1"), result(id, "2")])[1].tool_results
    assert [(each.name, each.content) for each in results] == [("tool0", "1"), ("tool1", "2")]


@pytest.mark.parametrize("rest", [[USER], [result("b", "B")], [result("b", "B"), USER]])
def test_a_call_with_no_result_gets_an_error_result(rest):
    first, _ = from_openai([calling("a", "b"), *rest])[1].tool_results
    assert first.is_error and first.id == "a" and "no result" in first.content


def test_the_calls_of_the_sdks_last_reply_stay_open():
    chat = pytest.importorskip("openai.types.chat")
    reply = chat.ChatCompletionMessage.model_validate(calling("a", arguments='{"n": 1}'))
    assert from_openai([reply]) == [Message("assistant", [ToolCall("tool0", {"n": 1}, "a")])]


@pytest.mark.parametrize("text", ['{"a": "cut', "[1]", '{"a": NaN}', "[" * 5000], ids=range(4))
def test_arguments_that_are_not_an_object_stay_as_text(text):
    assert from_openai([calling("a", arguments=text)])[0].tool_calls[0].arguments == text


def test_empty_arguments_are_an_empty_object():
    assert from_openai([calling("a", arguments="")])[0].tool_calls[0].arguments == {}


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, "Sun."]},
        {"content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, "Sun."]},
        {
            "content": [
                {"type": "redacted_thinking", "data": "x"},
                {"type": "reasoning", "reasoning": "Hm."},
                "Sun.",
            ]
        },
        {"content": "Sun.", "reasoning_content": "Hm."},
        {"content": "Sun.", "reasoning": "Hm."},
    ],
)
def test_thinking_is_kept_as_text_that_belongs_to_no_provider(fields):
    assert from_openai([{"role": "assistant", **fields}]) == [
        Message("assistant", [Reasoning("Hm."), Text("Sun.")])
    ]


@pytest.mark.parametrize("before", [[], [USER], [calling("a"), result("a", "A")]])
def test_a_result_whose_call_was_trimmed_away_becomes_a_note(before):
    assert from_openai([*before, result("gone", "sun") | {"name": "weather"}]) == [
        *from_openai(before),
        Message("user", "The result of an earlier call to weather: sun"),
    ]


@pytest.mark.parametrize("naming", [{"tool_call_ids": ["b"]}, {"name": "tool1"}])
def test_a_result_may_name_its_call_in_another_way(naming):
    results = from_openai([calling("a", "b"), {"role": "tool", "content": "B", **naming}])[1].tool_results
    assert results[1] == ToolResult("B", id="b", name="tool1")


def test_the_legacy_function_call_is_a_call():
    called = {"role": "assistant", "content": None, "function_call": {"name": "w", "arguments": '{"n": 1}'}}
    assert (
        from_openai([called, {"role": "function", "name": "w", "content": "sun"}] * 2)
        == [
            Message("assistant", [ToolCall("w", {"n": 1})]),
            Message("user", [ToolResult("sun", name="w")]),
        ]
        * 2
    )


def test_the_items_of_responses_become_replies_and_results():
    responses = pytest.importorskip("openai.types.responses")
    picture = {"type": "input_image", "image_url": "https://example.com/a.png", "detail": "auto"}
    said = responses.ResponseOutputMessage(
        id="msg_1",
        type="message",
        role="assistant",
        status="completed",
        content=[responses.ResponseOutputText(type="output_text", text="Looking.", annotations=[])],
    )
    thought = responses.ResponseReasoningItem(
        id="rs_1", type="reasoning", summary=[{"type": "summary_text", "text": "Hm."}], encrypted_content="x"
    )
    a, b = (
        responses.ResponseFunctionToolCall(
            type="function_call", id="fc_1", call_id=id, name="w", arguments="{}"
        )
        for id in "ab"
    )
    reply = [thought, {"type": "web_search_call", "id": "ws_1"}, said, a, b]
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hi"}, picture]},
        *reply,
        {"type": "function_call_output", "call_id": "b", "output": [picture]},
        {"type": "function_call_output", "call_id": "a", "output": "A"},
        {"role": "assistant", "content": "Again."},
        a,
    ]
    image, calls = Image(picture["image_url"]), [ToolCall("w", {}, "a"), ToolCall("w", {}, "b")]
    assert from_openai(items) == [
        Message("user", [Text("hi"), image]),
        Message("assistant", [Reasoning("Hm."), Text("Looking."), *calls]),
        Message(
            "user", [ToolResult("A", id="a", name="w"), ToolResult("", id="b", name="w", images=(image,))]
        ),
        Message("assistant", [Text("Again."), calls[0]]),
    ]
    assert from_openai(reply)[0].tool_calls == calls


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([calling("a"), result("b", "")], r"\[1\].*no open call"),
        ([calling("a", "b"), result(None, "")], r"\[1\].*no open call"),
        ([calling("a"), result("a", ""), result("a", "")], r"\[2\].*no open call"),
        ([calling("a"), USER, result("a", "")], r"\[2\].*no open call"),
        ([USER, {"role": "robot"}], r"\[1\].*robot"),
        (["hi"], r"\[0\].*role"),
        ([{"role": "user", "content": 5}], r"\[0\].*content"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], r"\[0\].*input_audio"),
        ([{"role": "assistant", "tool_calls": [{}]}], r"\[0\].*function"),
        ([USER, {"type": "item_reference", "id": "msg_1"}], r"\[1\].*item_reference"),
        ([{"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}], r"\[0\].*file_id"),
        (USER, "list of messages"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_its_index(messages, cause):
    with pytest.raises(InvalidArguments, match=cause):
        from_openai(messages)
