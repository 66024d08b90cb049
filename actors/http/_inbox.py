"""Serving the inbox's files.

They are served to anyone, without asking `authorize`. A browser cannot add a token to the request for a page,
and a visitor who is signed out needs the page to be told so. The files are the same in every installation and
hold no data: all that the page shows comes from the other routes.
"""

from __future__ import annotations

import functools
from importlib import resources

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ._problems import Problem

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@functools.cache
def _files() -> dict[str, bytes]:
    folder = resources.files(__package__) / "inbox"
    return {file.name: file.read_bytes() for file in folder.iterdir() if _suffix(file.name) in _TYPES}


def _suffix(name: str) -> str:
    return name.rpartition(".")[2]


async def _file(request: Request) -> Response:
    name = request.path_params.get("inbox_file", "index.html")
    if name not in _files():
        return Problem(404, "not_found", f"the inbox has no file {name!r}").response()
    return Response(_files()[name], media_type=_TYPES[_suffix(name)])


# The parameters of a host's mount are in `path_params` too, so this one has a name that they will not have.
ROUTES = (Route("/", _file), Route("/inbox/{inbox_file:path}", _file))
