"""A model's slow work leaves the event loop free."""

import importlib.util
import json
import shutil
import subprocess
import sys

import openai
import pytest
import trio

from actors.abc import Request
from actors.messages import Message, Text, ToolCall, ToolResult
from actors.models import OpenAI
from tests.models.asking import ask
from tests.models.wire import Fail

FIRST_RUN = """
import asyncio, json, ssl, sys, threading, trio, actors, actors.aio
from actors.models import OpenAI

on_the_loop, compiled = [], []

def watch(event, details):
    if event == "compile":
        compiled.append(str(details[1]))
    if event == "exec" and threading.current_thread() is threading.main_thread():
        on_the_loop.append(getattr(details[0], "co_filename", ""))

def new_context(kind, *arguments, **options):
    if threading.current_thread() is threading.main_thread():
        on_the_loop.append("certificates")
    return make_context(kind, *arguments, **options)

async def main(open_runtime):
    async with open_runtime(claim="none") as runtime:
        await runtime.start(actors.Agent("a", model=OpenAI("gpt-4o"), budget=actors.Budget(cost_usd=1)), "Hi")
    async with open_runtime() as runtime:
        state = await runtime.run(actors.Agent("a", model=OpenAI("m", base_url=sys.argv[1])), "Hi")
    print(json.dumps([state.output, on_the_loop, compiled]))

make_context, ssl.SSLContext.__new__ = ssl.SSLContext.__new__, new_context
sys.addaudithook(watch)
asyncio.run(main(actors.aio.open_runtime)) if sys.argv[2] == "asyncio" else trio.run(main, actors.open_runtime)
"""


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_the_sdk_its_client_and_the_price_list_load_off_the_loop(server, loop, tmp_path):
    # The process finds a copy of the price list that has no bytecode, as in many containers.
    [prices] = importlib.util.find_spec("genai_prices").submodule_search_locations
    shutil.copytree(prices, tmp_path / "genai_prices", ignore=shutil.ignore_patterns("__pycache__"))
    command = [sys.executable, "-c", FIRST_RUN, server.url, loop]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    output, on_the_loop, compiled = json.loads(done.stdout)
    slow = ("openai", "genai_prices", "httpcore2", "_backends", "certificates")
    assert output == "Done."
    assert [path for path in on_the_loop if any(name in path for name in slow)] == []
    assert any("genai_prices" in path for path in compiled)
    # The compiler holds up every thread, so not even another thread may compile the list.
    assert [path for path in compiled if "genai_prices" in path and path.endswith("data.py")] == []


LATER_IMPORTS = """
import sys, trio
from actors.abc import ModelError, Request
from actors.models import Anthropic
from actors.remote import OpenAIAgents

async def main():
    claude, remote = Anthropic("m", base_url=sys.argv[1]), OpenAIAgents("m", base_url=sys.argv[1])
    await claude.preload()
    await remote.preload()
    before = set(sys.modules)
    for call in (claude.respond(Request([]), print), remote.find("key")):
        try:
            await call
        except ModelError:
            print("refused")
    print([name for name in set(sys.modules) - before if name.startswith(("openai.", "anthropic."))])

trio.run(main)
"""


def test_no_part_of_an_sdk_is_left_to_load_at_its_first_error_or_remote_call(server):
    server.interject(Fail(400))
    done = subprocess.run([sys.executable, "-c", LATER_IMPORTS, server.url], capture_output=True, check=True)
    assert done.stdout.split() == [b"refused", b"refused", b"[]"]


def rounds(count):
    for at in range(count):
        yield Message("assistant", [ToolCall("look", {"at": at}, f"c{at}")])
        yield Message("user", [ToolResult({"found": at})])


class Counting(list):
    """Messages that note the most that were read with no turn for another task."""

    unbroken = longest = 0

    def __iter__(self):
        for message in super().__iter__():
            yield message
            self.unbroken += 1

    async def interrupt(self):
        while True:
            self.longest, self.unbroken = max(self.longest, self.unbroken), 0
            await trio.lowlevel.checkpoint()


async def test_other_tasks_run_while_a_long_history_is_encoded(api, server, monkeypatch):
    monkeypatch.setattr("actors._pacing._SLICE_SECONDS", -1)  # Every slice is spent at once.
    history = Counting([Message("user", "Hi"), *rounds(200)])
    async with trio.open_nursery() as nursery:
        nursery.start_soon(history.interrupt)
        await server.model(api).respond(Request(history), lambda delta: None)
        nursery.cancel_scope.cancel()
    await server.model(api).aclose()
    assert server.requests[0].results == [json.dumps({"found": at}) for at in range(200)]
    assert history.longest <= 2


async def test_a_turn_of_megabytes_goes_out_whole(api, server):
    text = "é\0" * 2**20
    await ask(server.model(api), Message("user", text), Message("user", "Well?"))
    assert "\n\n".join(server.requests[0].texts) == text.replace("\0", "\ufffd") + "\n\nWell?"


async def test_a_client_that_reads_the_body_still_can(server):
    paths = []

    async def to_the_servers_route(request):
        paths.append(request.url.path)
        request.url = request.url.copy_with(path="/v1/chat/completions")

    http = openai.DefaultAsyncHttpxClient(event_hooks={"request": [to_the_servers_route]})
    root = server.url.removesuffix("/v1")
    async with openai.AsyncAzureOpenAI(
        azure_endpoint=root, api_key="k", api_version="1", http_client=http
    ) as azure:
        assert (await ask(OpenAI("mine", client=azure))).content == [Text("Done.")]
    assert paths == ["/openai/deployments/mine/chat/completions"]
