import json
import sys
from pathlib import Path

import pytest

from actors.mcp import from_file, http, stdio


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "mcp.json").write_bytes(text.encode(encoding))
        return from_file(tmp_path / "mcp.json")

    return read


def one(**entry):
    return json.dumps({"mcpServers": {"a": entry}}, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_unicode_encoding_is_read(read, encoding):
    assert read(one(command="x", args=["café"]), encoding) == [stdio("x", "café", name="a")]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_line_ending_ends_a_comment_and_counts_as_one_line(read, newline):
    assert read(f"// mine{newline}{one(command='x')} // the end") == [stdio("x", name="a")]
    with pytest.raises(ValueError, match="line 3, column 6 is not JSON"):
        read(newline.join(["{ /* é", "*/", '"é": oops}']))


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "jsonyx", None)
    with pytest.raises(ImportError, match=r"trio-actors\[mcp\]"):
        read(one(command="x"))


def test_vs_codes_form_is_read_with_its_comments_and_variables(read, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "${NOT_AGAIN}")
    text = """{ // mine\r
      "inputs": [],
      "servers": {
        /* a */ "a": {"type": "stdio", "command": "x", "args": ["${workspaceFolder}", "/*,]*/",], "cwd": "sub"},
        "b": {"type": "http", "url": "https://b.test/${UNSET:-mcp}", "headers": {"A": "Bearer ${env:TOKEN}"}},
        "c": {"command": "${UNSET}", "disabled": true},
      },
    }"""
    assert read(text) == [
        stdio("x", tmp_path, "/*,]*/", cwd=tmp_path / "sub", name="a"),
        http("https://b.test/mcp", headers={"A": "Bearer ${NOT_AGAIN}"}, name="b"),
    ]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"command": "npx -y 'a b'"}, stdio("npx", "-y", "a b", name="a")),
        ({"command": "x", "args": [80], "env": {"A": True}}, stdio("x", "80", env={"A": "true"}, name="a")),
        ({"command": "x", "args": None, "disabled": "false"}, stdio("x", name="a")),
        ({"command": "x", "timeout": 60}, stdio("x", timeout=60, name="a")),
        ({"command": "x", "timeout": 60_000}, stdio("x", timeout=60, name="a")),
        (
            {"command": "x", "prefix": "p", "includeTools": ["t"]},
            stdio("x", prefix="p", include=["t"], name="a"),
        ),
        ({"command": "x", "approval": {"t": False}}, stdio("x", approval={"t": False}, name="a")),
        ({"command": "x", "effects": {"t": "read"}}, stdio("x", effects={"t": "read"}, name="a")),
        ({"command": "x", "trustHints": True}, stdio("x", trust_hints=True, name="a")),
        ({"serverUrl": "http://a.test", "type": "streamable-http"}, http("http://a.test", name="a")),
        ({"url": "http://a.test/sse"}, http("http://a.test/sse", sse=True, name="a")),
    ],
)
def test_other_clients_spellings_are_read(read, entry, expected, caplog):
    assert read(one(**entry)) == [expected]
    assert not caplog.text


@pytest.mark.parametrize(
    ("entry", "args", "env"),
    [
        ({"args": ["$OUTER"], "env": {"A": "$OUTER"}}, ["out"], {"A": "out"}),
        (
            {"args": ["$UNSET", "echo $OUTER", "$OUTER$1", "$"]},
            ["$UNSET", "echo $OUTER", "$OUTER$1", "$"],
            {},
        ),
        ({"args": ["Key:${A}", "$A"], "env": {"A": "${OUTER}!"}}, ["Key:out!", "out!"], {"A": "out!"}),
        ({"args": ["${OUTER}", "${env:OUTER}"], "env": {"OUTER": 1}}, ["1", "out"], {"OUTER": "1"}),
        ({"args": ["${OUTER}"], "env": {"OUTER": "${OUTER}:more"}}, ["out:more"], {"OUTER": "out:more"}),
        ({"env": {"B": "${A}/b", "A": "${OUTER}/a"}}, [], {"A": "out/a", "B": "out/a/b"}),
    ],
)
def test_a_variable_may_be_bare_or_come_from_the_entrys_own_env(read, monkeypatch, entry, args, env):
    monkeypatch.setenv("OUTER", "out")
    assert read(one(command="x", **entry)) == [stdio("x", *args, env=env, name="a")]


def test_a_url_and_its_headers_take_the_same_variables(read, monkeypatch):
    monkeypatch.setenv("SITE", "http://a.test")
    text = one(url="$SITE", headers={"A": "Bearer ${KEY}"}, env={"KEY": "k"})
    assert read(text) == [http("http://a.test", headers={"A": "Bearer k"}, name="a")]


def test_servers_need_no_wrapper(read):
    text = '{"$schema": "s", "mcp": {"command": "x"}, "a-b": {"serverUrl": "http://a.test"}, "a_b": {"command": "y"}}'
    assert read(text) == [stdio("x", name="mcp"), http("http://a.test", name="a-b"), stdio("y", name="a_b")]
    lone = '{"command": "x", "env": {"URL": "http://a.test"}}'
    assert read(lone) == [stdio("x", env={"URL": "http://a.test"}, name="mcp")]


def saved(file, **entry):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(one(**entry))
    return from_file(file)


@pytest.mark.parametrize("place", [".vscode/mcp.json", ".gemini/settings.json", ".kiro/settings/mcp.json"])
def test_paths_in_a_clients_folder_start_at_the_projects_root(tmp_path, place):
    (tmp_path / "my server").touch(0o755)
    for entry, expected in [
        ({"command": "x", "cwd": "./tools"}, stdio("x", cwd=tmp_path / "tools", name="a")),
        ({"command": "x", "args": ["${workspaceFolder}"]}, stdio("x", tmp_path, cwd=tmp_path, name="a")),
        ({"command": "./my server"}, stdio("./my server", cwd=tmp_path, name="a")),
    ]:
        assert saved(tmp_path / place, **entry) == [expected]


def test_the_home_folder_is_no_project_and_another_dot_folder_is_no_clients(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert saved(tmp_path / ".cursor/mcp.json", command="x") == [stdio("x", cwd=Path.cwd(), name="a")]
    own = tmp_path / "work/.dotfiles"
    assert saved(own / "mcp.json", command="x", cwd="sub") == [stdio("x", cwd=own / "sub", name="a")]


@pytest.mark.parametrize("key", ["autoApprove", "alwaysAllow", "trust"])
def test_another_clients_approval_key_opens_nothing_and_says_so(read, key, caplog):
    assert read(one(command="x", **{key: ["write"]})) == [stdio("x", name="a")]
    assert f"'{key}' of server 'a' is ignored" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("[]", "mcpServers"),
        ('{"mcpServers": []}', "mcpServers"),
        ('{\n"a": "C:\\Users"}', r"line 2, column 9 is not JSON.*path"),
        ('{"a": "C:\\users"}', r"line 1, column \d+ is not JSON.*path"),
        ('{"servers": {} /* hidden', "line 1, column 16 is not JSON: Unterminated comment"),
        ('{"servers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' is given twice"),
        ('{"servers": {"a": 1}}', "server 'a': it must be an object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"editor": {"tabs": 2}}', "mcpServers"),
        ('{"a": {"command": "x"}, "b": {"comand": "y"}}', "server 'b': it needs"),
        (one(command="x", env={"UNSET": "${B}", "B": "${UNSET}"}), "'UNSET' is not set"),
        (one(), '"command" or a "url"'),
        (one(command="x", args="-y hidden"), "args must be a list"),
        (one(command="x", env=["A=hidden"]), "env must map"),
        (one(command="x", env={"A": "${UNSET}"}), "'UNSET' is not set"),
        (one(command="x", env={"A": "${input:key}"}), "only an editor"),
        (one(command="x", envFile=".env"), "envFile"),
        (one(command="x", disabled="maybe"), "disabled is true or false"),
        (one(command="x", approval="false"), "approval"),
        (one(command="x", timeout=False), "timeout"),
        (one(command="x", timeout=float("nan")), "timeout must be a number"),
        (one(url="ws://hidden.test"), "must be http"),
        (one(url="http://a.test", type="stdio"), "type is"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_fault_is_one_line_that_names_the_file_and_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=rf"mcp\.json: .*{cause}") as caught:
        read(text)
    assert "\n" not in str(caught.value) and "hidden" not in str(caught.value)


def test_a_missing_file_and_a_legacy_encoding_are_named(read, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none\.json"):
        from_file(tmp_path / "none.json")
    with pytest.raises(ValueError, match="line 1 is not UTF-8"):
        read(one(command="café"), "cp1252")
