import compileall
import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest

from tests.outside import ROOT, require
from tests.postgres import shared_server

from . import shop

#: The last commit that wrote format 1.
FORMAT_1 = "b03fbfa"


class Release:
    """Runs programs on the `actors` package that is in `folder`."""

    def __init__(self, folder, processes):
        self._options = {"cwd": folder, "env": {**os.environ, "PYTHONPATH": str(folder)}, "text": True}
        self._processes = processes

    def run(self, *arguments):
        return subprocess.run([sys.executable, *arguments], **self._options).returncode

    def spawn(self, *arguments):
        """A part of `shop`, which goes on past its pause when its input is closed."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, shop.__file__, *arguments], **pipes, **self._options)
        self._processes.enter_context(process)
        self._processes.callback(process.kill)
        return process

    def paused(self, *arguments):
        process = self.spawn(*arguments)
        assert process.stdout.readline() == "ready\n"
        return process


@pytest.fixture(scope="session")
def format_1_source(tmp_path_factory):
    folder, command = tmp_path_factory.mktemp("format-1"), ["git", "archive", FORMAT_1, "actors"]
    archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True).stdout
    require(archive, f"the commit {FORMAT_1} is missing: run the tests in a full clone")
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder


@pytest.fixture
def old(format_1_source):
    with contextlib.ExitStack() as processes:
        yield Release(format_1_source, processes)


@pytest.fixture
def new():
    with contextlib.ExitStack() as processes:
        yield Release(ROOT, processes)


class SQLite:
    def __init__(self, template, folder):
        self.journal, self.spare = str(shutil.copy(template, folder)), str(folder / "spare.db")

    def _query(self, journal, sql):
        with contextlib.closing(sqlite3.connect(journal)) as db:
            return db.execute(sql).fetchall()

    def shape(self, journal):
        """The format's number, the columns and the indexes."""
        return [
            self._query(journal, sql)
            for sql in (
                "PRAGMA user_version",
                "SELECT m.name, p.* FROM sqlite_master m, pragma_table_info(m.name) p ORDER BY 1, 2",
                "SELECT name, tbl_name, sql FROM sqlite_master WHERE type <> 'table' ORDER BY 1",
            )
        ]

    def rows(self):
        tables = self._query(self.journal, "SELECT name FROM sqlite_master WHERE type = 'table'")
        return {name: set(self._query(self.journal, f"SELECT * FROM {name}")) for (name,) in tables}


def url_of(database):
    return f"{shared_server().url.rpartition('/')[0]}/{database}"


class Postgres:
    def __init__(self, template):
        import psycopg

        shared_server().sql(f"CREATE DATABASE upgraded TEMPLATE {template}")
        self.journal, self.spare = (f"{url_of('upgraded')}?schema={name}" for name in ("actors", "spare"))
        self._connection = psycopg.connect(url_of("upgraded"), autocommit=True)

    def close(self):
        self._connection.close()
        shared_server().sql("DROP DATABASE upgraded WITH (FORCE)")

    def _sql(self, statement):
        return self._connection.execute(statement).fetchall()

    def shape(self, journal):
        schema = journal.rpartition("=")[2]
        return [
            self._sql(sql)
            for sql in (
                f"SELECT * FROM {schema}.actors_format",
                "SELECT table_name, ordinal_position, column_name, data_type, collation_name, is_nullable,"
                f" column_default FROM information_schema.columns WHERE table_schema = '{schema}' ORDER BY 1, 2",
                f"SELECT replace(indexdef, '{schema}.', '') FROM pg_indexes WHERE schemaname = '{schema}' ORDER BY 1",
            )
        ]

    def rows(self):
        tables = self._sql("SELECT tablename FROM pg_tables WHERE schemaname = 'actors'")
        return {name: set(self._sql(f"SELECT * FROM actors.{name}")) for (name,) in tables}

    def listeners(self, what="pid"):
        return self._sql(
            f"SELECT {what} FROM pg_stat_activity WHERE datname = 'upgraded' AND query ~ '^LISTEN'"
        )


@pytest.fixture(scope="session")
def sqlite_template(format_1_source, tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "runs.db"
    assert Release(format_1_source, None).run(shop.__file__, "fill", path) == 0
    return path


@pytest.fixture(scope="session")
def postgres_template(format_1_source):
    shared_server().sql("CREATE DATABASE format_1")
    assert Release(format_1_source, None).run(shop.__file__, "fill", url_of("format_1")) == 0
    return "format_1"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """Its `journal` is of format 1, as `shop.fill` leaves it. Its `spare` has not been made."""
    template = request.getfixturevalue(f"{request.param}_template")
    if request.param == "sqlite":
        yield SQLite(template, tmp_path)
    else:
        with contextlib.closing(Postgres(template)) as database:
            yield database
