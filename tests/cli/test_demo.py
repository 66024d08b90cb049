import os
from pathlib import Path

import pytest

from tests.models.wire import Call, serve


@pytest.fixture
def folder():
    Path("secret.txt").write_text("the secret")
    Path("notes/deep").mkdir(parents=True)
    Path("notes/deep/plan.txt").write_text("Plant the beans")
    Path("notes/.env").write_text("the secret")
    Path("notes/photo.png").write_bytes(b"\x89PNG\0")
    Path("notes/link.txt").symlink_to("../secret.txt")
    Path("notes/up").symlink_to("..")
    Path("notes/dangling.md").symlink_to("../made.md")
    os.mkfifo("notes/pipe")
    return Path("notes")


def test_it_summarises_what_is_there_after_approval(cli, folder):
    waiting = cli("demo", folder, "--run-id", "r")
    assert (waiting.code, (folder / "SUMMARY.md").exists()) == (3, False)
    assert "The model is scripted" in waiting.err
    assert cli("demo", "--resume", "r").code == 2
    assert cli("demo", folder, "--resume", "r", stdin="y\n").code == 0
    assert (folder / "SUMMARY.md").read_text().splitlines()[2:] == [
        "- photo.png: not read as text",
        "- deep/plan.txt: starts with 'Plant the beans'",
    ]


def test_it_needs_no_folder_and_replaces_nothing(cli):
    assert cli("demo", stdin="y\n").code == cli("demo", stdin="y\n").code == 0
    assert "no files" in Path("SUMMARY.md").read_text()
    assert "SUMMARY.md" in Path("SUMMARY-2.md").read_text()


def test_a_denial_writes_nothing(cli):
    assert "No summary was written" in cli("demo", stdin="n\n").out
    assert not Path("SUMMARY.md").exists()


def test_a_model_cannot_leave_the_folder_or_replace_a_file(cli, folder):
    reads = [
        "../secret.txt",
        str(Path("secret.txt").resolve()),
        "link.txt",
        "up/secret.txt",
        ".env",
        "pipe",
        "a\0",
    ]
    writes = [
        "../made.md",
        "up/made.md",
        "dangling.md",
        "link.txt",
        "deep/plan.txt",
        ".hook",
        "j.db-journal",
        "",
    ]
    step = [Call("read_file", {"path": path}) for path in reads]
    step += [Call("write_file", {"path": path, "text": "new"}) for path in writes]
    with serve(step, "Done.") as server:
        ran = cli(
            "demo",
            folder,
            "--model",
            "m",
            "--base-url",
            server.url,
            "--journal",
            "notes/j.db",
            stdin="y\n" * 8,
        )
    assert ran.code == 0
    assert "scripted" not in ran.err
    assert [result.startswith('{"error"') for result in server.requests[-1].results] == [True] * len(step)
    assert "the secret" not in str(server.requests[-1].results)
    assert sorted(os.listdir()) == ["notes", "secret.txt"]
    assert (Path("secret.txt").read_text(), (folder / "deep/plan.txt").read_text()) == (
        "the secret",
        "Plant the beans",
    )
