"""Sends every route large requests that it must refuse, in a process whose memory and CPU time are capped.

It prints a line of JSON for each: what was sent, the reply's status, and the reply's size.
"""

import json
import resource
import time

import trio

import actors.http
from actors.http._app import OPERATIONS
from tests.http.agents import REFUND, make
from tests.http.direct import ask

MORE_MEMORY = 250_000_000
MORE_SECONDS = 60
LONG = "x" * 8_000_000


def array(item, count):
    return "[" + f"{item}," * (count - 1) + item + "]"


def for_any_route():
    yield "too many values", array("{}", 2_600_000)
    yield "too many bytes", json.dumps(LONG + LONG)
    yield "too deep", "[" * 900_000
    yield "cut short", '{"a": "' + LONG
    yield "a long key", json.dumps({LONG: 1})
    yield "many keys", "{" + ",".join(f'"{n}":1' for n in range(50_000)) + "}"


def for_one_route():
    def agui(**fields):
        fields = {"threadId": '"t"', "runId": '"r"', "messages": "[]"} | fields
        return "{" + ",".join(f'"{name}":{value}' for name, value in fields.items()) + "}"

    empty = array("{}", 900_000)
    yield "/agui/clerk", "empty messages", agui(messages=empty)
    yield "/agui/clerk", "empty entries", agui(resume=empty)
    yield "/agui/clerk", "empty parts", agui(messages=f'[{{"id":"m","role":"user","content":{empty}}}]')
    yield "/agui/clerk", "a long thread id", agui(threadId=json.dumps(LONG))
    yield "/runs", "very many keys", "{" + ",".join(f'"{n}":1' for n in range(700_000)) + "}"
    for field in ("agent", "run_id", "session", "if_busy"):
        yield "/runs", f"a long {field}", json.dumps({"agent": "clerk", "prompt": "Hi", field: LONG})
    yield "/sessions/s/revoke", "a long grant key", json.dumps({"key": LONG})
    for field in ("remember", "reason", "decision_id", "sandbox"):
        yield "/records/approval_r_c1/approve", f"a long {field}", json.dumps({field: LONG})
    edit = {"arguments": {"order": LONG[:4_000_000], "note": ""}}
    yield "/records/approval_r_c1/approve", "an edit that does not fit", json.dumps(edit)


def cap():
    with open("/proc/self/statm") as sizes:
        memory = int(sizes.read().split()[0]) * resource.getpagesize() + MORE_MEMORY
    seconds = int(time.process_time()) + MORE_SECONDS
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


async def main():
    async with actors.open_runtime(agents=make()) as runtime:
        await (await runtime.start("clerk", REFUND, run_id="r", session="s")).settle()
        app = actors.http.app(runtime, authorize=lambda *_: "ann")
        names = {"run_id": "r", "record_id": "approval_r_c1", "session": "s", "agent": "clerk"}

        async def report(what, method, path, body="", query=""):
            status, pieces = await ask(app, method, path, body.encode(), query.encode())
            print(json.dumps([f"{method} {path:.50}: {what}", status, sum(map(len, pieces))]))

        cap()
        for what, body in for_any_route():
            for route in (one for one in OPERATIONS if one.body):
                await report(what, "POST", route.path.format(**names), body)
        for path, what, body in for_one_route():
            await report(what, "POST", path, body)
        for route in OPERATIONS:
            if route.query:
                for query in (f"after={LONG}", "status=x&" * 7_000):
                    await report("a long query", "GET", route.path.format(**names), query=query)
            if "{" in route.path:
                await report(
                    "a long id", route.method, route.path.format(**dict.fromkeys(names, LONG[:60_000]))
                )


if __name__ == "__main__":
    trio.run(main)
