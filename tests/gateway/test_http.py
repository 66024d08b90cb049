"""Callers on streamable HTTP, beside the inbox."""

import httpx2
import pytest
import trio

import actors
from tests.gateway.helping import ALLOW, INBOX, MODES, gateway_site, http_client, said
from tests.mcp_servers.helping import until

ACCEPT = {"Accept": "application/json, text/event-stream"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


async def open_session(http, url, token):
    reply = await http.post(url, json=message("initialize", **HELLO), headers=bearing(token))
    return bearing(token) | {"Mcp-Session-Id": reply.headers["mcp-session-id"]}


async def test_each_token_opens_only_its_own_door(plain):
    async with gateway_site(plain(approval=True)) as site, httpx2.AsyncClient(headers=ACCEPT) as http:
        base, ping = site.url.removesuffix("mcp"), message("ping")
        ann = await open_session(http, site.url, "token-of-ann")
        for headers, status in (
            (ann, 200),
            (ann | bearing("token-of-bob"), 404),
            (ann | bearing(INBOX.secret), 401),
            (ann | bearing(""), 401),
            (ann | {"Origin": "https://elsewhere.test"}, 403),
            (ann | {"Host": "elsewhere.test"}, 421),
        ):
            headers = {name: value.strip() for name, value in headers.items()}
            assert (await http.post(site.url, json=ping, headers=headers)).status_code == status
        await http.post(site.url, json=message("tools/call", name="write"), headers=ann)
        approve = f"{base}records/{(await site.waiting()).id}/approve"
        assert (await http.get(f"{base}pending", headers=ann)).status_code == 401
        assert (await http.post(approve, json={}, headers=ann)).status_code == 401
        assert (await http.post(approve, json={}, headers=bearing(INBOX.secret))).status_code == 200


@pytest.mark.parametrize("mode", MODES)
async def test_the_token_is_the_caller(plain, mode):
    async with gateway_site(plain(), policies=[actors.Policy(default="ask")]) as site:
        async with http_client(site.url, "token-of-ann", mode) as ann:
            await ann.call_tool("write")
        await site.runtime.approve(await site.waiting())
        async with http_client(site.url, "token-of-bob", mode) as bob:
            assert "awaits approval" in said(await bob.call_tool("write"))
        async with http_client(site.url, "token-of-ann", mode) as ann:
            assert said(await ann.call_tool("write")) == "write"


async def test_a_result_is_kept_for_a_client_whose_connection_broke_with_no_cancel(plain, tmp_path):
    call = message("tools/call", name="write", arguments={"after": str(tmp_path / "go")})
    async with gateway_site(plain(), policies=[ALLOW]) as site, httpx2.AsyncClient(headers=ACCEPT) as http:
        ann = await open_session(http, site.url, "token-of-ann")
        async with http.stream("POST", site.url, json=call, headers=ann):
            await until(plain.calls)
        await trio.testing.wait_all_tasks_blocked(0.1)
        (tmp_path / "go").touch()
        [run] = await site.runtime.runs()
        await (await site.runtime.get(run.run_id)).wait()
        assert '"text":"write"' in (await http.post(site.url, json=call, headers=ann)).text
    assert plain.calls() == ["write"]
