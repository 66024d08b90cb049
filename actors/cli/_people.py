"""The command that adds, lists and removes the people who may sign in to `actors serve --users`."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from .. import _users
from . import _exits as exits
from ._display import table_lines
from ._exits import UsageError
from ._terminal import note, out, out_json, out_lines

#: This command opens no journal.
JOURNAL_HELP = None


def users_options(parser: ArgumentParser) -> None:
    parser.usage = (
        "actors users add NAME [--role ROLE]... [--read-only] [--replace] [--users FILE]\n"
        "       actors users list [--json] [--users FILE]\n"
        "       actors users remove NAME [--users FILE]"
    )
    add = parser.add_argument
    add("action", choices=["add", "list", "remove"], help="add prints the person's token, once")
    add("name", metavar="NAME", nargs="?", help="under which their decisions are recorded")
    add("--users", metavar="FILE", help="the users file (default: $ACTORS_USERS, or users.json)")
    add("--role", action="append", default=[], help="a role that they have; may be repeated")
    add("--read-only", action="store_true", help="they may see everything, and change nothing")
    add("--replace", action="store_true", help="give someone who is there a new token and these roles")
    add("--json", action="store_true", help="print the list as a JSON array")


def users_command(args: Namespace) -> int:
    _check_options(args)
    path = (os.environ.get("ACTORS_USERS") or "users.json") if args.users is None else args.users
    if args.action == "add":
        out(_users.add(path, args.name, roles=args.role, read_only=args.read_only, replace=args.replace))
        note(f"That is {args.name}'s token. It cannot be shown again: {path} has only its hash.")
    elif args.action == "remove":
        _users.remove(path, args.name)
        out(f"removed {args.name}")
    else:
        _list(sorted(_users.read(path), key=lambda one: one.name.casefold()), as_json=args.json)
    return exits.COMPLETED


def _check_options(args: Namespace) -> None:
    if (args.name is None) != (args.action == "list"):
        raise UsageError(f"users {args.action} takes {'a' if args.name is None else 'no'} NAME")
    if args.action != "add" and (args.role or args.read_only or args.replace):
        raise UsageError("--role, --read-only and --replace are options of `actors users add`")
    if args.action != "list" and args.json:
        raise UsageError("--json is an option of `actors users list`")


def _list(users: list[_users.User], *, as_json: bool) -> None:
    if as_json:
        out_json([{"name": one.name, "roles": one.roles, "read_only": one.read_only} for one in users])
    elif users:
        rows = [(one.name, "read" if one.read_only else "full", ", ".join(one.roles)) for one in users]
        out_lines(table_lines([("NAME", "ACCESS", "ROLES"), *rows]))
    else:
        note("No users.")
