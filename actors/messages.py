"""A conversation and its parts, and what a run streams while it works."""

from ._core.codec import dump_message as dump
from ._core.from_openai import from_openai
from ._core.messages import (
    Image,
    Message,
    Progress,
    Reasoning,
    ReasoningDelta,
    Text,
    TextDelta,
    TextReset,
    ToolCall,
    ToolResult,
    Usage,
)

__all__ = [
    "Image",
    "Message",
    "Progress",
    "Reasoning",
    "ReasoningDelta",
    "Text",
    "TextDelta",
    "TextReset",
    "ToolCall",
    "ToolResult",
    "Usage",
    "dump",
    "from_openai",
]
