"""Calling the app as a server would, with no socket, so that a test sees each piece and can stop taking them."""

import trio

_CHUNK = 65_536


async def call_app(app, method, path, body, query, send):
    chunks = iter(range(0, len(body) + 1, _CHUNK))

    async def receive():
        if (start := next(chunks, None)) is None:
            await trio.sleep_forever()
        end = start + _CHUNK
        return {"type": "http.request", "body": body[start:end], "more_body": end <= len(body)}

    headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]
    scope = {"type": "http", "method": method, "path": path, "query_string": query, "headers": headers}
    await app(scope, receive, send)


async def ask(app, method, path, body=b"", query=b""):
    """The reply's status, and the pieces of its body."""
    sent = []

    async def send(message):
        sent.append(message)

    await call_app(app, method, path, body, query, send)
    return sent[0]["status"], [message["body"] for message in sent[1:]]
