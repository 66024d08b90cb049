"""What the commands that listen on a port share: where they listen, and who may call them."""

from __future__ import annotations

import contextlib
import os
import secrets
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._exits import UsageError, as_bad_input

if TYPE_CHECKING:
    from actors.http import Token, Users


def address_options(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument(
        "--allow-host", metavar="NAME", action="append", default=[], help="a name by which a proxy reaches it"
    )


def listening_options(parser: ArgumentParser, *, port: int) -> None:
    parser.add_argument("--port", type=int, default=port, help="0 takes a free one (default: %(default)s)")
    address_options(parser)
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--token", help="what all clients must send (default: $ACTORS_TOKEN, or a new one)")
    who.add_argument(
        "--users", metavar="FILE", help="sign in the people of `actors users` (default: $ACTORS_USERS)"
    )


def check_port(args: Namespace) -> None:
    if not 0 <= args.port <= 65_535:
        raise UsageError(f"--port is 0 to 65535, not {args.port}")


def access_of(args: Namespace) -> Token | Users:
    """Check the options, before anything is started. An option comes before either variable."""
    check_port(args)
    token, users = args.token or None, args.users
    if token is None and users is None:
        token, users = os.environ.get("ACTORS_TOKEN") or None, os.environ.get("ACTORS_USERS") or None
        if token is not None and users is not None:
            raise UsageError("both ACTORS_TOKEN and ACTORS_USERS are set: pass --token or --users")
    with as_bad_input():
        from actors.http import Token, Users

        return Token(token or secrets.token_urlsafe(24)) if users is None else Users(users)


@contextlib.contextmanager
def listening(args: Namespace) -> Iterator[None]:
    """Around a server, so that an address that is taken is bad input."""
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot listen on {args.host}:{args.port} ({error}): pass another --host or --port"
        ) from None
