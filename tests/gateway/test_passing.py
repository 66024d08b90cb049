"""What passes through unchanged, between clients and servers of either protocol."""

import contextlib
import json

import mcp_types as types
import pytest
import trio
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import PromptsListChanged, ResourceUpdated, ToolsListChanged

import actors
from actors.gateway import _exchange, _server, _upstream
from actors.gateway._request import RawRequest, RawResult
from tests.gateway import scenario_server
from tests.gateway.helping import ALLOW, INBOX, MODES, gateway_of, said, serving_sdk
from tests.mcp_servers import sdk_server
from tests.mcp_servers.helping import processes, until

OPEN = {"policies": [ALLOW], "repeat_window": 0}
both_protocols = pytest.mark.parametrize("mode", MODES)


async def raw(client, method, **params):
    result = (await client.session.send_request(RawRequest(method=method, params=params), RawResult)).root
    return {key: value for key, value in result.items() if key != "resultType"}


@contextlib.asynccontextmanager
async def before(build, *others, **options):
    async with (
        serving_sdk(build()) as url,
        gateway_of(actors.mcp.http(url, **options), *others, **OPEN) as site,
    ):
        yield site


def answering(name):
    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"name": f"{name}: {params.message}"})

    return answer


@both_protocols
@pytest.mark.parametrize("is_error", [False, True])
async def test_a_result_arrives_as_it_was_sent(plain, mode, is_error):
    result = {
        "content": [
            {"type": "audio", "data": "AAAA", "mimeType": "audio/wav", "annotations": {"priority": 0.5}}
        ],
        "structuredContent": {"nothing": None, "large": 2**70, "text": "é\u2028\0", "result": 1, "note": 1.0},
        "isError": is_error,
        "vendor": {"result": [], "note": "x"},
        "_meta": {"a.test/trace": "1"},
    }
    async with gateway_of(plain(), **OPEN) as site, site.client(mode=mode) as client:
        given = await raw(client, "tools/call", name="reply", arguments=result)
        given["_meta"].pop(types.SERVER_INFO_META_KEY, None)
        assert json.dumps(given) == json.dumps(result)
        assert [each.is_error for each in await results_in(site.runtime)] == [is_error]


async def results_in(runtime):
    return [(await (await runtime.get(run.run_id)).state()).results[0] for run in await runtime.runs()]


async def test_a_protocol_error_arrives_as_one(plain):
    error = {"code": 17, "message": "no", "data": {"why": ["because"]}}
    async with gateway_of(plain(), **OPEN) as site, site.client() as client:
        with pytest.raises(MCPError) as caught:
            await client.call_tool("raw", {"error": error})
        assert caught.value.error.model_dump() == error


async def test_a_large_result_is_not_cut(tmp_path):
    def build():
        server = sdk_server.build()
        server.add_tool(lambda: "é" * 3_000_000, name="large", structured_output=False)
        return server

    async with before(build) as site, site.client() as client:
        assert said(await client.call_tool("large")) == "é" * 3_000_000


async def test_tools_keep_their_definitions_under_the_files_names(plain):
    servers = (
        plain(include=["read"], prefix="a"),
        plain("odd", name="odd", include=["files.list", "no_schema"]),
    )
    async with gateway_of(*servers, **OPEN) as site, site.client() as client:
        assert (await raw(client, "tools/list"))["tools"] == [
            {"name": "a_read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
            {"name": "files_list", "inputSchema": {"type": "object"}},
            {"name": "no_schema", "inputSchema": {"type": "object"}},
        ]
        assert [said(await client.call_tool(name)) for name in ("a_read", "files_list")] == [
            "read",
            "files.list",
        ]
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("a_write")


async def test_two_tools_of_one_name_stop_the_start_and_later_are_both_withheld(plain):
    with pytest.raises(ValueError, match=r'one and two each have a tool named write: give one a "prefix"'):
        async with gateway_of(plain(name="one"), plain(name="two")):
            pass

    def build():
        server = scenario_server.build()
        server.add_tool(lambda: "theirs", name="grown")
        return server

    async with before(build, plain()) as site, site.client() as client:
        assert said(await client.call_tool("grown")) == "theirs"
        await client.call_tool("grow")
        assert "grown" not in [tool.name for tool in (await client.list_tools()).tools]
        with pytest.raises(MCPError, match="each have a tool named grown"):
            await client.call_tool("grown")


async def test_a_server_that_is_down_leaves_the_others_and_comes_back(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(_upstream, "PAUSE", 0)
    late = plain(name="late", prefix="late", cwd=tmp_path / "soon")
    async with gateway_of(plain(), late, **OPEN) as site, site.client() as client:
        assert said(await client.call_tool("write")) == "write"
        (tmp_path / "soon").mkdir()
        assert said(await client.call_tool("late_write")) == "write"


async def test_an_approval_is_kept_while_its_server_cannot_be_reached(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(_upstream, "PAUSE", 0)
    (folder := tmp_path / "folder").mkdir()
    async with gateway_of(plain(cwd=folder, approval={"die": False})) as site, site.client() as client:
        await client.call_tool("write")
        await site.runtime.approve(await site.waiting())
        folder.rmdir()
        await client.call_tool("die")
        for _ in range(8):
            assert "is not available, so nothing was sent" in said(await client.call_tool("write"))
        folder.mkdir()
        assert said(await client.call_tool("write")) == "write"


async def test_clients_of_both_protocols_share_one_process_of_an_older_server(plain):
    async with gateway_of(plain(), **OPEN) as site:
        for mode in (*MODES, *MODES):
            async with site.client(mode=mode) as client:
                await client.call_tool("read")
    [pid] = plain.heard("pid")
    assert pid not in processes()


@both_protocols
async def test_a_server_with_both_protocols_is_spoken_to_on_the_clients(mode):
    async with before(sdk_server.build) as site, site.client(mode=mode) as client:
        assert said(await client.call_tool("version")) == client.protocol_version


@both_protocols
async def test_a_question_goes_to_the_client_whose_call_it_is(plain, mode):
    answers = {}

    async def call(name, tool):
        async with site.client(name, mode, elicitation_callback=answering(name)) as client:
            answers[name, tool] = said(await client.call_tool(tool, {"question": f"for {name}"}))

    async with before(sdk_server.build, plain(prefix="old")) as site, trio.open_nursery() as nursery:
        for name in ("ann", "bob"):
            nursery.start_soon(call, name, "ask")
            nursery.start_soon(call, name, "old_ask")
    assert len(answers) == 4
    assert all(f"{name}: for {name}" in answer for (name, _), answer in answers.items())


@both_protocols
async def test_a_client_that_takes_no_questions_is_not_asked(plain, mode):
    async with gateway_of(plain(), **OPEN) as site, site.client(mode=mode) as client:
        assert "cannot be put to this client" in said(await client.call_tool("ask", {"question": "Who?"}))


async def test_a_question_waits_for_its_own_caller_and_then_is_given_up(plain, monkeypatch):
    call = {"name": "ask", "arguments": {"question": "Who?"}}
    options = {"mode": "auto", "elicitation_callback": answering("nobody")}
    async with gateway_of(plain(), **OPEN) as site:
        async with site.client("ann", **options) as ann, site.client("bob", **options) as bob:
            asked = await raw(ann, "tools/call", **call)
            answer = {key: {"action": "accept", "content": {"name": "Bob"}} for key in asked["inputRequests"]}
            with pytest.raises(MCPError, match="requestState"):
                await raw(
                    bob, "tools/call", **call, requestState=asked["requestState"], inputResponses=answer
                )
            assert (await raw(ann, "tools/call", **call))["inputRequests"] == asked["inputRequests"]
        [run] = await site.runtime.runs()
    assert plain.heard("result") == [{"action": "cancel"}] and run.owner == "ann"

    monkeypatch.setattr(_exchange, "ANSWER_WITHIN", 0)
    async with gateway_of(plain(), **OPEN) as site, site.client(elicitation_callback=never) as client:
        assert said(await client.call_tool(**call)) == '{"action": "cancel"}'


async def test_answers_count_only_for_the_round_that_asked():
    call = {"name": "test_input_required_result_multi_round"}
    answer = {"action": "accept", "content": {"name": "Ann", "color": "red"}}
    async with (
        before(scenario_server.build) as site,
        site.client(mode="auto", elicitation_callback=never) as client,
    ):

        async def reply(asked, key):
            return await raw(
                client, "tools/call", **call, requestState=asked["requestState"], inputResponses={key: answer}
            )

        first = await raw(client, "tools/call", **call)
        second = await reply(first, "step1")
        assert (await reply(first, "step2"))["inputRequests"].keys() == {"step2"}
        assert "red" in (await reply(second, "step2"))["content"][0]["text"]


@pytest.mark.parametrize("value", [{"sum": 3}, "it was added"])
async def test_a_persons_word_on_a_call_in_doubt_suits_a_client_that_checks_results(value):
    def build():
        async def add() -> dict[str, int]:
            await trio.sleep_forever()

        server = scenario_server.build()
        server.add_tool(add)
        return server

    async with before(build, timeout=0.05) as site, site.client() as client:
        await client.call_tool("add")
        await site.runtime.resolve(await site.waiting(), value)
        result = await client.call_tool("add")
    assert result.structured_content == value or (result.is_error and "do not send it again" in said(result))
    assert result.is_error == isinstance(value, str)


async def never(context, params):
    await trio.sleep_forever()


async def test_a_client_cannot_give_a_server_roots():
    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///")])

    async with (
        before(scenario_server.build) as site,
        site.client(mode="auto", list_roots_callback=roots) as client,
    ):
        result = await client.call_tool("test_input_required_result_list_roots")
        assert result.is_error and "roots/list cannot be put" in said(result)


@both_protocols
async def test_progress_and_the_log_reach_the_caller(mode):
    heard = []

    async def hear(*news):
        heard.append(news[0].data if len(news) == 1 else news)

    options = {"mode": mode, "logging_callback": hear, "log_level": "info"}
    async with before(scenario_server.build) as site, site.client(**options) as client:
        await client.call_tool("test_tool_with_progress", progress_callback=hear)
        await client.call_tool("test_tool_with_logging")
    assert heard == [(0, 100, None), (50, 100, None), (100, 100, None), "step 0", "step 1", "step 2"]


async def test_a_session_hears_of_new_tools_and_of_the_resources_that_it_follows(plain):
    heard = {"ann": [], "bob": []}

    def client_of(name):
        async def hear(message):
            heard[name].append(message.method.removeprefix("notifications/"))

        return site.client(name, message_handler=hear)

    uri = "test://watched-resource"
    async with (
        before(scenario_server.build, plain()) as site,
        client_of("ann") as ann,
        client_of("bob") as bob,
    ):
        await raw(ann, "resources/subscribe", uri=uri)
        await bob.call_tool("touch", {"uri": uri})
        await until(lambda: heard["ann"])
        await raw(ann, "resources/unsubscribe", uri=uri)
        await bob.call_tool("touch", {"uri": uri})
        await bob.call_tool("grow")
        await until(lambda: all("tools/list_changed" in each for each in heard.values()))
        assert said(await ann.call_tool("grown")) == "grown"
    assert heard == {"ann": ["resources/updated", "tools/list_changed"], "bob": ["tools/list_changed"]}


async def test_a_client_that_listens_hears_of_changes():
    uri = "test://watched-resource"
    wanted = {"tools_list_changed": True, "prompts_list_changed": True, "resource_subscriptions": [uri]}
    async with (
        before(scenario_server.build) as site,
        site.client(mode="auto") as client,
        client.listen(**wanted) as changes,
    ):
        for tool, arguments, event in (
            ("touch", {"uri": uri}, ResourceUpdated(uri)),
            ("test_trigger_tool_change", {}, ToolsListChanged()),
            ("test_trigger_prompt_change", {}, PromptsListChanged()),
        ):
            await client.call_tool(tool, arguments)
            assert await anext(changes) == event


@both_protocols
async def test_prompts_and_resources_find_their_server_among_several(mode):
    other = sdk_server.build()
    other.prompt(name="test_simple_prompt")(lambda: "The other.")
    other.resource("other://{name}", name="named")(lambda name: f"Of {name}.")
    async with (
        serving_sdk(other) as url,
        before(scenario_server.build, actors.mcp.http(url, prefix="b")) as site,
    ):
        async with site.client(mode=mode) as client:
            assert client.instructions == "For the suite."
            for name, text in (
                ("test_simple_prompt", "Say something."),
                ("b_test_simple_prompt", "The other."),
            ):
                assert (await client.get_prompt(name)).messages[0].content.text == text
            for uri, text in (("test://static-text", "Some text."), ("other://x", "Of x.")):
                assert (await client.read_resource(uri)).contents[0].text == text
            assert len((await client.list_resource_templates()).resource_templates) == 2
            reference = types.PromptReference(name="test_prompt_with_arguments")
            assert (await client.complete(reference, {"name": "arg1", "value": "par"})).completion.values == [
                "paris"
            ]
            with pytest.raises(MCPError, match="Unknown prompt"):
                await client.get_prompt("b_nothing")
            with pytest.raises(MCPError, match="nowhere://x"):
                await client.read_resource("nowhere://x")
        assert await site.runtime.runs() == []


async def test_no_secret_of_a_server_or_the_inbox_reaches_a_client(plain):
    server = plain(env={"API_KEY": "Secret-of-the-server", "LEAK": INBOX.secret})
    async with gateway_of(server, **OPEN) as site, site.client() as client:
        environment = json.loads(said(await client.call_tool("environment")))
    assert environment["API_KEY"] == environment["LEAK"] == "[redacted]"


async def test_a_caller_has_only_so_many_requests_open(plain, monkeypatch):
    monkeypatch.setattr(_server, "MOST_REQUESTS", 1)
    async with (
        gateway_of(plain(approval=True), hold=100) as site,
        site.client() as ann,
        site.client("bob") as bob,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(ann.call_tool, "write")
        await site.waiting()
        with pytest.raises(MCPError, match="requests open at once"):
            await ann.list_tools()
        await bob.list_tools()
        nursery.cancel_scope.cancel()
