"""A stdio server of the 2025 protocol with no SDK, so that it starts at once and can misbehave.

It appends each message that it gets to the file that its first argument names. Further arguments are quirks.
"""

import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

LOG, QUIRKS = Path(sys.argv[1]), sys.argv[2:]
OBJECT = {"type": "object"}
NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
TOOLS = [
    *({"name": name, "inputSchema": OBJECT} for name in ("write", "reply", "die", "hang", "grow", "raw")),
    *({"name": name, "inputSchema": OBJECT} for name in ("ask", "ask_too", "environment", "work")),
    {"name": "read", "inputSchema": OBJECT, "annotations": {"readOnlyHint": True}},
    {"name": "die_once", "inputSchema": OBJECT, "annotations": {"idempotentHint": True}},
]
ODD_TOOLS = [
    *({"name": name, "inputSchema": OBJECT} for name in ("files.list", "a.b", "a/b", "a_b", "x" * 99)),
    {"name": "no_schema"},
    {"name": "bad_type", "inputSchema": {"type": "object", "properties": {"a": {"type": "text"}}}},
    {"name": "no_object", "inputSchema": {"type": "string"}},
    {"name": 7, "inputSchema": OBJECT},
]
if "typed" in QUIRKS:
    TYPES = {"ids": {"type": "array", "items": {"type": "integer"}}, "limit": {"type": "integer"}}
    TOOLS = [{"name": "typed", "inputSchema": OBJECT | {"properties": TYPES | NAME["properties"]}}]
lock, ids, answers = threading.Lock(), itertools.count(), {}


def send(**message):
    with lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(**entry):
    with lock, LOG.open("a") as log:
        log.write(json.dumps(entry) + "\n")


def text(said):
    return {"content": [{"type": "text", "text": said}]}


def ask(question, schema=NAME, **_):
    id = f"q{next(ids)}"
    answers[id] = queue.Queue()
    send(id=id, method="elicitation/create", params={"message": question, "requestedSchema": schema})
    note(asked=question)
    answer = answers[id].get()
    return text(json.dumps(answer.get("result") or answer["error"]))


def call(id, name, arguments, _meta):
    while "after" in arguments and not Path(arguments["after"]).exists():
        time.sleep(0.01)
    if name == "die" or (name == "die_once" and LOG.read_text().count('"die_once"') == 1):
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "hang":
        threading.Event().wait()
    if name == "raw":
        return send(id=id, **arguments)
    if name == "grow":
        TOOLS.append({"name": "grown", "inputSchema": OBJECT})
        send(method="notifications/tools/list_changed")
    if name == "work":
        progress = {"progressToken": _meta["progressToken"], "progress": 1, "total": 2, "message": "half"}
        send(method="notifications/progress", params=progress)
        threading.Event().wait()
    if name.startswith("ask"):
        return send(id=id, result=ask(**arguments))
    said = json.dumps(dict(os.environ)) if name == "environment" else name
    return send(id=id, result=arguments if name == "reply" else text(said))


def handle(id=None, method=None, params=None, **answer):
    if method is None:
        answers[id].put(answer)
    elif method == "initialize":
        about = {"name": "plain", "version": "1"}
        version = "2024-11-05" if "oldest" in QUIRKS else "2025-06-18"
        send(id=id, result={"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about})
    elif method == "tools/list" and "many" in QUIRKS:
        tools = [{"name": f"t{n}", "description": "Long. " * 20, "inputSchema": NAME} for n in range(3000)]
        send(id=id, result={"tools": tools})
    elif method == "tools/list":
        tools, start = ODD_TOOLS if "odd" in QUIRKS else TOOLS, int((params or {}).get("cursor", 0))
        more = {"nextCursor": str(start + 5)} if start + 5 < len(tools) or "endless" in QUIRKS else {}
        send(id=id, result={"tools": tools[start : start + 5], **more})
    elif method == "tools/call":
        threading.Thread(target=call, args=(id,), kwargs=params, daemon=True).start()
    elif method == "server/discover" and "touchy" in QUIRKS:
        sys.exit("expected initialize")
    elif id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})


note(pid=os.getpid())
print("A banner, which is no JSON", flush=True)
if "refuses" in QUIRKS:
    sys.exit(f"the key {os.environ['API_KEY']} is not valid")
if "stubborn" in QUIRKS:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "parent" in QUIRKS:
    note(pid=subprocess.Popen(["sleep", "100"]).pid)
for line in sys.stdin:
    note(**json.loads(line))
    if "mute" not in QUIRKS:
        handle(**json.loads(line))
if "stubborn" in QUIRKS:
    time.sleep(100)
