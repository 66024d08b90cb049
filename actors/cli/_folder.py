"""The demo's file tools. They reach nothing outside their folder, nothing hidden, and replace nothing."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import actors

_MAX_LISTED = 200
_MAX_READ = 20_000


class Folder:
    """`journal` and the files beside it that start with its name are hidden too."""

    def __init__(self, root: Path, journal: Path) -> None:
        self.root = root.resolve()
        self._journal = journal.resolve()

    def tools(self) -> list[actors.Tool[Any, Any]]:
        @actors.tool(effect="read")
        def list_files() -> list[str]:
            """List the files in the folder and below it, 200 at most."""
            return list(itertools.islice(self._files(), _MAX_LISTED))

        @actors.tool(effect="read")
        def read_file(path: str) -> str:
            """Read the start of a text file.

            Args:
                path: Relative to the folder.
            """
            with _told(path):
                return self._read(path)

        @actors.tool(approval=True)
        def write_file(path: str, text: str) -> str:
            """Write a new file. One that exists is never replaced.

            Args:
                path: Relative to the folder.
                text: All that the file is to hold.
            """
            data = text.encode(errors="replace")
            with _told(path), open(self._inside(path), "xb") as file:
                file.write(data)
            return f"wrote {len(data)} bytes to {path}"

        return [list_files, read_file, write_file]

    def _inside(self, name: str) -> Path:
        path = Path(os.path.realpath(self.root / name))
        if not path.is_relative_to(self.root):
            raise actors.ToolError(f"{name} is outside the folder")
        is_journal = path == self._journal or str(path).startswith(f"{self._journal}-")
        if is_journal or any(part.startswith(".") for part in path.relative_to(self.root).parts):
            raise actors.ToolError(f"{name} is hidden")
        return path

    def _files(self) -> Iterator[str]:
        for folder, below, names in os.walk(self.root):
            below[:] = sorted(name for name in below if not name.startswith("."))
            for name in sorted(names):
                relative = Path(folder, name).relative_to(self.root).as_posix()
                with contextlib.suppress(actors.ToolError, OSError):
                    if self._inside(relative).is_file():
                        yield relative

    def _read(self, name: str) -> str:
        if not (path := self._inside(name)).is_file():
            raise actors.ToolError(f"there is no file {name}")
        with path.open("rb") as file:
            data = file.read(_MAX_READ + 1)
        if b"\0" in data:
            raise actors.ToolError(f"{name} is not text")
        cut = "\n[The file goes on.]" if len(data) > _MAX_READ else ""
        return data[:_MAX_READ].decode("utf-8-sig", "replace") + cut


@contextlib.contextmanager
def _told(name: str) -> Iterator[None]:
    """Word a failure for the model."""
    try:
        yield
    except FileExistsError:
        raise actors.ToolError(f"{name} exists, and is not replaced: choose another name") from None
    except (OSError, ValueError) as error:
        raise actors.ToolError(f"{name}: {getattr(error, 'strerror', error)}") from None
