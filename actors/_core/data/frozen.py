"""Copying a frozen object with some of its fields changed."""

from typing import TYPE_CHECKING

__all__ = ["changed"]

if TYPE_CHECKING:
    # Under this name mypy checks each field's name and type against the class.
    from attrs import evolve as changed
else:

    def changed(frozen, /, **fields):
        """`attrs.evolve` for a frozen class without slots, at a fifth of the cost: the fold lives on it."""
        copy = _new(type(frozen))
        # Not `|`, which keeps the keys shared with the class. Python 3.11 reads attributes slowly from such a dict.
        _set(copy, "__dict__", {**frozen.__dict__, **fields})
        return copy


_new = object.__new__
_set = object.__setattr__
