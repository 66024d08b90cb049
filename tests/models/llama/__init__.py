"""llama.cpp's server with a small real model, as `.ci/install-llama` leaves them."""

import contextlib
import http.client
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.outside import CACHE, require

PROGRAM = CACHE / "llama" / "bin" / "llama-server"
MODEL = CACHE / "smollm2-135m-instruct.gguf"
TEMPLATE = Path(__file__).with_name("template.jinja")


@contextlib.contextmanager
def llama_server(context=2048):
    """Run the server on loopback for the block, and give its base URL. The model knows `refund(order)`."""
    require(PROGRAM.exists() and MODEL.exists(), "llama.cpp and its model are missing: run .ci/install-llama")
    port = _free_port()
    command = [PROGRAM, "--model", MODEL, "--jinja", "--chat-template-file", TEMPLATE]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1"]
    command += ["--ctx-size", str(context), "--temp", "0", "--n-predict", "64", "--no-warmup"]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not _is_ready(port):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"llama-server exited:\n{log.read().decode()[-2000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_ready(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
