"""What the conformance suite starts as the client. It hands the scenario to the test, and waits for its end.

The client itself runs in the test's process, which has already spent the seconds that the SDK takes to import.
"""

import json
import os
import socket
import sys

port, url = sys.argv[1:]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
with socket.create_connection(("127.0.0.1", int(port))) as test:
    test.sendall(json.dumps([url, context]).encode())
    test.shutdown(socket.SHUT_WR)
    test.recv(1)
