"""The same agent and journal as `actors`, with the callers, the approver and the tool on asyncio."""

from functools import partial

from actors.aio import open_runtime

from ..loops import Asyncio
from . import actors

LOOP = Asyncio
open_driver = partial(actors.open_driver, loop=LOOP, open_runtime=open_runtime)
