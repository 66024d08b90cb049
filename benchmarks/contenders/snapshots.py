"""A store for the peers that have none: one row for each run, replaced at the pause and at the end."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager


@contextmanager
def open_snapshots(store):
    """Give `await save(run, data)`, which commits off the event loop; or None for the memory store."""
    if store.kind == "memory":
        yield None
        return

    def write(run, data):
        db.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", (run, data))

    def save(run, data):
        return asyncio.get_running_loop().run_in_executor(thread, write, run, data)

    db = sqlite3.connect(store.address, check_same_thread=False, isolation_level=None)
    with closing(db), ThreadPoolExecutor(1) as thread:
        db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "CREATE TABLE snapshots (run TEXT PRIMARY KEY, data BLOB)"
        )
        yield save
