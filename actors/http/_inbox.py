"""Serving the inbox's files."""

from __future__ import annotations

import functools
from importlib import resources

from starlette.responses import Response

import actors

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@functools.cache
def _files() -> dict[str, bytes]:
    folder = resources.files(__package__) / "inbox"
    return {file.name: file.read_bytes() for file in folder.iterdir() if _suffix(file.name) in _TYPES}


def _suffix(name: str) -> str:
    return name.rpartition(".")[2]


def file(name: str) -> Response:
    if name not in _files():
        raise actors.NotFound(f"the inbox has no file {name!r}")
    return Response(_files()[name], media_type=_TYPES[_suffix(name)])
