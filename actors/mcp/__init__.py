"""The tools of MCP servers. What these functions return goes in an agent's `tools=`."""

from ._file import from_file
from ._server import http, stdio

__all__ = ["from_file", "http", "stdio"]
