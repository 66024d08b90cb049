import contextlib
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx

from tests.http.agents import REFUND
from tests.http.site import PATIENCE, TOKEN, items, until
from tests.outside import ROOT, require

MEGABYTE = 1_000_000


@contextlib.contextmanager
def server(loop, journal):
    command = [sys.executable, "-m", "tests.http.crowded_server", loop, journal]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process, httpx.URL(process.stdout.readline().partition("?")[0])
        finally:
            process.kill()


def memory_of(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


def subscribe(url, path):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(PATIENCE)
    client.connect((url.host, url.port))
    client.sendall(
        f"GET /{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
    )
    return client


def read_through(client, marker):
    seen = b""
    while marker not in seen:
        chunk = client.recv(65536)
        assert chunk, seen
        seen += chunk


def finish(api, agent, prompt="Go"):
    run_id = api.post("runs", json={"agent": agent, "prompt": prompt}).json()["run_id"]
    with api.stream("GET", f"runs/{run_id}/events") as stream:
        until(items(stream), "run_completed")


def test_with_500_clients_one_of_which_never_reads_runs_go_on_and_memory_stays_bounded(loop, tmp_path):
    require(Path("/proc/self/status").exists(), "needs /proc to measure memory")
    with server(loop, tmp_path / "runs.db") as (process, url), contextlib.ExitStack() as stack:
        headers = {"authorization": f"Bearer {TOKEN}"}
        api = stack.enter_context(
            httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False)
        )
        api.post("runs", json={"agent": "clerk", "prompt": REFUND, "run_id": "watched"})
        finish(api, "bulky")
        alone = memory_of(process)
        paths = ["runs/watched/events"] * 495 + ["events?kind=approval_requested&kind=approval_decided"] * 4
        readers = [stack.enter_context(subscribe(url, path)) for path in paths]
        for reader in readers:
            read_through(reader, b"approval_requested")
        stack.enter_context(subscribe(url, "events"))
        assert memory_of(process) - alone < 100 * MEGABYTE

        def owe_the_deaf_client(megabytes):
            for _ in range(megabytes * 2):  # a reply's text is in two events
                finish(api, "bulky")
            return memory_of(process)

        buffers_full = owe_the_deaf_client(12)
        assert owe_the_deaf_client(30) - buffers_full < 15 * MEGABYTE

        assert api.post("records/approval_watched_c1/approve").is_success
        for reader in readers:
            read_through(reader, b"approval_decided")
        process.send_signal(signal.SIGINT)
        process.wait(PATIENCE / 2)
