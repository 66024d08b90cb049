"""Where the figures were taken, and with which versions."""

import os
import platform
import re
import sqlite3
import statistics
import tempfile
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from .contenders import CONTENDERS


def describe(folder: Path, postgres: str | None) -> dict[str, str]:
    facts = {
        "processor": f"{_processor()}, {os.cpu_count()} cores",
        "memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "load before the run": f"{os.getloadavg()[0]:.2f}",
        "write and fsync of 4 KB": f"{_sync_ms(folder):.2f} ms",
        "Python": f"{platform.python_implementation()} {platform.python_version()}",
        "SQLite": sqlite3.sqlite_version,
    }
    if postgres:
        facts["PostgreSQL"] = _postgres(postgres)
    for contender in CONTENDERS.values():
        for name in contender.distributions:
            with suppress(metadata.PackageNotFoundError):
                facts[name] = metadata.version(name)
    return facts


def _processor():
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or "unknown processor"


def _sync_ms(folder):
    """Near zero, this shows that the folder is not on a disk, and that SQLite's syncs were free."""
    times = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(50):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def _postgres(url):
    try:
        import psycopg
    except ImportError:
        raise SystemExit("--postgres needs psycopg: pip install '.[postgres]'") from None
    try:
        with psycopg.connect(url, connect_timeout=10) as server:
            names = "server_version", "fsync", "synchronous_commit"
            version, fsync, commit = (server.execute(f"SHOW {name}").fetchone()[0] for name in names)
    except psycopg.OperationalError as error:
        raise SystemExit(f"--postgres: {str(error).splitlines()[0]}") from None
    except psycopg.ProgrammingError:
        # Its message may quote the password.
        raise SystemExit("--postgres: the URL cannot be parsed") from None
    return f"{version.split()[0]}, fsync {fsync}, synchronous_commit {commit}"
