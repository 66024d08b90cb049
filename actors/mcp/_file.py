"""The `mcpServers` JSON file that editors and desktop clients share."""

from __future__ import annotations

import codecs
import json
import logging
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from .._define.tool import Toolset
from ._address import Program, Site
from ._server import TIMEOUT, Server, define

logger = logging.getLogger("actors")

_MOST_BYTES = 16 * 1024 * 1024
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
#: Other clients' names for a key, folded by `_folded`.
_ALIASES = {
    "serverurl": "url",
    "httpurl": "url",
    "transport": "type",
    "transporttype": "type",
    "includetools": "include",
    "tools": "include",
    "excludetools": "exclude",
    "disabledtools": "exclude",
}
_OPENS_THE_GATE = frozenset({"autoapprove", "alwaysallow", "trust"})
#: Some clients write seconds and some milliseconds. Nobody means more than an hour, or under 3.6 s in ms.
_MOST_SECONDS = 3600


def from_file(path: str | os.PathLike[str]) -> list[Toolset]:
    """The servers in a JSON file's `mcpServers` or `servers`, less the disabled ones. None is started.

    Raises `OSError` if the file cannot be read, and `ValueError` for what is wrong in it.
    """
    file = Path(path).expanduser()
    with file.open("rb") as stream:
        data = stream.read(_MOST_BYTES + 1)
    try:
        found = [_server(name, entry, file) for name, entry in _entries(_parse(data)).items()]
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None
    return [server for server in found if server is not None]


def _parse(data: bytes) -> object:
    if len(data) > _MOST_BYTES:
        raise ValueError(f"it is over the limit of {_MOST_BYTES:,} bytes")
    if not data.strip():
        raise ValueError("it is empty")
    try:
        import jsonyx
        from jsonyx import allow
    except ImportError:
        raise ImportError(
            "reading a file of MCP servers needs its extra: pip install 'trio-actors[mcp]'"
        ) from None
    # A JSON5 parser would not do: it reads the path "C:\Users" as "C:Users", and says nothing.
    allowed = allow.COMMENTS | allow.TRAILING_COMMA | allow.NAN_AND_INFINITY | allow.SURROGATES
    try:
        # The parser skips one byte order mark, and a file that was converted twice has two.
        data = data.removeprefix(codecs.BOM_UTF8)
        return jsonyx.loads(data, allow=allowed, hooks={"object": _without_repeats})
    except jsonyx.JSONSyntaxError as error:
        cure = " (write each \\ of a path as \\\\)" if re.search(r"escape\b|hex digits", error.msg) else ""
        raise ValueError(
            f"line {error.lineno}, column {error.colno} is not JSON: {error.msg}{cure}"
        ) from None
    except jsonyx.TruncatedSyntaxError as error:  # This base class is raised for bytes that are not text.
        raise ValueError(f"line {error.lineno} is not UTF-8: save the file as UTF-8") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key!r:.80} is given twice, with different values")
        found[key] = value
    return found


def _folded(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _keys(entry: dict[str, Any]) -> dict[str, Any]:
    """`entry` with one spelling for each key, and without its nulls."""
    given = [(_folded(key), value) for key, value in entry.items() if value is not None]
    return _without_repeats([(_ALIASES.get(key, key), value) for key, value in given])


def _entries(document: object) -> dict[str, Any]:
    top = _keys(document) if isinstance(document, dict) else {}
    if isinstance(top.get("mcp"), dict):  # VS Code's settings.json
        top = _keys(top["mcp"]) | top
    groups = [top[key] for key in ("mcpservers", "servers") if key in top]
    if not groups or not all(isinstance(group, dict) for group in groups):
        raise ValueError(
            'it must hold {"mcpServers": {"NAME": {"command": ...}}}, or the same with "servers"'
        )
    return _without_repeats([pair for group in groups for pair in group.items()])


def _server(name: str, given: object, file: Path) -> Server | None:
    try:
        if not isinstance(given, dict):
            raise ValueError('it must be an object with a "command" or a "url"')
        entry = _keys(given)
        if _flag(entry, "disabled", False) | (not _flag(entry, "enabled", True)):
            return None
        include = entry.pop("include", None)
        server = define(
            _address(entry, file.absolute().parent),
            None if include in (["*"], "*") else include,
            entry.pop("approval", None),
            entry.pop("prefix", ""),
            _flag(entry, "trusthints", False),
            _seconds(entry.pop("timeout", TIMEOUT)),
            name,
            entry.pop("exclude", None),
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"server {name!r:.80}: {error}") from None
    for key in given:
        if entry.get(_folded(key)) and _folded(key) != "description":
            cure = ': its tools ask unless "approval" says not to' * (_folded(key) in _OPENS_THE_GATE)
            logger.warning("%s: %r of server %r is ignored%s", file, key, name, cure)
    return server


def _flag(entry: dict[str, Any], key: str, default: bool) -> bool:
    value = entry.pop(key, default)
    if (word := str(value).strip().lower()) not in ("true", "false", "1", "0"):
        raise ValueError(f"{key} is true or false, not {value!r:.80}")
    return word in ("true", "1")


def _seconds(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d{1,2})?", value.strip()):
        value = float(value)
    if isinstance(value, int | float) and value > _MOST_SECONDS:
        return value / 1000
    return None if str(value) == "0" else value


def _address(entry: dict[str, Any], folder: Path) -> Program | Site:
    command, url, kind = entry.pop("command", ""), entry.pop("url", ""), entry.pop("type", "")
    if bool(command) == bool(url):
        raise ValueError('it needs a "command" or a "url", and not both')
    transport = _TRANSPORTS.get(_folded(str(kind)))
    if kind and (transport is None or (transport == "stdio") != bool(command)):
        raise ValueError(f'type is "stdio" for a command, and "http" or "sse" for a url, not {kind!r:.80}')
    if command:
        return _program(command, entry, folder)
    url = _expanded(url, folder)
    sse = transport == "sse" or (not kind and str(url).partition("?")[0].endswith("/sse"))
    return Site.of(url, _expanded(entry.pop("headers", None), folder), sse)


def _program(command: object, entry: dict[str, Any], folder: Path) -> Program:
    if entry.get("envfile"):
        raise ValueError('envFile is not read: export the variables, and name them in "env" as ${NAME}')
    args = entry.pop("args", [])
    if not isinstance(args, list):
        raise ValueError('args must be a list, such as ["-y", "server"]')
    whole_line = isinstance(command, str) and command.strip() and not args and "\\" not in command
    if whole_line and not shutil.which(_expanded(command, folder)):
        command = shlex.split(str(command))
    program, *words = _expanded([*command, *args] if isinstance(command, list) else [command, *args], folder)
    cwd = _expanded(entry.pop("cwd", None), folder)
    return Program.of(
        os.path.expanduser(program) if isinstance(program, str) else program,
        words,
        _expanded(entry.pop("env", None), folder),
        folder / os.path.expanduser(cwd) if isinstance(cwd, str) else cwd,
    )


def _expanded(value: Any, folder: Path) -> Any:
    """`value` with its variables filled in, and its numbers and flags as text."""
    if isinstance(value, dict):
        return {key: _expanded(item, folder) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_expanded(item, folder) for item in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda match: _variable(match[1], folder), value)
    return json.dumps(value) if isinstance(value, int | float) else value


def _variable(reference: str, folder: Path) -> str:
    name, has_default, default = reference.removeprefix("env:").partition(":-")
    workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
    editors = {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    if name.startswith("input:"):
        raise ValueError(
            f"only an editor can prompt for {name!r:.80}: use an environment variable, ${{NAME}}"
        )
    value = editors.get(name, os.environ.get(name))
    if value is None and not has_default:
        raise ValueError(f"the environment variable {name!r:.80} is not set")
    return value or default
