import concurrent.futures
import hashlib
import json
import os
from pathlib import Path

import pytest

from actors import _users

FILE = Path("users.json")
HASH = "0" * 64


def test_a_token_is_shown_once_and_only_its_hash_is_stored(cli):
    token = cli("users", "add", "ann", "--role", "finance", "--role", "legal").out.strip()
    other = cli("users", "add", "Zoë Li", "--read-only").out.strip()
    assert len(token) > 40 and token != other
    assert token not in FILE.read_text()
    assert hashlib.sha256(token.encode()).hexdigest() in FILE.read_text()
    assert (FILE.stat().st_mode & 0o777, os.listdir()) == (0o600, ["users.json"])
    assert cli("users", "list").out.splitlines() == [
        "NAME    ACCESS  ROLES",
        "ann     full    finance, legal",
        "Zoë Li  read",
    ]
    assert cli("users", "remove", "ann").out == "removed ann\n"
    assert cli("users", "list", "--json").json == [{"name": "Zoë Li", "roles": [], "read_only": True}]


def test_replacing_someone_gives_a_new_token_and_the_new_roles(cli):
    cli("users", "add", "ann", "--role", "finance")
    [before] = _users.read(FILE)
    cli("users", "add", "ann").refused("already", "--replace")
    token = cli("users", "add", "ann", "--replace", "--role", "legal").out.strip()
    [after] = _users.read(FILE)
    assert (after.roles, after.token_sha256) == (["legal"], _users.digest(token))
    assert before.token_sha256 != after.token_sha256


def test_a_change_keeps_the_files_mode_and_a_link_to_it(cli, monkeypatch):
    cli("users", "add", "ann", "--users", "real.json")
    os.chmod("real.json", 0o640)
    os.symlink("real.json", "link.json")
    monkeypatch.setenv("ACTORS_USERS", "link.json")
    cli("users", "add", "bob")
    assert os.path.islink("link.json")
    assert os.stat("real.json").st_mode & 0o777 == 0o640
    assert [one.name for one in _users.read("real.json")] == ["ann", "bob"]


def test_changes_at_the_same_moment_all_hold():
    _users.add(FILE, "leaver")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        changes = [pool.submit(_users.add, FILE, f"user {number}") for number in range(8)]
        changes.append(pool.submit(_users.remove, FILE, "leaver"))
    assert [change.exception() for change in changes] == [None] * 9
    assert sorted(one.name for one in _users.read(FILE)) == [f"user {number}" for number in range(8)]


def test_a_write_that_fails_leaves_the_file_as_it_was(cli, monkeypatch):
    def full(descriptor):
        raise OSError("no space left")

    cli("users", "add", "ann")
    before = FILE.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    cli("users", "add", "bob").refused("no space left", code=1)
    assert (FILE.read_bytes(), os.listdir()) == (before, ["users.json"])


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["add", "ANN"], "two spellings of one name"),
        (["add", "ann "], "no space at either end"),
        (["add", "a\u202enn"], "control character"),
        (["add", ""], "1 to 200 characters"),
        (["add", "bob", "--role", "finance,legal"], "no comma"),
        (["add", "bob", "--users", "nowhere/users.json"], "cannot write in"),
        (["add"], "takes a NAME"),
        (["list", "ann"], "takes no NAME"),
        (["remove", "bob"], "no user 'bob'"),
        (["remove", "ann", "--role", "finance"], "options of `actors users add`"),
        (["list", "--users", "other.json"], "no users file other.json"),
    ],
)
def test_bad_input_changes_nothing(cli, words, phrase):
    cli("users", "add", "ann")
    before = FILE.read_bytes()
    cli("users", *words).refused(phrase)
    assert (FILE.read_bytes(), os.listdir()) == (before, ["users.json"])


def entry(**fields):
    return json.dumps({"users": {"ann": {"token_sha256": HASH, **fields}}})


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("ann = 1", "is not JSON"),
        ('{"name": "shop"}', "must be one object"),
        ('{"users": {"ann": {}}}', "token_sha256"),
        ('{"users": {}, "users": {}}', "'users' is given twice"),
        (entry(role=["finance"]), "for 'ann', the key 'role'"),
        (entry(roles="finance"), "is a list"),
        (entry(read_only="false"), "true or false"),
        (entry(token_sha256="a token"), "64 hexadecimal digits"),
        (json.dumps({"users": {name: {"token_sha256": HASH} for name in "ab"}}), "the same token"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause_and_is_not_overwritten(cli, text, phrase):
    FILE.write_text(text)
    cli("users", "add", "bob").refused("users.json", phrase)
    assert FILE.read_text() == text


def test_a_file_that_anyone_may_write_is_refused(cli):
    cli("users", "add", "ann")
    FILE.chmod(0o666)
    cli("users", "list").refused("chmod 600")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_edited_on_windows_is_read(cli, encoding):
    FILE.write_text(entry(roles=["Rückgabe"]).replace(",", ",\r\n"), encoding)
    assert cli("users", "list", "--json").json == [{"name": "ann", "roles": ["Rückgabe"], "read_only": False}]
