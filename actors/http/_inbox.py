"""Serving the inbox's files, and a page in place of a refusal that a browser would show as raw JSON."""

from __future__ import annotations

import functools
import html
import string
from collections.abc import Iterator, Mapping
from importlib import resources
from importlib.resources.abc import Traversable

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Scope

import actors

from ._problems import Problem

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# The title and the advice for a status. Any other gives the problem's own words.
_EXPLAINED = {
    401: (
        "You are not signed in",
        "Sign in to the site that this inbox is part of, or open the inbox with your token. Then try again.",
    ),
    404: ("There is no such page", "The address may be mistyped or cut short."),
}


@functools.cache
def _files() -> dict[str, bytes]:
    return dict(_files_in(resources.files(__package__) / "inbox", ""))


def _files_in(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_in(entry, f"{prefix}{entry.name}/")
        elif _suffix(entry.name) in _TYPES:
            yield prefix + entry.name, entry.read_bytes()


def _suffix(name: str) -> str:
    return name.rpartition(".")[2]


def file(name: str) -> Response:
    if name not in _files():
        raise actors.NotFound(f"the inbox has no file {name!r}")
    return Response(_files()[name], media_type=_TYPES[_suffix(name)])


def refusal(problem: Problem, scope: Scope, headers: Mapping[str, str] | None = None) -> ASGIApp:
    """The problem as JSON, or as a page with the same status for a browser that is visiting the address."""
    reply = problem.response(headers)
    if scope["method"] != "GET" or not Headers(scope=scope).get("accept", "").startswith("text/html"):
        return reply
    title, advice = _EXPLAINED.get(problem.status, (problem.json()["title"], problem.detail))
    words = {"title": title, "advice": advice, "root": scope.get("root_path", "")}
    template = string.Template(_files()["refusal.html"].decode())
    page = template.substitute({name: html.escape(text) for name, text in words.items()})
    return HTMLResponse(page.encode(errors="replace"), problem.status, reply.headers)
