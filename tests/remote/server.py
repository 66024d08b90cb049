"""A loopback server that speaks the OpenAI Agents API. See `AgentsServer`."""

import collections
import contextlib
import functools
import http.server
import json
import queue
import re
import select
import threading
import urllib.parse

import jsonschema_rs
import pydantic
from openai.types.beta import AgentSession, AgentSessionEvent, AgentSessionItem
from openai.types.beta.agents.session_create_params import SessionCreateParamsNonStreaming
from openai.types.beta.agents.session_update_params import SessionUpdateParams
from openai.types.beta.agents.sessions import Turn
from openai.types.beta.agents.sessions.event_create_params import EventCreateParams

from .provider import INPUT_TOKENS, OUTPUT_TOKENS, Refusal, Session

ROUTES = {
    ("POST", ""): "create",
    ("GET", ""): "sessions",
    ("GET", "/*"): "session",
    ("POST", "/*"): "update",
    ("POST", "/*/events"): "input",
    ("GET", "/*/events"): "stream",
    ("GET", "/*/turns"): "turns",
    ("GET", "/*/turns/*"): "turn",
    ("GET", "/*/turns/*/items"): "items",
}


class AgentsServer:
    """Runs in threads, so it serves Trio, asyncio and other processes, and outlives their runtimes.

        with AgentsServer(["Let me see.", ToolCall("refund", {"order": "7"})], "Refunded.") as server:
            model = OpenAIAgents("some-model", base_url=server.url, api_key="key")
            ...
            assert server.results_per_call == [1] and len(server.turns) == 1

    Every turn plays the script from its start. A step is a move, a list of moves, or a function from
    the `provider.Turn` to either. A move is text, a `ToolCall`, or one of `provider`'s: `Mcp`,
    `WebSearch`, `BrowserAccess`, `Fail`, `Silence`. Text is the answer if it ends a step that waits for
    nothing, and commentary otherwise. Each step is billed once, as it is played.

    A `live` turn moves only once a follower has subscribed and read its items, so that all of it comes
    by the stream. Otherwise it moves at once, and the follower must read what it missed.

    Requests and replies are checked against the SDK's types. Streams have no replay, and creating a
    session ignores `Idempotency-Key`, as the API promises neither. The SDK does not give the status
    for a repeated result or an expired session: here they are 409 and 404.

    Faults are the methods and the flags below. A route is a value of `ROUTES`, but that `input` goes by
    its event: `message`, `tool_result`, `mcp_approval_request_result` or `cancel`.
    """

    def __init__(self, *script, live=True):
        self.script = script
        self.live = live
        #: Every action is listed twice, and stays listed after its result.
        self.repeats_actions = False
        #: The actions of all other turns are listed too.
        self.shows_old_actions = False
        self.repeats_events = False
        self.reports_usage = True
        #: No session has reached the index by metadata yet.
        self.index_lags = False
        #: Turns that were accepted are not listed yet.
        self.turns_lag = False
        self.page_size = 100
        #: The route of every request, in order.
        self.requests = []
        self.sessions = []
        self.turns = []
        self.past_actions = []
        self.lock = threading.RLock()
        self.closing = threading.Event()
        self.bugs = []
        self._faults = collections.defaultdict(collections.deque)
        self._drops = collections.deque()

    def __enter__(self):
        self._http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Handler, self))
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        if self.bugs:
            raise self.bugs[0]

    @property
    def results_per_call(self):
        """For each action of each turn, how many results the model was given."""
        return [len(results) for turn in self.turns for results in turn.results.values()]

    @property
    def billed_tokens(self):
        return sum(turn.steps for turn in self.turns) * (INPUT_TOKENS + OUTPUT_TOKENS)

    def refuse(self, route, status, *, times=1, message="Refused.", code=None, retry_after=None):
        """Answer the next requests with an error, and do nothing."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        self._faults[route] += [Refusal(status, message, code, headers)] * times

    def lose_reply(self, route):
        """Do what the next request asks, then close the connection without a reply."""
        self._faults[route].append("lose")

    def forget(self, route, *, times=1):
        """Accept the next requests and remember their keys, but do nothing, as a 202 allows."""
        self._faults[route] += ["forget"] * times

    def ignore(self, route):
        """Neither do nor answer the next request."""
        self._faults[route].append("ignore")

    def drop_stream(self, *, after, missed=0, how="break"):
        """End a live turn's next stream after some events, and let `missed` more go unheard."""
        self._drops.append((after, missed, how))

    def expire(self):
        """Every session so far expires."""
        with self.lock:
            for session in self.sessions:
                session.expired = True
                session.publish(session.event("expired"))
                session.disconnect("close")

    def halt(self, status):
        """The last session becomes `failed` or `budget_reached`."""
        with self.lock:
            self.sessions[-1].halted = status
            self.sessions[-1].publish(self.sessions[-1].event(status))

    def next_fault(self, route):
        self.requests.append(route)
        return self._faults[route].popleft() if self._faults[route] else None

    def serve(self, route, names, query, body, key):
        if route == "create":
            return self._create(body)
        if route == "sessions":
            return self._list_sessions(query)
        session = _named([session for session in self.sessions if not session.expired], names[0])
        match route:
            case "session":
                return _reply(AgentSession, session.wire())
            case "update":
                session.metadata = _metadata(_request(SessionUpdateParams, body))
                return _reply(AgentSession, session.wire())
            case "input":
                return self._input(session, _request(EventCreateParams, body)["events"], key)
            case "stream":
                return session, session.subscribe()
            case "turns":
                return self._page(Turn, [] if self.turns_lag else [t.wire() for t in session.turns], query)
            case "turn":
                return _reply(Turn, _named(session.turns, names[1]).wire())
        page = self._page(AgentSessionItem, _named(session.turns, names[1]).items, query)
        self._play_live(session)
        return page

    def _create(self, body):
        _metadata(_request(SessionCreateParamsNonStreaming, body))
        if "model" not in body.get("agent", {}):
            raise Refusal(400, "An inline agent needs a model.")
        if "environment" in body and "default_environment" in body["agent"]:
            raise Refusal(400, "Supply at most one of environment and agent.default_environment.")
        if body.get("input") and body.get("events"):
            raise Refusal(400, "Supply a message in either input or events, never both.")
        if body.get("environment") == {"type": "none"} and not body.get("input"):
            raise Refusal(400, "input is required when environment.type is none.")
        if "stream_options" in body:
            raise Refusal(400, "stream_options is only allowed when stream is true.")
        self.sessions.append(session := Session(self, body))
        if isinstance(messages := body.get("input"), str):
            messages = [{"role": "user", "content": [{"type": "input_text", "text": messages}]}]
        if messages:
            self._input(session, [{"type": "agent.session.input.message", "input": messages}], None)
        return _reply(AgentSession, session.wire())

    def _input(self, session, events, key):
        if key in session.keys:
            if session.keys[key] != events:
                raise Refusal(409, "This Idempotency-Key was used for another request.", "conflict")
            return
        for event in events:
            session.accept(event)
        if key is not None:
            session.keys[key] = events
        if not self.live:
            session.advance()

    def _play_live(self, session):
        if not (self.live and session.newly_followed):
            return
        session.newly_followed = False
        if not self._drops:
            session.advance()
            return
        after, missed, how = self._drops.popleft()
        session.advance(after)
        session.disconnect(how)
        session.advance(missed)

    def _list_sessions(self, query):
        wanted = {name[9:-1]: value for name, value in query.items() if name.startswith("metadata[")}
        found = [s for s in self.sessions if not s.expired and wanted.items() <= s.metadata.items()]
        return self._page(
            AgentSession, [] if wanted and self.index_lags else [s.wire() for s in found], query
        )

    def _page(self, kind, rows, query):
        limit = int(query.get("limit", 20))
        if not 1 <= limit <= 100:
            raise Refusal(400, "limit must be between 1 and 100.")
        rows = rows if query.get("order") == "asc" else rows[::-1]
        if "after" in query:
            cursors = [row["id"] for row in rows]
            if query["after"] not in cursors:
                raise Refusal(400, "after is not a cursor of this list.")
            rows = rows[cursors.index(query["after"]) + 1 :]
        data = [_reply(kind, row) for row in rows[: min(limit, self.page_size)]]
        last = data[-1]["id"] if data else None
        return {"object": "list", "data": data, "has_more": len(data) < len(rows), "last_id": last}


def _named(things, name):
    for thing in things:
        if thing.id == name:
            return thing
    raise Refusal(404, f"No such resource: {name}", "resource_not_found")


def _metadata(body):
    pairs = body.get("metadata") or {}
    if len(pairs) > 16 or any(len(key) > 64 or len(value) > 512 for key, value in pairs.items()):
        raise Refusal(400, "metadata is too large.")
    return pairs


_adapter = functools.cache(pydantic.TypeAdapter)


@functools.cache
def _validator(params):
    schema = _adapter(params).json_schema()
    for definition in [schema, *schema["$defs"].values()]:
        definition["additionalProperties"] = False
    return jsonschema_rs.validator_for(schema)


def _request(params, body):
    # The validator cannot read a lone surrogate, which JSON can carry.
    readable = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
    for error in _validator(params).iter_errors(readable):
        raise Refusal(400, f"Invalid value at {error.instance_path}.")
    return body


def _reply(kind, value):
    copy = json.loads(json.dumps(value))
    _adapter(kind).validate_python(copy, strict=True, extra="forbid")
    return copy


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, api, *arguments):
        self.api = api
        with contextlib.suppress(ConnectionError):
            super().__init__(*arguments)

    def log_message(self, *_):
        pass

    def do_GET(self):
        try:
            self._answer()
        except Refusal as refusal:
            self._send(refusal.status, refusal.body, refusal.headers)
        except ConnectionError:
            raise
        except Exception as bug:
            self.api.bugs.append(bug)
            self.close_connection = True

    do_POST = do_GET

    def _read(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(length)) < length:
            raise ConnectionResetError
        if not self.headers.get("Authorization", "").startswith("Bearer "):
            raise Refusal(401, "No API key was given.", "authentication_error")
        if self.headers.get("OpenAI-Beta") != "agents=v1":
            raise Refusal(400, "The header OpenAI-Beta: agents=v1 is required.")
        url = urllib.parse.urlsplit(self.path)
        for (method, path), route in ROUTES.items():
            found = re.fullmatch("/v1/agents/sessions" + path.replace("*", "([^/]+)"), url.path)
            if found and method == self.command:
                return (
                    route,
                    found.groups(),
                    dict(urllib.parse.parse_qsl(url.query)),
                    json.loads(data or "{}"),
                )
        raise Refusal(404, f"No route {url.path}")

    def _answer(self):
        route, names, query, body = self._read()
        events = body.get("events") if route == "input" else None
        with self.api.lock:
            fault = self.api.next_fault(events[0].get("type", "").rpartition(".")[2] if events else route)
            if isinstance(fault, Refusal):
                raise fault
            key = self.headers.get("Idempotency-Key")
            if fault == "forget":
                _named(self.api.sessions, names[0]).keys[key] = events
                fault = reply = None
            elif fault != "ignore":
                reply = self.api.serve(route, names, query, body, key)
        if fault is not None:
            while fault == "ignore" and not self._abandoned(0.02):
                pass
            self.close_connection = True
        elif route == "stream":
            self._stream(*reply)
        else:
            self._send(202 if reply is None else 200, reply, {})

    def _send(self, status, body, headers):
        data = b"" if body is None else json.dumps(body).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": len(data), **headers})
        self.wfile.write(data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _abandoned(self, wait):
        return self.api.closing.is_set() or select.select([self.connection], [], [], wait)[0]

    def _stream(self, session, stream):
        self.close_connection = True
        try:
            headers = {
                "Content-Type": "text/event-stream",
                "Transfer-Encoding": "chunked",
                "Connection": "close",
            }
            self._begin(200, headers)
            while not self._abandoned(0):
                with contextlib.suppress(queue.Empty):
                    if not self._send_event(stream.get(timeout=0.02)):
                        break
        finally:
            with self.api.lock, contextlib.suppress(ValueError):
                session.streams.remove(stream)

    def _send_event(self, data):
        if data in ("close", "break"):
            self.wfile.write(b"0\r\n\r\n" if data == "close" else b"40\r\ndata: {")
            return False
        event = _reply(AgentSessionEvent, json.loads(data))
        frame = f"event: {event['type']}\ndata: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
        return True
