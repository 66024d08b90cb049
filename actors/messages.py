"""A conversation and its parts, and what a run streams while it works."""

from ._core.data.from_openai import from_openai
from ._core.data.messages import (
    BackgroundResult,
    Image,
    Message,
    Progress,
    Reasoning,
    ReasoningDelta,
    SubAgentText,
    Text,
    TextDelta,
    TextReset,
    ToolCall,
    ToolResult,
    Usage,
)
from ._core.format.codec import dump_message as dump

__all__ = [
    "BackgroundResult",
    "Image",
    "Message",
    "Progress",
    "Reasoning",
    "ReasoningDelta",
    "SubAgentText",
    "Text",
    "TextDelta",
    "TextReset",
    "ToolCall",
    "ToolResult",
    "Usage",
    "dump",
    "from_openai",
]
