"""Run the MCP conformance suite's server scenarios on a server, directly and through the gateway, and compare.

    python -m tests.gateway.conformance          the server in scenario_server.py
    python -m tests.gateway.conformance URL      another one, such as the suite's own reference server

The suite cannot send a token, so one is added on the way. Every call is allowed, and none counts as a repeat.
"""

import collections
import contextlib
import json
import re
import sys
import tempfile
from pathlib import Path

import trio

import actors
from tests.gateway import scenario_server
from tests.gateway.helping import ALLOW, gateway_site, serving_sdk
from tests.mcp_servers.test_conformance import suite


async def scores(url):
    """For each scenario, how many of its checks ended in each way."""
    with tempfile.TemporaryDirectory() as folder:
        ended = await suite("server", "--url", url, "--suite", "all", "--timeout", "100000", "-o", folder)
        found = {}
        for path in sorted(Path(folder).glob("*/checks.json")):
            name = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]
            statuses = (check["status"] for check in json.loads(path.read_text()))
            found[name] = collections.Counter(status for status in statuses if status != "INFO")
    assert found, ended.stderr.decode()
    return found


async def compare(url=None):
    """The scores directly, and through the gateway."""
    async with contextlib.AsyncExitStack() as stack:
        url = url or await stack.enter_async_context(serving_sdk(scenario_server.build()))
        direct = await scores(url)
        site = gateway_site(actors.mcp.http(url), policies=[ALLOW], repeat_window=0, signed_in_as="ann")
        return direct, await scores((await stack.enter_async_context(site)).url)


def has_passed(score):
    return score["SUCCESS"] > 0 and not score["FAILURE"]


def main():
    direct, through = trio.run(compare, *sys.argv[1:2])
    for name in direct:
        if direct[name] != through[name]:
            print(f"{name}: {dict(direct[name])} directly, {dict(through[name])} through the gateway")
    for way, found in (("Directly", direct), ("Through the gateway", through)):
        print(f"{way}: {sum(map(has_passed, found.values()))} of {len(found)} scenarios passed")


if __name__ == "__main__":
    main()
