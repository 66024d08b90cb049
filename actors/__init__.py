"""A Trio runtime for AI agent runs that stop and wait: for an approval, an answer, an outside result."""

from importlib.machinery import PathFinder

import lazy_loader

# The exports are listed in `__init__.pyi`. Each is imported on first use, so a program that only reads
# records or defines tools loads no runtime.
__getattr__, __dir__, _exports = lazy_loader.attach_stub(__name__, __file__)

# `from actors import *` leaves out the submodules, since some of them cannot be imported without an extra.
__all__ = [name for name in _exports if PathFinder.find_spec(name, __path__) is None]
