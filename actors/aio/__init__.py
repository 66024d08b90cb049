"""The same runtime for an asyncio host. Its actors run under Trio, as a guest on the host's loop and thread."""

from ._opening import open_runtime, run_trio

__all__ = ["open_runtime", "run_trio"]
