"""An empty place to store runs, made for one measurement and removed after it."""

import sqlite3
import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import attrs


@attrs.frozen
class Store:
    """`kind` is memory, sqlite or postgres; `address` is None, a path or a URL."""

    kind: str
    address: str | None = attrs.field(default=None, repr=False)

    def beside(self, name: str) -> "Store":
        """Another SQLite file in the same scratch folder, or another schema in the same scratch database."""
        if self.kind == "postgres":
            return Store("postgres", f"{self.address}{'&' if '?' in self.address else '?'}schema={name}")
        return Store("sqlite", str(Path(self.address).with_name(f"{name}.db")))

    def size(self) -> int | None:
        """The bytes in SQLite's used pages, indexes included. None for any other store."""
        if self.kind != "sqlite":
            return None
        with closing(sqlite3.connect(self.address)) as db:
            query = (
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            return db.execute(query).fetchone()[0]


@contextmanager
def scratch(kind: str, folder: Path, postgres: str | None):
    if kind == "postgres":
        with _database(postgres) as url:
            yield Store(kind, url)
    elif kind == "sqlite":
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix="scratch-") as inner:
            yield Store(kind, str(Path(inner).resolve() / "runs.db"))
    else:
        yield Store(kind)


@contextmanager
def _database(url: str):
    """A new database on the server at `url`. The one that `url` names is left as it is."""
    import psycopg

    name = f"actors_benchmark_{uuid.uuid4().hex}"
    parts = urlsplit(url)
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            yield f"postgresql://{parts.netloc}/{name}?{parts.query}".removesuffix("?")
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")
