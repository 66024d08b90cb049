"""The users file, which says who may sign in, with which roles. `actors users` writes it and a server reads it.

A token is 256 random bits, so one round of SHA-256 is enough to keep it from whoever reads the file. A slow hash
is for secrets that people choose.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import attrs

import actors
from actors._core.data.approvers import person_key
from actors._unique_keys import unique_keys

_MOST_BYTES = 4 * 1024 * 1024
_NAME_LENGTH = 200
_MOST_ROLES = 64
_LOCK_SECONDS = 5.0


def _check_label(text: object, what: str) -> None:
    if not isinstance(text, str) or not 0 < len(text) <= _NAME_LENGTH:
        raise ValueError(f"{what} is text of 1 to {_NAME_LENGTH} characters, not {text!r:.80}")
    if not text.isprintable() or text != text.strip():
        raise ValueError(f"{what} has no control character, and no space at either end: {text!r:.80}")


@attrs.frozen(kw_only=True)
class User:
    name: str
    token_sha256: str
    roles: list[str] = attrs.field(factory=list)
    read_only: bool = False

    def __attrs_post_init__(self) -> None:
        _check_label(self.name, "a name")
        if not isinstance(self.roles, list) or len(self.roles) > _MOST_ROLES:
            raise ValueError(f'"roles" is a list of at most {_MOST_ROLES}, as in ["finance"]')
        for role in self.roles:
            _check_label(role, "a role")
            if "," in role:
                raise ValueError(f"a role has no comma: give each of {role!r:.80} by itself")
        if not isinstance(self.read_only, bool):
            raise ValueError('"read_only" is true or false, with no quotes')
        if not isinstance(self.token_sha256, str) or not re.fullmatch("[0-9a-f]{64}", self.token_sha256):
            raise ValueError('"token_sha256" is 64 hexadecimal digits, which `actors users add` writes')


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read(path: str | os.PathLike[str]) -> list[User]:
    """Raises `InvalidArguments`, with the cause, for a file that is missing, malformed or open to anyone's edits."""
    try:
        with open(path, "rb") as file:
            if os.name == "posix" and os.fstat(file.fileno()).st_mode & stat.S_IWOTH:
                raise ValueError("anyone on this machine may write it, and so add themselves: chmod 600 it")
            data = file.read(_MOST_BYTES + 1)
        _check_size(data)
        return _users_of(json.loads(data, object_pairs_hook=unique_keys))
    except FileNotFoundError:
        raise actors.InvalidArguments(
            f"there is no users file {path}: `actors users add` makes one"
        ) from None
    except json.JSONDecodeError as error:
        raise actors.InvalidArguments(f"the users file {path} is not JSON: {error}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise actors.InvalidArguments(f"the users file {path} cannot be used: {error}") from None


def _check_size(data: bytes) -> None:
    if len(data) > _MOST_BYTES:
        raise ValueError(f"a users file may have {_MOST_BYTES:,} bytes at most")


def _check_distinct(named: Iterable[tuple[str, str]], clash: str) -> None:
    """Takes each name with a value that no other name may have."""
    names: dict[str, str] = {}
    for name, value in named:
        if value in names:
            raise ValueError(clash.format(repr(names[value]), repr(name)))
        names[value] = name


def _users_of(document: object) -> list[User]:
    match document:
        case {"users": dict(entries), **others} if not others:
            users = [_user_of(name, entry) for name, entry in entries.items()]
            _check_different_people(users)
            return users
    raise ValueError('it must be one object, {"users": {NAME: {...}}}, as `actors users add` writes it')


def _user_of(name: str, entry: object) -> User:
    keys = ("roles", "read_only", "token_sha256")
    try:
        if not isinstance(entry, dict) or "token_sha256" not in entry:
            raise ValueError('there must be an object with a "token_sha256", which `actors users add` writes')
        if unknown := [key for key in entry if key not in keys]:
            raise ValueError(f"the key {unknown[0]!r:.80} is not one of {', '.join(keys)}")
        return User(name=name, **entry)
    except ValueError as error:
        raise ValueError(f"for {name!r:.80}, {error}") from None


def _check_different_people(users: list[User]) -> None:
    """Two spellings of a name would be two votes, and only one of them could be excluded as the requester."""
    spellings = ((one.name, person_key(one.name)) for one in users)
    _check_distinct(spellings, "{} and {} are two spellings of one name")
    _check_distinct(((one.name, one.token_sha256) for one in users), "{} and {} have the same token")


def add(
    path: str | os.PathLike[str],
    name: str,
    *,
    roles: Iterable[str] = (),
    read_only: bool = False,
    replace: bool = False,
) -> str:
    """Add a person, to a new file if there is none. Gives their token, which is stored nowhere."""
    token = f"actors_{secrets.token_urlsafe(32)}"
    with _changing(path, may_be_new=True) as users:
        if name in users and not replace:
            raise ValueError(f"{name} is in {path} already: --replace gives them a new token and these roles")
        users[name] = User(
            name=name, token_sha256=digest(token), roles=list(dict.fromkeys(roles)), read_only=read_only
        )
    return token


def remove(path: str | os.PathLike[str], name: str) -> None:
    with _changing(path, may_be_new=False) as users:
        if users.pop(name, None) is None:
            raise ValueError(f"there is no user {name!r} in {path}: `actors users list` has their names")


@contextlib.contextmanager
def _changing(given: str | os.PathLike[str], *, may_be_new: bool) -> Iterator[dict[str, User]]:
    """The users by name, to be changed. The file is then replaced whole, or else not at all.

    The next version is written as FILE.lock, which only one process can make. So no change undoes another.
    """
    path = Path(os.path.realpath(given))
    lock = path.with_name(f"{path.name}.lock")
    file = _created(lock)
    try:
        with file:
            is_new = may_be_new and not path.exists()
            users = {} if is_new else {one.name: one for one in read(given)}
            yield users
            if not is_new:
                _copy_permissions(path, lock)
            file.write(_encoded(list(users.values())))
            file.flush()
            os.fsync(file.fileno())
        os.replace(lock, path)
    except BaseException as error:
        lock.unlink(missing_ok=True)
        if isinstance(error, ValueError):
            raise actors.InvalidArguments(str(error)) from None
        raise


def _created(lock: Path) -> BinaryIO:
    give_up = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return open(lock, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))
        except FileExistsError:
            if time.monotonic() > give_up:
                raise actors.InvalidArguments(
                    f"{lock} exists: if no other `actors users` is running, remove it"
                ) from None
            time.sleep(0.02)
        except OSError as error:
            raise actors.InvalidArguments(f"cannot write in {lock.parent}: {error.strerror}") from None


def _copy_permissions(source: Path, target: Path) -> None:
    """A server that could read the file still can after root has changed it."""
    before, made = source.stat(), target.stat()
    if (before.st_uid, before.st_gid) != (made.st_uid, made.st_gid):
        os.chown(target, before.st_uid, before.st_gid)
    target.chmod(stat.S_IMODE(before.st_mode))


def _encoded(users: list[User]) -> bytes:
    _check_different_people(users)
    entries = {
        one.name: {"roles": one.roles, "read_only": one.read_only, "token_sha256": one.token_sha256}
        for one in users
    }
    data = f"{json.dumps({'users': entries}, indent=2, ensure_ascii=False)}\n".encode()
    _check_size(data)
    return data
