"""The same as `actors`, with the host, the approver, the tool and the SDK on asyncio."""

from functools import partial

from actors.aio import open_runtime

from ..loops import Asyncio
from . import actors

LOOP = Asyncio
open_driver = partial(actors.open_driver, loop=LOOP, open_runtime=open_runtime)
