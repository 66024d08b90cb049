"""Which record a call joins, when it runs, and when the same call is a new one."""

import datetime

import pytest
import trio
from mcp.shared.exceptions import MCPError

import actors
from actors.gateway import _call_runs
from tests.gateway.helping import ALLOW, MODES, gateway_of, said
from tests.mcp_servers.helping import until
from tests.postgres import unmade_url

WAITS = "awaits approval by a person, and has not run"
ASK = actors.Policy(default="ask")


@pytest.fixture
def later(monkeypatch):
    """Makes everything in the journal that many seconds older."""

    def age_by(seconds):
        now = datetime.datetime.now
        monkeypatch.setattr(_call_runs, "_age", lambda at: (now(datetime.UTC) - at).total_seconds() + seconds)

    return age_by


@pytest.fixture
def joined(monkeypatch):
    """The runs that the calls so far have been given, one for each call."""
    found, entry = [], _call_runs.CallRuns.find

    async def watched(*arguments):
        found.append(await entry(*arguments))
        return found[-1]

    monkeypatch.setattr(_call_runs.CallRuns, "find", watched)
    return found


async def give_up_on(client, plain, name, arguments):
    """Cancel a call once the server has it, as a client's timeout does."""
    count = len(plain.calls())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client.call_tool, name, arguments)
        await until(lambda: len(plain.calls()) > count)
        nursery.cancel_scope.cancel()
    await client.list_tools()  # The gateway has the cancel by the time that it answers this.


async def ended(runtime):
    [last] = await runtime.runs(agent="mcp-gateway", newest_first=True, limit=1)
    return await (await runtime.get(last.run_id)).wait()


@pytest.mark.parametrize("mode", MODES)
async def test_with_no_policy_a_call_asks_joins_its_record_and_runs_once(plain, mode):
    async with gateway_of(plain(approval=None)) as site, site.client(mode=mode) as client:
        for arguments in ({"a": 1, "b": None}, {"b": None, "a": 1}):
            result = await client.call_tool("read", arguments)
            assert result.is_error and WAITS in said(result) and "again, unchanged" in said(result)
        record = await site.waiting()
        assert record.id in said(result) and record.reviewed_arguments == {"a": 1, "b": None}
        await site.runtime.approve(record)
        assert (await (await site.runtime.get(record.run_id)).settle()).status == "awaiting_caller"
        assert plain.calls() == []
        assert said(await client.call_tool("read", {"a": 1, "b": None})) == "read"
        assert WAITS in said(await client.call_tool("read", {"a": 1, "b": None}))
    assert plain.heard("params")[-1]["arguments"] == {"a": 1, "b": None}
    assert plain.calls() == ["read"]


@pytest.mark.parametrize(
    ("options", "policies", "asking"),
    [
        ({"approval": None}, [], {"read", "write"}),
        ({"approval": None, "trust_hints": True}, [], {"write"}),
        ({"approval": {"write": False}}, [], {"read"}),
        ({"approval": None}, [ALLOW], set()),
        ({"approval": {"write": True}}, [ALLOW], {"write"}),
        ({"approval": False, "trust_hints": True}, [ASK], {"read", "write"}),
    ],
)
async def test_a_policy_decides_and_without_one_the_file_does(plain, options, policies, asking):
    async with gateway_of(plain(**options), policies=policies) as site, site.client() as client:
        assert {name for name in ("read", "write") if WAITS in said(await client.call_tool(name))} == asking
    assert set(plain.calls()) == {"read", "write"} - asking


async def test_held_calls_all_get_the_one_result_when_it_is_approved(plain, joined):
    results = []

    async def call():
        results.append(said(await client.call_tool("write")))

    async with gateway_of(plain(), policies=[ASK], hold=100) as site, site.client() as client:
        async with trio.open_nursery() as nursery:
            for _ in range(20):
                nursery.start_soon(call)
            await until(lambda: len(joined) == 20)
            await site.runtime.approve(await site.waiting())
        assert await site.runtime.pending() == []
    assert results == ["write"] * 20 and plain.calls() == ["write"]


@pytest.mark.parametrize("mode", MODES)
async def test_a_cancel_leaves_the_record_and_an_approval_alone_runs_nothing(plain, mode):
    async with gateway_of(plain(), policies=[ASK], hold=100) as site, site.client(mode=mode) as client:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call_tool, "write")
            record = await site.waiting()
            nursery.cancel_scope.cancel()
        await client.list_tools()
        await site.runtime.approve(record)
        await trio.testing.wait_all_tasks_blocked(0.05)
        assert plain.calls() == []
        assert said(await client.call_tool("write")) == "write"


@pytest.mark.parametrize("restart", [False, True])
async def test_a_write_outlasts_a_timeout_and_its_result_is_sent_once(plain, tmp_path, restart):
    options = {"journal": tmp_path / "journal.db", "policies": [ALLOW]}
    arguments = {"after": str(tmp_path / "go")}
    async with gateway_of(plain(), **options) as site, site.client() as client:
        await give_up_on(client, plain, "write", arguments)
        (tmp_path / "go").touch()
        if not restart:
            await ended(site.runtime)
            assert said(await client.call_tool("write", arguments)) == "write"
    async with gateway_of(plain(), **options) as site, site.client() as client:
        if restart:
            assert said(await client.call_tool("write", arguments)) == "write"
        assert "is a repeat" in said(await client.call_tool("write", arguments))
    assert plain.calls() == ["write"]
    assert "notifications/cancelled" not in plain.heard("method")


async def test_a_repeat_asks_whatever_the_policy_allows_until_the_window_has_passed(plain, later):
    async with gateway_of(plain(), policies=[ALLOW]) as site, site.client() as client:
        assert said(await client.call_tool("write", {"n": 1})) == "write"
        assert said(await client.call_tool("write", {"n": 2})) == "write"
        for decide, outcome in ((site.runtime.deny, "denied"), (site.runtime.approve, "write")):
            assert "is a repeat" in said(await client.call_tool("write", {"n": 1}))
            record = await site.waiting()
            assert "is a repeat" in record.request["reason"]
            await decide(record)
            assert outcome in said(await client.call_tool("write", {"n": 1}))
        later(601)
        assert said(await client.call_tool("write", {"n": 1})) == "write"
    assert len(plain.calls()) == 4


@pytest.mark.parametrize(
    ("options", "is_asked"),
    [({}, True), ({"trust_hints": True}, False), ({"effects": {"read": "read"}}, False)],
)
async def test_a_servers_word_that_it_only_reads_counts_only_if_it_is_trusted(plain, options, is_asked):
    async with gateway_of(plain(**options), policies=[ALLOW]) as site, site.client() as client:
        await client.call_tool("read")
        assert ("is a repeat" in said(await client.call_tool("read"))) == is_asked
    assert len(plain.calls()) == (1 if is_asked else 2)


@pytest.mark.parametrize(
    ("name", "seconds", "calls"), [("read", 30, 1), ("read", 61, 2), ("write", 86_401, 1)]
)
async def test_a_result_that_nobody_came_for_goes_out_of_date(plain, tmp_path, later, name, seconds, calls):
    arguments = {"after": str(tmp_path / "go")}
    async with gateway_of(plain(trust_hints=True), policies=[ALLOW]) as site, site.client() as client:
        await give_up_on(client, plain, name, arguments)
        (tmp_path / "go").touch()
        await ended(site.runtime)
        later(seconds)
        assert ("is a repeat" if name == "write" else "read") in said(await client.call_tool(name, arguments))
    assert len(plain.calls()) == calls


async def test_a_denial_is_told_once_and_then_the_call_asks_anew(plain):
    async with gateway_of(plain(), policies=[ASK]) as site, site.client() as client:
        await client.call_tool("write")
        await site.runtime.deny(first := await site.waiting(), reason="not today")
        result = await client.call_tool("write")
        assert result.is_error and said(result) == "tool call denied: not today"
        assert WAITS in (again := said(await client.call_tool("write"))) and "repeat" not in again
        assert (await site.waiting()).id != first.id
    assert plain.calls() == []


async def test_a_policys_denial_beats_a_repeat_and_reaches_no_server(plain):
    async with gateway_of(plain(), policies=[actors.Policy(deny=["write"])]) as site, site.client() as client:
        for _ in range(2):
            assert "does not allow write" in said(await client.call_tool("write"))
    assert plain.calls() == []


@pytest.mark.parametrize("is_approved", [False, True])
async def test_a_request_and_an_approval_each_expire(plain, is_approved):
    options = {"use_within": 0.05} if is_approved else {"ask_for": 0.05}
    async with gateway_of(plain(), policies=[ASK], **options) as site, site.client() as client:
        await client.call_tool("write")
        if is_approved:
            await site.runtime.approve(await site.waiting())
        await ended(site.runtime)
        result = await client.call_tool("write")
        assert result.is_error and "did not run" in said(result)
        assert WAITS in said(await client.call_tool("write"))
    assert plain.calls() == []


async def test_a_cancelled_run_never_runs(plain):
    async with gateway_of(plain(), policies=[ASK]) as site, site.client() as client:
        await client.call_tool("write")
        await site.runtime.approve(record := await site.waiting())
        await (await site.runtime.get(record.run_id)).cancel()
        assert (await client.call_tool("write")).is_error
        assert WAITS in said(await client.call_tool("write"))
    assert plain.calls() == []


@pytest.mark.parametrize("fails", [False, True])
async def test_an_edit_is_what_runs_and_the_client_is_told(plain, fails):
    edit = {"content": [{"type": "text", "text": "edited"}], "isError": fails}
    async with gateway_of(plain(), policies=[ASK]) as site, site.client() as client:
        await client.call_tool("reply", {"content": []})
        await site.runtime.approve(await site.waiting(), arguments=edit)
        result = await client.call_tool("reply", {"content": []})
        assert result.is_error == fails and said(result).startswith("edited\nA reviewer edited this call")


async def test_an_approval_is_for_one_caller_one_server_and_those_arguments(plain, tmp_path):
    options = {"journal": tmp_path / "journal.db", "policies": [ASK]}
    async with gateway_of(plain(), **options) as site, site.client("ann") as ann, site.client("bob") as bob:
        await ann.call_tool("write", {"n": 1})
        await site.runtime.approve(record := await site.waiting())
        assert (await (await site.runtime.get(record.run_id)).summary()).owner == "ann"
        assert WAITS in said(await bob.call_tool("write", {"n": 1}))
        assert WAITS in said(await ann.call_tool("write", {"n": True}))
        assert WAITS in said(await ann.call_tool("reply", {"n": 1}))
    for other in (plain(cwd=tmp_path), plain(env={"DATABASE": "live"})):
        async with gateway_of(other, **options) as site, site.client("ann") as ann:
            assert WAITS in said(await ann.call_tool("write", {"n": 1}))
    assert plain.calls() == []
    async with gateway_of(plain(env={"API_KEY": "Renewed-1"}), **options) as site, site.client("ann") as ann:
        assert said(await ann.call_tool("write", {"n": 1})) == "write"


async def test_nothing_that_a_client_sends_is_an_approval_or_reaches_the_server_unreviewed(plain):
    yes = {"action": "accept", "content": {"approved": True}}
    async with gateway_of(plain(approval=None)) as site, site.client(mode="auto") as client:
        await client.call_tool("write")
        record = await site.waiting()
        extras = {
            "meta": {"approved": True, "asks": False, "caller": "bob"},
            "input_responses": {record.id: yes},
        }
        assert WAITS in said(await client.call_tool("write", **extras))
        with pytest.raises(MCPError, match="requestState"):
            await client.call_tool("write", request_state=record.id)
        assert (await site.waiting()).id == record.id and plain.calls() == []
        await site.runtime.approve(record)
        await client.call_tool("write", **extras)
    params = plain.heard("params")[-1]
    assert params.keys() == {"name", "arguments", "_meta"} and params["_meta"].keys() == {"progressToken"}


@pytest.mark.parametrize(("name", "options"), [("die", {}), ("hang", {"timeout": 0.05})])
async def test_a_write_whose_server_dies_or_hangs_is_in_doubt_and_joins_that_record(plain, name, options):
    async with gateway_of(plain(**options), policies=[ALLOW]) as site, site.client() as client:
        for _ in range(2):
            assert "may have taken effect" in said(await client.call_tool(name))
        await site.runtime.resolve(await site.waiting(), "it was written")
        result = await client.call_tool(name)
        assert (said(result), result.is_error) == ("it was written", False)
        assert "is a repeat" in said(await client.call_tool(name))
        assert said(await client.call_tool("write")) == "write"
    assert plain.calls() == [name, "write"]


async def test_what_is_safe_to_repeat_runs_again_when_its_server_dies(plain):
    async with gateway_of(plain(trust_hints=True), policies=[ALLOW]) as site, site.client() as client:
        assert said(await client.call_tool("die_once")) == "die_once"
    assert plain.calls() == ["die_once"] * 2


async def test_a_call_that_the_server_puts_off_for_a_visit_keeps_its_approval(plain):
    visit = {
        "elicitations": [{"mode": "url", "url": "https://a.test", "message": "Log in", "elicitationId": "1"}]
    }
    arguments = {"error": {"code": -32042, "message": "Visit first", "data": visit}}
    async with gateway_of(plain(), policies=[ASK]) as site, site.client() as client:
        await client.call_tool("raw", arguments)
        await site.runtime.approve(await site.waiting())
        for _ in range(2):
            with pytest.raises(MCPError) as caught:
                await client.call_tool("raw", arguments)
            assert (caught.value.code, caught.value.data) == (-32042, visit)
    assert plain.calls() == ["raw"] * 2


async def test_a_write_that_never_reached_its_server_is_not_repeated_by_the_next(plain):
    arguments = {"error": {"code": -32042, "message": "Visit first"}}
    async with gateway_of(plain(), policies=[ALLOW], use_within=0.05) as site, site.client() as client:
        for _ in range(2):
            with pytest.raises(MCPError, match="Visit first"):
                await client.call_tool("raw", arguments)
            await ended(site.runtime)
            assert "did not come back for it in time" in said(await client.call_tool("raw", arguments))


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_two_gateways_on_one_journal_run_an_approved_call_once(plain, tmp_path, store, joined):
    journal = unmade_url() if store == "postgres" else tmp_path / "journal.db"
    options = {"journal": journal, "policies": [ASK], "hold": 100}
    arguments, results = {"after": str(tmp_path / "go")}, []

    async def call(site):
        async with site.client() as client:
            results.append(said(await client.call_tool("write", arguments)))

    async with gateway_of(plain(), **options) as one, gateway_of(plain(), **options) as two:
        async with trio.open_nursery() as nursery:
            for site in (one, two, one, two):
                nursery.start_soon(call, site)
            await two.runtime.approve(await one.waiting())
            await until(lambda: plain.calls() and len(joined) == 4)
            (tmp_path / "go").touch()
        assert len(await one.runtime.runs(agent="mcp-gateway")) == 1
    assert results == ["write"] * 4 and plain.calls() == ["write"]


async def test_bad_calls_ask_nobody(plain):
    async with gateway_of(plain("typed"), policies=[ASK]) as site, site.client() as client:
        with pytest.raises(MCPError, match="Unknown tool: nothing"):
            await client.call_tool("nothing")
        for arguments in ({"limit": "many"}, {"name": "x" * 5_000_000}):
            result = await client.call_tool("typed", arguments)
            assert result.is_error and WAITS not in said(result)
        assert await site.runtime.pending() == []


async def test_a_policy_with_a_misspelt_name_is_refused(plain):
    with pytest.raises(ValueError, match="'wirte', which is not one of its tools"):
        async with gateway_of(plain(), policies=[actors.Policy(deny=["wirte"])]):
            pass


async def test_a_write_that_is_spelt_otherwise_is_still_a_repeat(plain):
    async with gateway_of(plain("typed"), policies=[ALLOW]) as site, site.client() as client:
        assert said(await client.call_tool("typed", {"limit": 5})) == "typed"
        for arguments in ({"limit": "5"}, {"limit": 5.0}, {"limit": 5, "name": None}):
            assert "This is a repeat" in said(await client.call_tool("typed", arguments))
        await site.runtime.approve(await site.waiting())
        assert said(await client.call_tool("typed", {"limit": 5})) == "typed"
        assert plain.calls() == ["typed", "typed"]
