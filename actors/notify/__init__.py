"""Telling people and programs that a record waits, has escalated or has ended. Needs the `notify` extra."""

from ._announcing import announcing
from ._receiver import Receiver

__all__ = ["Receiver", "announcing"]
