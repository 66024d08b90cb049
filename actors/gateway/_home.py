"""The folder in which a gateway keeps its journal, policy and tokens, away from the folder that an agent works in."""

from __future__ import annotations

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

import attrs


@attrs.frozen
class Home:
    folder: Path

    @classmethod
    def of_this_account(cls) -> Home:
        """It is made on first use, and no other account may enter it."""
        import platformdirs

        folder = platformdirs.user_state_path("actors", appauthor=False) / "gateway"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(folder)

    @property
    def journal(self) -> Path:
        return self.folder / "actors.db"

    @property
    def policy(self) -> Path:
        return self.folder / "policy.toml"

    @property
    def inbox_token(self) -> Path:
        return self.folder / "inbox.token"

    def caller_token(self, name: str) -> Path:
        return self.folder / f"caller-{name}.token"

    def tokens(self) -> list[str]:
        """Those of every gateway that keeps its own here."""
        return [token_in(path) for path in self.folder.glob("*.token")]


def token_in(path: Path) -> str:
    """The token in a file, which is made if there is none. Of gateways that start at once, all get the same."""
    if not path.exists():
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with open(descriptor, "w") as file:
                file.write(secrets.token_urlsafe(24))
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
        finally:
            os.unlink(draft)
    return path.read_text(encoding="utf-8-sig").strip()
