"""Lists of tools as servers send them, in forms that the official SDK's server cannot be made to write."""

import contextlib

import jsonschema
import pytest
import trio
import trio.testing
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from actors.testing import call
from tests.mcp_servers.helping import offered
from tests.mcp_servers.sites import serving

MISSING = {"code": -32601, "message": "Method not found"}


def page(*names, **more):
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names], **more}


@contextlib.asynccontextmanager
async def listing(pages, kind="old", capabilities=None):
    """A server that answers each cursor from `pages`, with an error, or never. `site.asked` has the cursors."""
    about = {"capabilities": {"tools": {}} if capabilities is None else capabilities}
    hints = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    results = {
        "initialize": about | {"protocolVersion": "2025-11-25", "serverInfo": {"name": "s", "version": "1"}},
        "server/discover": about | hints | {"supportedVersions": ["2026-07-28"]},
        "tools/call": {"content": []},
    }

    async def app(scope, receive, send):
        body = await Request(scope, receive).json() if scope["method"] == "POST" else {}
        if "id" not in body:
            return await Response(status_code=202 if body else 405)(scope, receive, send)
        if (said := results.get(body["method"])) is None:
            site.asked.append(cursor := body.get("params", {}).get("cursor"))
            said = pages.get(cursor, MISSING) or await trio.sleep_forever()
        answer = {"error": said} if "code" in said else {"result": said}
        return await JSONResponse({"jsonrpc": "2.0", "id": body["id"]} | answer)(scope, receive, send)

    async def names():
        return list(await offered(runtime, site.toolset()))

    async with serving(kind) as (site, runtime):
        site.app, site.asked, site.names, site.runtime = app, [], names, runtime
        yield site


@pytest.mark.parametrize(
    ("capabilities", "pages", "names", "asked"),
    [
        ({"resources": {}}, {}, [], []),
        ({}, {}, [], [None]),
        ({"tools": {}}, {}, [], [None]),
        ({}, {None: page("a")}, ["a"], [None]),
    ],
)
async def test_a_server_need_not_have_tools_or_declare_them(capabilities, pages, names, asked, caplog):
    async with listing(pages, capabilities=capabilities) as site:
        assert (await site.names(), site.asked) == (names, asked)
    assert ("has no tools" in caplog.text) == (not names)


@pytest.mark.parametrize(
    "pages",
    [
        {None: page("a", nextCursor=""), "": page("b")},
        {None: page("a", nextCursor="1"), "1": page(nextCursor="2"), "2": page("b", nextCursor=None)},
        {None: page("a", "b", nextCursor=""), "": page("b", "a", nextCursor="")},
        {None: page("a", nextCursor="1"), "1": page("b", nextCursor=""), "": page("a", nextCursor="1")},
        {None: page("a", "b", nextCursor=""), "": {"code": -32602, "message": "Invalid cursor"}},
    ],
    ids=["an empty cursor", "an empty page", "starts over", "starts over later", "refuses its own cursor"],
)
async def test_pages_are_followed_to_their_end(pages):
    async with listing(pages) as site:
        assert await site.names() == ["a", "b"]


async def test_a_malformed_page_fails_the_run_and_names_its_field():
    async with listing({None: page("a", nextCursor=[2])}) as site:
        assert "its answer is malformed at nextCursor" in (await site.runtime.run(site.agent, "go")).error


async def test_a_tool_that_runs_only_as_a_task_is_left_out(caplog):
    tools = [{"name": name, "execution": {"taskSupport": name}} for name in ("required", "optional")]
    async with listing({None: {"tools": tools}}) as site:
        assert await site.names() == ["optional"]
    assert "only as an MCP task" in caplog.text


async def test_a_list_is_fetched_again_once_a_page_has_expired_and_a_step_needs_it(mock_clock):
    pages = {None: page("a", nextCursor="1", ttlMs=10**400), "1": page("b", ttlMs=3000.5)}
    async with listing(pages, "new") as site:
        assert await site.names() == ["a", "b"]
        pages["1"] = page("c", ttlMs=3000)
        mock_clock.jump(2)
        assert await site.names() == ["a", "b"]
        mock_clock.jump(2)
        await trio.testing.wait_all_tasks_blocked()
        assert site.asked == [None, "1"]
        async with trio.open_nursery() as nursery:
            for _ in range(10):
                nursery.start_soon(site.names)
        assert (await site.names(), site.asked) == (["a", "c"], [None, "1"] * 2)


@pytest.mark.parametrize("hint", [{}, {"ttlMs": 0}, {"ttlMs": -1}, {"ttlMs": None, "cacheScope": None}])
async def test_a_list_with_no_lifetime_is_out_of_date_at_once(hint):
    pages = {None: page("a", **hint)}
    async with listing(pages, "new") as site:
        assert await site.names() == ["a"]
        pages[None] = page("b", **hint)
        assert await site.names() == ["b"]


async def test_an_expired_list_is_used_while_the_server_gives_no_other(mock_clock, caplog):
    pages = {None: page("a")}
    async with listing(pages, "new") as site, trio.open_nursery() as nursery:
        await site.names()
        pages[None] = {"code": -32603, "message": "Not now"}
        site.asked.clear()
        assert await site.names() == await site.names() == ["a"] and site.asked == [None]
        assert "did not list its tools again: Not now" in caplog.text

        async def outwait():
            while len(site.asked) < 2:
                await trio.lowlevel.checkpoint()
            mock_clock.jump(6)

        pages[None] = None
        mock_clock.jump(6)
        nursery.start_soon(outwait)
        assert await site.names() == ["a"]


async def test_a_server_that_reports_its_changes_is_not_asked_before_every_step():
    async with serving("new") as (site, runtime):
        await runtime.call_tools(site.agent, [call("grow")])
        with trio.fail_after(30):  # The report comes on a stream of its own.
            while "grown" not in await offered(runtime, site.toolset()):
                await trio.sleep(0.01)
        site.server.add_tool(lambda: "", name="unannounced")
        assert "unannounced" not in await offered(runtime, site.toolset())


PAIR = [{"type": "string"}, {"type": "integer"}]
#: A property's schema as a server sends it, a value that fits it, and one that does not.
OLD_FORMS = [
    ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
    ({"maximum": 5, "exclusiveMaximum": False, "exclusiveMinimum": True}, 5, 6),
    ({"items": PAIR}, ["x", 1, None], ["x", "y"]),
    ({"items": PAIR, "additionalItems": False}, ["x", 1], ["x", 1, 2]),
    ({"items": [{"enum": ["x"]}, {"$ref": "#/properties/a/items/0"}]}, ["x", "x"], ["x", "y"]),
    ({"properties": {"b": {"required": True}, "c": {"required": False}}}, {"b": 1}, {"c": 1}),
    ({"type": "object", "required": None, "description": None, "properties": []}, {}, 1),
    ({"required": ["b", "b"], "examples": "one"}, {"b": 1}, {}),
    ({"type": "any", "divisibleBy": 2}, 4, 3),
    ({"items": {"type": "boolean", "nullable": True}}, [None], [{}]),
    ({"dependencies": {"b": ["c"]}}, {"b": 1, "c": 1}, {"b": 1}),
    ({"dependencies": {"b": "c", "c": {"required": ["d"]}}}, {"b": 1, "c": 1, "d": 1}, {"b": 1, "c": 1}),
    ({"items": [{"$ref": "#/properties/a/additionalItems"}], "additionalItems": {"minimum": 1}}, [1], [0]),
    ({"$id": "https://a.test/tool.json#/properties/a", "minimum": 1}, 1, 0),
    ({"type": "string", "pattern": r"^[\w-.]+\_$"}, "a-b_", {}),
    ({"pattern": "^a"}, "ab", "ba"),
    ({"$id": "#/properties/a", "anyOf": [{"minimum": 0, "exclusiveMinimum": True}]}, 1, 0),
    ({"definitions": {"n": {"id": "#n", "minimum": 1}}, "items": {"$ref": "#n"}}, [1], [0]),
    ({"type": "string", "format": "date-time"}, "2026-01-01 10:00", {}),
]


@pytest.mark.parametrize(
    "draft", [None, "http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft-07/schema"]
)
async def test_a_schema_in_an_older_drafts_form_keeps_its_meaning(draft):
    tools = [
        {"name": f"t{n}", "inputSchema": {"$schema": draft, "properties": {"a": field}}}
        for n, (field, _, _) in enumerate(OLD_FORMS)
    ]
    async with listing({None: {"tools": tools}}) as site:
        calls = [call(f"t{n}", a=value) for n, (_, *values) in enumerate(OLD_FORMS) for value in values]
        said = await site.runtime.call_tools(site.agent, calls)
        for spec in (await offered(site.runtime, site.toolset())).values():
            jsonschema.Draft202012Validator.check_schema(spec.parameters)
    assert [each.text for each in said[::2]] == [""] * len(OLD_FORMS)
    assert all("do not fit" in each.text for each in said[1::2])


async def test_names_and_values_that_look_like_old_keywords_are_left_alone():
    data = {"items": [1], "required": True, "id": "#a", "title": None}
    fields = {name: {"default": data, "enum": [data]} for name in ("items", "required", "id", "$schema")}
    schema = {"type": "object", "properties": fields | {"none": {"const": None}}}
    async with listing({None: {"tools": [{"name": "t", "inputSchema": schema}]}}) as site:
        assert (await offered(site.runtime, site.toolset()))["t"].parameters == schema
