import os
import sys
import tempfile

import pytest

from actors.cli import main
from tests.cli.driving import Outcome, Process

_SETTINGS = ("ACTORS_JOURNAL", "ACTORS_TOKEN", "ACTORS_USERS")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "ACTORS_NOTIFY")) or name in _SETTINGS:
            monkeypatch.delenv(name)


@pytest.fixture
def cli(capfd, monkeypatch):
    """Run a command in this process."""

    def run(*words, stdin=""):
        with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
            file.write(stdin)
            file.seek(0)
            monkeypatch.setattr(sys, "stdin", file)
            code = main([str(word) for word in words])
        return Outcome(code, *capfd.readouterr())

    return run


@pytest.fixture
def spawn():
    """Start a command in a process of its own."""
    started = []

    def start(*words, **options):
        started.append(Process(words, **options))
        return started[-1]

    yield start
    for process in started:
        process.close()
