"""A server on loopback that takes webhooks, and what Apprise posts for json://."""

import contextlib
import http.server
import json
import queue
import threading

import anyio
from standardwebhooks.webhooks import Webhook

SECRET = "whsec_" + "c2VjcmV0" * 5
PATIENCE = 60


class Server(http.server.ThreadingHTTPServer):
    """It answers with each of `statuses` in turn and then with `status`, once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hook"
        self.requests = queue.Queue()
        self.statuses, self.status = [], 200
        self.answering = threading.Event()
        self.answering.set()

    def next_request(self):
        return self.requests.get(timeout=PATIENCE)

    def next_webhook(self):
        """The payload, as Standard Webhooks' own verifier gives it, with its id added."""
        headers, body = self.next_request()
        return {"id": headers["webhook-id"], **Webhook(SECRET).verify(body, headers)}

    async def webhook(self):
        return await anyio.to_thread.run_sync(self.next_webhook)

    async def message(self):
        return json.loads((await anyio.to_thread.run_sync(self.next_request))[1])

    def webhooks(self):
        """Those that have come."""
        return [self.next_webhook() for _ in range(self.requests.qsize())]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status = server.statuses.pop(0) if server.statuses else server.status
        server.requests.put((dict(self.headers), body))
        server.answering.wait(PATIENCE)
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Location", self.path)
            self.end_headers()

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()
