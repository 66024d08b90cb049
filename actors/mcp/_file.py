"""The `mcpServers` JSON file that editors and desktop clients share.

It has no specification, and each client spells its keys in its own way. A user's file should work here as it is, so
the spellings are folded into one, and an entry then goes through the same `define` as `stdio` and `http` do. A key that
is not understood is reported. None of the keys by which other clients skip an approval is obeyed.
"""

from __future__ import annotations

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
from ._variables import Variables

logger = logging.getLogger("actors")

_MOST_BYTES = 16 * 1024 * 1024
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
#: The folders in which clients keep a project's servers. Paths in such a file start at the project's root.
_CLIENT_FOLDER = re.compile(
    r"\.(vscode|vs|idea|zed|cursor|windsurf|trae|kiro|junie|roo|cline|kilo|kilocode|continue|augment"
    r"|gemini|qwen|claude|codex|copilot|github|amazonq|amp|factory|opencode|warp|agents|ai|mcp)"
)
#: Some clients write seconds and some milliseconds. Nobody means more than an hour, or under 3.6 s in ms.
_MOST_SECONDS = 3600


def from_file(path: str | os.PathLike[str]) -> list[Toolset]:
    """The servers in a JSON file, less the disabled ones. None is started.

    Raises `OSError` if the file cannot be read, and `ValueError` for what is wrong in it.
    """
    file = Path(path).expanduser()
    with file.open("rb") as stream:
        data = stream.read(_MOST_BYTES + 1)
    try:
        found = [_server(name, entry, file) for name, entry in _entries(_parse(data), file).items()]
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


def _entries(document: object, file: Path) -> dict[str, Any]:
    """The servers by name, whichever key wraps them, if any does. A lone one is named after the file."""
    top = document if isinstance(document, dict) else {}
    # VS Code's settings.json has them one level down.
    levels = [
        top,
        *(value for key, value in top.items() if _folded(key) == "mcp" and isinstance(value, dict)),
    ]
    groups = [
        value
        for level in levels
        for key, value in level.items()
        if _folded(key) in ("mcpservers", "servers") and value is not None
    ]
    if not groups and _is_server(top):
        return {file.stem: top}
    if not groups and any(map(_is_server, top.values())):
        return {name: entry for name, entry in top.items() if isinstance(entry, dict)}
    if not groups or not all(isinstance(group, dict) for group in groups):
        raise ValueError(
            'it must hold {"mcpServers": {"NAME": {"command": ...}}}, or the same with "servers" or neither'
        )
    return _without_repeats([pair for group in groups for pair in group.items()])


def _is_server(entry: object) -> bool:
    pairs = entry.items() if isinstance(entry, dict) else ()
    keys = (_folded(key) for key, value in pairs if isinstance(value, str | list))
    return any(_ALIASES.get(key, key) in ("command", "url") for key in keys)


def _project_root(file: Path) -> Path | None:
    """The project that `file` is for, if it is in a client's folder, as `.kiro/settings/mcp.json` is."""
    folder = file.absolute().parent
    if folder.name in ("settings", "mcp", "mcpServers"):
        folder = folder.parent
    if not _CLIENT_FOLDER.fullmatch(folder.name):
        return None
    # A file in the home folder is for whichever project is open.
    return Path.cwd() if folder.parent == Path(os.path.expanduser("~")) else folder.parent


def _server(name: str, given: object, file: Path) -> Server | None:
    try:
        if not isinstance(given, dict):
            raise ValueError('it must be an object with a "command" or a "url"')
        entry = _keys(given)
        if _flag(entry, "disabled", False) | (not _flag(entry, "enabled", True)):
            return None
        include = entry.pop("include", None)
        server = define(
            _address(entry, file),
            None if include in (["*"], "*") else include,
            entry.pop("approval", None),
            entry.pop("prefix", ""),
            _flag(entry, "trusthints", False),
            _seconds(entry.pop("timeout", TIMEOUT)),
            name,
            entry.pop("background", None),
            entry.pop("effects", None),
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


def _address(entry: dict[str, Any], file: Path) -> Program | Site:
    command, url, kind = entry.pop("command", ""), entry.pop("url", ""), entry.pop("type", "")
    if bool(command) == bool(url):
        raise ValueError('it needs a "command" or a "url", and not both')
    transport = _TRANSPORTS.get(_folded(str(kind)))
    if kind and (transport is None or (transport == "stdio") != bool(command)):
        raise ValueError(f'type is "stdio" for a command, and "http" or "sse" for a url, not {kind!r:.80}')
    root = _project_root(file)
    variables = Variables(root or file.absolute().parent, entry.pop("env", None))
    if command:
        return _program(command, entry, variables, root)
    url = variables.expand(url)
    sse = transport == "sse" or (not kind and str(url).partition("?")[0].endswith("/sse"))
    return Site.of(url, variables.expand(entry.pop("headers", None)), sse)


def _program(command: object, entry: dict[str, Any], variables: Variables, root: Path | None) -> Program:
    if entry.get("envfile"):
        raise ValueError('envFile is not read: export the variables, and name them in "env" as ${NAME}')
    args = entry.pop("args", [])
    if not isinstance(args, list):
        raise ValueError('args must be a list, such as ["-y", "server"]')
    cwd = variables.expand(entry.pop("cwd", None))
    if isinstance(cwd, str):
        cwd = variables.workspace / os.path.expanduser(cwd)
    elif cwd is None:
        cwd = root
    whole_line = isinstance(command, str) and command.strip() and not args and "\\" not in command
    if whole_line and not _is_program(variables.expand(command), cwd):
        command = shlex.split(str(command))
    program, *words = variables.expand([*command, *args] if isinstance(command, list) else [command, *args])
    program = os.path.expanduser(program) if isinstance(program, str) else program
    return Program.of(program, words, variables.env(), cwd)


def _is_program(command: str, cwd: object) -> bool:
    """Whether `command` is one path, which may have spaces in it, and not a whole command line."""
    path = os.path.expanduser(command)
    return bool(shutil.which(path) or (isinstance(cwd, Path) and shutil.which(cwd / path)))
