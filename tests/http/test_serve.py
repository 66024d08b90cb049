import http.client
import json
import socket
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

import actors
import actors.http
from tests.http.site import PATIENCE, Site, items, problem, until
from tests.outside import ROOT


def test_by_default_it_listens_on_loopback_behind_a_fresh_token(loop):
    tokens = []
    for _ in range(2):
        site = Site(loop).start(token=None)
        link = urlsplit(site.link)
        tokens += parse_qs(link.query)["token"]
        with site.client(None) as browser:
            assert problem(browser.get("runs")) == (401, "unauthorized")
            assert "<title>Inbox" in browser.get(site.link).text
        with site.client(tokens[-1]) as program:
            assert program.get("runs").is_success
        site.stop()
    assert link.hostname == "127.0.0.1"
    assert tokens[0] != tokens[1]
    assert len(tokens[0]) >= 32


async def test_a_port_in_use_is_a_plain_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="in use"):
        async with actors.open_runtime() as runtime:
            await actors.http.serve(runtime, port=taken.getsockname()[1])


def test_garbage_and_half_a_request_do_not_stop_the_server(site, api):
    half = b"POST /runs HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\nContent-Length: 9\r\n\r\n{"
    for sent in (b"\x00\xff garbage\r\n\r\n", half % api.headers["authorization"].encode()):
        with socket.create_connection(("127.0.0.1", site.port)) as client:
            client.sendall(sent)
    assert api.get("runs").json()["items"] == []


def test_a_request_refused_before_its_body_came_leaves_the_connection_usable(site, api):
    head = b"POST /runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n"
    with socket.create_connection(("127.0.0.1", site.port), PATIENCE) as client:
        for _ in range(2):
            client.sendall(head)
            assert api.get("runs").is_success  # by now the server has read that head
            client.sendall(b"{}")
            reply = http.client.HTTPResponse(client)
            reply.begin()
            assert (reply.status, json.load(reply)["code"]) == (401, "unauthorized")


def test_a_missing_extra_names_its_cure():
    program = "import sys; sys.modules['starlette'] = None; import actors.http"
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert "pip install 'trio-actors[http]'" in failed.stderr


def test_the_fastapi_example_serves_its_own_route_and_the_mounted_app(tmp_path):
    command = [sys.executable, ROOT / "docs/examples/fastapi_host.py", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = urlsplit(process.stdout.readline().split()[-1])
            with httpx.Client(base_url=f"http://{link.netloc}", timeout=PATIENCE, trust_env=False) as browser:
                assert browser.post("/refunds/7").status_code == 401
                assert browser.get("/agents/runs").status_code == 401
                assert "<title>Inbox" in browser.get(link.geturl()).text
                bearer = {"authorization": f"Bearer {parse_qs(link.query)['token'][0]}"}
                browser.headers.update(bearer)
                run_id = browser.post("/refunds/7").json()["run_id"]
                with browser.stream("GET", f"/agents/runs/{run_id}/events") as stream:
                    events = items(stream)
                    record_id = until(events, "approval_requested")[-1]["record_id"]
                    assert browser.post(f"/agents/records/{record_id}/approve").is_success
                    assert until(events, "tool_completed")[-1]["content"] == "Refunded order 7."
            process.terminate()
            process.wait(PATIENCE)
        finally:
            process.kill()
