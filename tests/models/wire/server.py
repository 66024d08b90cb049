"""The HTTP side: routes, keys, the script and its faults."""

import collections
import contextlib
import itertools
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import attrs

from . import chat, messages, responses
from .script import Call, Fail, Raw, Rejected, Seen, Think, Turn, default, insist, objects

ROUTES = {
    "/v1/chat/completions": ("chat", chat),
    "/v1/responses": ("responses", responses),
    "/v1/messages": ("anthropic", messages),
}
APIS = [api for api, _ in ROUTES.values()]


def model_at(url, api, name="some-model", **options):
    from actors.models import Anthropic, OpenAI

    if api == "anthropic":
        return Anthropic(name, base_url=url, **options)
    return OpenAI(name, base_url=url, api=api, **options)


@contextlib.contextmanager
def serve(*turns, key=None):
    """Serve `turns` for the block. With `key`, any other key gets a 401 that quotes it."""
    with Server(turns or [default], key) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01], daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            for connection in list(server.open_connections):
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, turns, key):
        super().__init__(("127.0.0.1", 0), Handler)
        self.turns, self.key = turns, key
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.rejections = [], []
        #: More functions that may reject a `Seen`, such as those of `rules`.
        self.rules = []
        self.connections, self.open_connections = 0, set()
        #: Set when a stream reaches its "stall", and when the client then hangs up.
        self.stalled, self.hung_up = threading.Event(), threading.Event()
        self._interjected = collections.deque()
        self._ids = itertools.count(1)
        self._signed = collections.defaultdict(dict)

    @property
    def env(self):
        """The variables that point both SDKs here."""
        keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], self.key or "test-key")
        return {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.url.removesuffix("/v1"), **keys}

    def model(self, api="chat", name="some-model", **options):
        return model_at(self.url, api, name, **{"api_key": self.key or "test-key", **options})

    def interject(self, *turns):
        self._interjected.extend(turns)

    def process_request(self, request, client_address):
        self.connections += 1
        self.open_connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.open_connections.discard(request)

    def answer(self, api, wire, data, headers):
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self.key not in (None, key):
            return None, Fail(401, f"Incorrect API key provided: {key}.")
        try:
            seen = Seen(api, json.loads(data), headers)
            _insist_on_text(seen.body)
            wire.read(seen, self._signed[api])
            for rule in self.rules:
                rule(seen)
        except (Rejected, LookupError, TypeError, ValueError) as error:
            self.rejections.append(repr(error))
            status, words = (
                getattr(error, "status", 400),
                str(error) if isinstance(error, Rejected) else repr(error),
            )
            return None, Fail(status, words, error={"type": "invalid_request_error"})
        self.requests.append(seen)
        try:
            turn = self._interjected.popleft()
        except IndexError:
            turn = self.turns[min(seen.step, len(self.turns) - 1)]
        turn = turn(seen) if callable(turn) else turn
        if isinstance(turn, Fail | Raw):
            return seen, turn
        return seen, self._numbered(seen, turn if isinstance(turn, Turn) else Turn(turn))

    def _numbered(self, seen, turn):
        parts, thought = [], None
        for part in turn.parts:
            if isinstance(part, Think):
                thought, part = part.text, attrs.evolve(part, prefix=seen.prefix)
            elif isinstance(part, Call) and part.id is None:
                part = attrs.evolve(part, id=f"call_{self.server_port}_{next(self._ids)}")
                self._signed[seen.api][part.id] = thought
            parts.append(part)
        return attrs.evolve(turn, parts=parts)


def _insist_on_text(body):
    for node in objects(body):
        for key, value in node.items():
            if isinstance(value, str):
                value.encode()  # A lone surrogate raises.
                insist("\0" not in value or key == "thinking", "NUL in a string")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        api, wire = ROUTES.get(self.path.partition("?")[0], (None, None))
        if wire is None:
            return self._fail(Fail(404, f"No route {self.path}"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen, turn = self.server.answer(api, wire, data, headers)
        if isinstance(turn, Fail):
            return self._fail(turn)
        if isinstance(turn, Raw):
            return self._stream(turn.events, content_type=turn.content_type)
        if not seen.body.get("stream"):
            return self._json(200, wire.whole(turn), {})
        rest = {None: wire.ending(turn, seen), "error": [wire.ERROR]}.get(turn.fault, [])
        return self._stream(
            [*wire.deltas(turn), *rest], turn.fault, pings=[getattr(wire, "PING", None)] * turn.pings
        )

    def _fail(self, fail):
        self._json(
            fail.status, {"type": "error", "error": {"message": fail.message, **fail.error}}, fail.headers
        )

    def _json(self, status, value, headers):
        data = json.dumps(value).encode()
        self._head(status, {"content-type": "application/json", "content-length": len(data), **headers})
        self.wfile.write(data)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, events, fault=None, content_type="text/event-stream", pings=()):
        self._head(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for ping in pings:
            self.wfile.write(_framed(ping))
            time.sleep(0.02)
        self.wfile.write(b"".join(map(_framed, events)))
        if fault == "stall":
            self.server.stalled.set()
            with contextlib.suppress(ConnectionError):
                self.rfile.read()
            self.server.hung_up.set()
        if fault in ("stall", "break"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


def _framed(event):
    """None is a comment, which is how the servers of the OpenAI formats ping."""
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
    data = b": keep-alive\n\n" if event is None else data
    return b"%x\r\n%s\r\n" % (len(data), data)
