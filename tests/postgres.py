"""A real PostgreSQL server on loopback. `python -m tests.postgres COMMAND...` runs a command beside one.

That server syncs its commits to disk. Its URL replaces each `{url}` in the command.
"""

import atexit
import contextlib
import functools
import importlib.util
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.outside import CACHE, require

#: Arguments for `Popen`, as the servers refuse to run as root.
NOT_ROOT = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
_schemas = itertools.count()
_emptied = []


def programs():
    """The folder of PostgreSQL's programs."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    candidates = [one.parent for one in (*on_path, *debian, CACHE / "postgres/bin/initdb") if one.exists()]
    require(importlib.util.find_spec("psycopg"), "psycopg is not installed: pip install '.[postgres]'")
    return require(candidates, "PostgreSQL is not installed: run .ci/install-postgres")[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """A cluster in a temporary folder, running for as long as the `with` block lasts.

    Unless it is `durable` it never syncs, which loses nothing as long as the machine stays up.
    Given a `primary`, it is a standby of that server.
    """

    def __init__(self, *, durable=False, primary=None):
        self._programs, self._durable, self._primary = programs(), durable, primary
        self._process = self._admin = None
        self.password = primary.password if primary else secrets.token_hex(8)
        self.port = free_port()
        self.url = f"postgresql://actors:{self.password}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="actors-postgres-")))
            (self._folder / "password").write_text(self.password)
            if NOT_ROOT:
                for path in (self._folder, self._folder / "password"):
                    shutil.chown(path, "nobody")
            # SCRAM is slow on purpose, and the tests connect thousands of times.
            options = "-D data -U actors --pwfile password -A md5 -E UTF8 --locale C --no-sync"
            command = ["initdb", *options.split()]
            if self._primary:
                command = ["pg_basebackup", "-RN", "-D", "data", "-c", "fast", "-d", self._primary.url]
            assert self._spawn(*command).wait() == 0, self.log()
            stack.callback(self.stop)
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _spawn(self, program, *arguments):
        with (self._folder / "log").open("a") as log:
            command = [self._programs / program, *arguments]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **NOT_ROOT)

    def log(self):
        return (self._folder / "log").read_text()

    def start(self):
        """Return once it takes connections."""
        import psycopg

        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories="]
        settings += [] if self._durable else ["fsync=off"]
        self._process = self._spawn("postgres", "-D", "data", *(f"--{one}" for one in settings))
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psycopg.OperationalError):
                self._admin = psycopg.connect(self.url, autocommit=True)
                return
            time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}")

    def stop(self):
        """As in a crash: sessions are cut, and the next start recovers from the write-ahead log."""
        if self._admin is not None:
            self._admin.close()
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def restart(self):
        self.stop()
        self.start()

    def sql(self, statement, values=None):
        """Run one statement as the superuser, and give its rows."""
        cursor = self._admin.execute(statement, values)
        return cursor.fetchall() if cursor.description else []


@functools.cache
def shared_server():
    """This process's server. A test that stops a server starts its own."""
    server = Server().__enter__()
    atexit.register(server.__exit__)
    return server


def unmade_url():
    """The URL of a journal whose schema does not exist yet."""
    return f"{shared_server().url}?schema=test_{next(_schemas)}"


@contextlib.contextmanager
def fresh_url():
    """The URL of an empty journal. Emptying one is much cheaper than making one, so they are used again."""
    url = _emptied.pop() if _emptied else unmade_url()
    yield url
    server, schema = shared_server(), url.rpartition("=")[2]
    tables = {
        name for (name,) in server.sql("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
    }
    if tables:
        deletes = (f"DELETE FROM {schema}.{name};" for name in tables - {"counter", "actors_format"})
        server.sql(f"{''.join(deletes)} UPDATE {schema}.counter SET last_position = 0")
        _emptied.append(url)


if __name__ == "__main__":
    with Server(durable=True) as server:
        sys.exit(subprocess.call([word.replace("{url}", server.url) for word in sys.argv[1:]]))
