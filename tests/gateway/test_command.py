"""`actors gateway` as a process, with the official clients before it and the real filesystem server behind it."""

import contextlib
import functools
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import psutil
import pytest
import trio
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

import actors
from actors import _users
from actors.cli import main
from tests import outside
from tests.gateway.helping import http_client, said, serving
from tests.mcp_servers.helping import until
from tests.mcp_servers.test_npm import FOLDER, installed
from tests.test_docs import blocks

GATEWAY = [sys.executable, "-m", "actors", "gateway"]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The gateway's own folder. The working folder is another, and empty."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("ACTORS_JOURNAL", "ACTORS_USERS", "ACTORS_NOTIFY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "state/actors/gateway"


@pytest.fixture
def servers(tmp_path, plain):
    """Writes a file of servers, which by default has the plain one."""

    def write(**entries):
        address = plain().address
        own = {"command": address.command, "args": address.args}
        entries = {name: own | entry for name, entry in (entries or {"plain": {}}).items()}
        (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": entries}))
        return ["--mcp", str(tmp_path / "servers.json")]

    return write


class Process:
    def __init__(self, process):
        self.process, self._read = process, {process.stdout: b"", process.stderr: b""}

    async def line(self, stream=None):
        stream = stream or self.process.stdout
        while b"\n" not in self._read[stream]:
            more = await stream.receive_some()
            assert more, await self.rest(self.process.stderr)
            self._read[stream] += more
        line, _, self._read[stream] = self._read[stream].partition(b"\n")
        return line.decode()

    async def noted(self, pattern):
        while not (match := re.search(pattern, await self.line(self.process.stderr))):
            pass
        return match

    async def rest(self, stream):
        return (self._read[stream] + b"".join([chunk async for chunk in stream])).decode()

    async def send(self, **message):
        await self.process.stdin.send_all(json.dumps(message).encode() + b"\n")

    async def request(self, method, **params):
        await self.send(jsonrpc="2.0", id=1, method=method, params=params)
        return json.loads(await self.line())["result"]


@contextlib.asynccontextmanager
async def started(*command, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await trio.lowlevel.open_process(command, **pipes, **options)
    try:
        yield Process(process)
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            for stream in (process.stdin, process.stdout, process.stderr):
                await stream.aclose()
            await process.wait()


@contextlib.asynccontextmanager
async def python_client(*target):
    async def call(name, arguments):
        try:
            return said(await client.call_tool(name, arguments, read_timeout_seconds=5))
        except MCPError as error:
            return error.message

    if target[0].startswith("http:"):
        opening = http_client(*target, mode="auto")
    else:
        opening = Client(
            StdioServerParameters(command=target[0], args=list(target[1:]), env=dict(os.environ))
        )
    async with opening as client:
        await client.list_tools()
        yield call


@contextlib.asynccontextmanager
async def typescript_client(*target):
    async def call(name, arguments):
        await node.send(name=name, arguments=arguments)
        return json.loads(await node.line())

    script, environment = (
        Path(__file__).with_name("typescript_client.cjs"),
        {"NODE_PATH": str(FOLDER / "node_modules")},
    )
    async with started("node", script, *target, env=os.environ | environment) as node:
        yield call


def kill_gateway_of(file):
    """Of the processes that this test has started, the gateway that reads that file."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if (words := process.cmdline())[: len(GATEWAY)] == GATEWAY and file in words:
                return process.kill()
    raise AssertionError("there is no gateway")


@contextlib.asynccontextmanager
async def through_a_gateway_that_is_then_killed(client, transport, options, home):
    async with contextlib.AsyncExitStack() as stack:
        target = [*GATEWAY, *options]
        if transport == "http":
            gateway = await stack.enter_async_context(started(*target, "--http", "--port", "0"))
            target = (await gateway.line()).removeprefix("MCP: "), (home / "caller-client.token").read_text()
        yield await stack.enter_async_context(client(*target))
        kill_gateway_of(options[1])


@pytest.mark.parametrize(("client", "transport"), [(typescript_client, "stdio"), (python_client, "http")])
async def test_an_official_client_changes_a_file_only_after_approval_and_once(
    client, transport, servers, home, tmp_path
):
    (note := tmp_path / "note.txt").write_text("once")
    options = servers(files={"command": str(installed("filesystem")), "args": [str(tmp_path)]})
    connected = functools.partial(through_a_gateway_that_is_then_killed, client, transport, options, home)
    edit = "edit_file", {"path": str(note), "edits": [{"oldText": "once", "newText": "once more"}]}
    async with connected() as call:
        assert "timed out" in await call(*edit)
    async with actors.open_runtime(home / "actors.db", claim="none") as runtime:
        [record] = await runtime.pending()
        await runtime.approve(record)
    assert note.read_text() == "once"
    options += ["--hold", "0"]
    async with connected() as call:
        while "timed out" in (result := await call(*edit)):
            pass  # The machine is busy.
        assert "+once more" in result
        assert "is a repeat" in await call(*edit)
    assert note.read_text() == "once more"
    assert list(Path.cwd().iterdir()) == []


async def test_a_gateway_killed_inside_a_write_leaves_it_in_doubt(servers, plain):
    command = *GATEWAY, *servers(plain={"approval": False}), "--hold", "0"
    async with started(*command) as gateway:
        await gateway.request("initialize", **HELLO)
        await gateway.send(jsonrpc="2.0", id=2, method="tools/call", params={"name": "hang"})
        await until(plain.calls)
    async with started(*command[:-1], "60") as gateway:
        await gateway.request("initialize", **HELLO)
        await gateway.send(jsonrpc="2.0", id=2, method="tools/call", params={"name": "hang"})
        journal = (await gateway.noted(r"actors pending --journal (.*)"))[1]
        async with actors.open_runtime(journal, claim="none") as runtime:
            while not (records := await runtime.pending()):
                await trio.sleep(0.02)
            await runtime.resolve(records[0], "it had worked")
            assert (await runtime.runs())[0].owner == "stdio:raw"
        assert json.loads(await gateway.line())["result"]["content"][0]["text"] == "it had worked"
    assert plain.calls() == ["hang"]


@pytest.mark.parametrize("how", ["stdin closes", "SIGTERM"])
async def test_stopping_finishes_a_write_and_keeps_a_record(servers, plain, home, tmp_path, how):
    home.mkdir(parents=True)
    (home / "policy.toml").write_text('default = "ask"\n[[rule]]\ntools = ["write"]\naction = "allow"')
    async with started(*GATEWAY, *servers(), "--caller", "ann") as gateway:
        await gateway.request("initialize", **HELLO)
        async with actors.open_runtime(home / "actors.db", claim="none") as runtime:
            for name in ("read", "write"):
                params = {"name": name, "arguments": {"after": str(tmp_path / "go")}}
                await gateway.send(jsonrpc="2.0", id=name, method="tools/call", params=params)
            await anext(runtime.approvals())
            await until(plain.calls)
            if how == "SIGTERM":
                gateway.process.send_signal(signal.SIGTERM)
            else:
                await gateway.process.stdin.aclose()
            await gateway.noted("Stopping")
            (tmp_path / "go").touch()
            assert await gateway.process.wait() == 0
            runs = sorted((run.status, run.owner) for run in await runtime.runs())
        assert runs == [("awaiting_approval", "ann"), ("completed", "ann")]
        assert all(json.loads(line) for line in (await gateway.rest(gateway.process.stdout)).splitlines())


def client_settings(page):
    """The entry by which a page has a client start the gateway."""
    found = [json.loads(code) for language, code in blocks(outside.ROOT / page) if language == "json"]
    return [each["mcpServers"]["actors"] for each in found if "actors" in each.get("mcpServers", ())]


async def test_the_manuals_settings_serve_the_inbox_whose_token_the_client_never_sees(servers, home, plain):
    entry, *others = client_settings("docs/gateway.md") + client_settings("README.md")
    assert all(other == entry for other in others) and entry["command"] == "actors"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        own = {"/path/to/servers.json": servers()[1], "8000": str(taken.getsockname()[1])}
        async with started(*GATEWAY[:-1], *(own.get(word, word) for word in entry["args"])) as gateway:
            await gateway.request("initialize", **HELLO)
            await gateway.noted("The inbox waits")
            taken.close()
            where = await gateway.noted(r"The inbox is at (\S+), and its token is in (.*)")
            token = Path(where[2]).read_text()
            await gateway.send(jsonrpc="2.0", id=2, method="tools/call", params={"name": "write"})
            async with httpx2.AsyncClient(
                base_url=where[1], headers={"Authorization": f"Bearer {token}"}
            ) as http:
                while not (records := (await http.get("pending")).json()["items"]):
                    await trio.sleep(0.02)
                assert (await http.post("mcp")).status_code in (404, 405)
                await http.post(f"records/{records[0]['id']}/approve", json={})
            assert json.loads(await gateway.line())["result"]["content"][0]["text"] == "write"
            await gateway.process.stdin.aclose()
            assert token not in where.string + await gateway.rest(gateway.process.stderr)
    assert [path.stat().st_mode & 0o077 for path in (home, home / "inbox.token")] == [0, 0]


async def test_people_sign_in_and_are_notified_while_callers_have_tokens_of_their_own(
    servers, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("ACTORS_WEBHOOK_SECRET", "whsec_" + "A" * 44)
    token, notices = _users.add(tmp_path / "users.json", "carol"), trio.open_memory_channel(9)

    async def webhook(scope, receive, send):
        await notices[0].send((await receive())["body"].decode())
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    options = "--http", "--port", "0", "--hold", "0", "--caller", "ann", "--caller", "bob"
    async with (
        serving(webhook) as hook,
        started(
            *GATEWAY, *servers(), *options, "--users", tmp_path / "users.json", "--notify", hook
        ) as gateway,
    ):
        url, inbox = [(await gateway.line()).partition(": ")[2] for _ in range(2)]
        async with http_client(url, bob := (home / "caller-bob.token").read_text()) as client:
            await client.call_tool("write")
        assert f"{inbox}#/records/approval_mcp-" in await notices[1].receive()
        async with httpx2.AsyncClient() as http:
            for address, secret, status in (
                (f"{inbox}pending", token, 200),
                (f"{inbox}pending", bob, 401),
                (url, token, 401),
            ):
                assert (
                    await http.get(address, headers={"Authorization": f"Bearer {secret}"})
                ).status_code == status


@pytest.mark.parametrize(
    ("entries", "options", "cause"),
    [
        ({"one": {}, "two": {}}, [], 'give one a "prefix"'),
        ({"one": {"disabled": True}}, [], "there is no server"),
        ({}, ["--policy", "none.toml"], "there is no file none.toml"),
        ({}, ["--hold", "soon"], "--hold"),
        ({}, ["--caller", "../ann"], "--caller"),
        ({}, ["--caller", "ann", "--caller", "bob"], "pass --http"),
        ({}, ["--users", "users.json"], "pass --port"),
        ({}, ["--port", "70000"], "--port"),
        ({}, ["--http"], "hold the same token"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(servers, home, capsys, entries, options, cause):
    home.mkdir(parents=True)
    for name in ("inbox", "caller-client"):
        (home / f"{name}.token").write_text("same\n")
    assert main(["gateway", *servers(**entries), *options]) == 2
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and cause in err
