"""A loopback proxy before the tests' PostgreSQL, which mishandles one request on demand."""

import contextlib
import socket
import threading


class Proxy:
    """`spoil(marker, fault)` hands the next request that holds `marker` to `fault(client, server, request)`."""

    def __init__(self, url, port):
        #: Where new connections lead.
        self.port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._marker = self._fault = None
        self._deaf = set()
        self.url = url.replace(f":{port}/", f":{self._listener.getsockname()[1]}/")
        self.spoiled = threading.Event()

    def spoil(self, marker, fault):
        self._marker, self._fault = marker, fault

    def lose_the_reply(self, client, server, request):
        """A fault: the server does all that was asked, and the client is cut off in place of the reply."""
        self._deaf.add(client)
        server.sendall(request)

    def __enter__(self):
        _spawn(self._accept)
        return self

    def __exit__(self, *_):
        for one in self._sockets:
            cut(one)
            one.close()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            server = socket.create_connection(("127.0.0.1", self.port))
            self._sockets += [client, server]
            for one in (client, server):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _spawn(self._requests, client, server)
            _spawn(self._replies, client, server)

    def _requests(self, client, server):
        while request := client.recv(1 << 20):
            if self._marker is not None and self._marker in request:
                self._marker = None
                self._fault(client, server, request)
                return self.spoiled.set()
            server.sendall(request)
        return cut(server)

    def _replies(self, client, server):
        while (reply := server.recv(1 << 20)) and client not in self._deaf:
            client.sendall(reply)
        cut(client)


def cut(one):
    with contextlib.suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)


def _spawn(function, *args):
    def run():
        with contextlib.suppress(OSError):
            function(*args)

    threading.Thread(target=run, daemon=True).start()
