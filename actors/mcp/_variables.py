"""Filling in the variables in one server's entry of the JSON file."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import attrs

_BRACED = re.compile(r"\$\{([^{}]*)\}")
_BARE = re.compile(r"\$([A-Za-z_]\w*)", re.ASCII)


@attrs.frozen(repr=False)
class Variables:
    """The editors' variables, then those of the entry's own `env`, then the environment's."""

    workspace: Path
    _env: Any

    def env(self) -> Any:
        """The entry's `env`, filled in. A value may name the others, and in `"PATH": "${PATH}:x"` the outer one."""
        if not isinstance(self._env, dict):
            return self._env
        return {name: self.expand(value, name) for name, value in self._env.items() if value is not None}

    def expand(self, value: Any, within: str | None = None) -> Any:
        """`value` with its variables filled in, and its numbers and flags as text."""
        if isinstance(value, dict):
            return {key: self.expand(item, within) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [self.expand(item, within) for item in value]
        if not isinstance(value, str):
            return json.dumps(value) if isinstance(value, int | float) else value
        # A password or a shell script may hold a `$` too, so only a whole value that names a variable is one.
        if bare := _BARE.fullmatch(value):
            found = self._lookup(bare[1], within)
            return value if found is None else found
        return _BRACED.sub(lambda match: self._braced(match[1], within), value)

    def _braced(self, reference: str, within: str | None) -> str:
        name, has_default, default = reference.removeprefix("env:").partition(":-")
        if name.startswith("input:"):
            raise ValueError(
                f"only an editor can prompt for {name!r:.80}: use an environment variable, ${{NAME}}"
            )
        if reference.startswith("env:") and name in os.environ:
            return os.environ[name] or default
        editors = {
            "workspaceFolder": str(self.workspace),
            "workspaceFolderBasename": self.workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        value = editors[name] if name in editors else self._lookup(name, within)
        if value is None and not has_default:
            raise ValueError(f"the environment variable {name!r:.80} is not set")
        return value or default

    def _lookup(self, name: str, within: str | None) -> str | None:
        """`within` is the name in `env` whose value is being filled in."""
        if name == within or not isinstance(self._env, dict) or self._env.get(name) is None:
            return os.environ.get(name)
        # Values of `env` see each other only one step deep, so they can neither loop nor grow without bound.
        variables = self if within is None else Variables(self.workspace, None)
        return str(variables.expand(self._env[name], name))
