"""A server's result as a tool's return value: only ever text, images and plain JSON."""

from __future__ import annotations

import json

import mcp_types as types

from .._core.data.errors import ToolError
from .._core.data.messages import Image
from .._core.data.values import as_text
from ..models._secrets import Secrets

#: Providers refuse a whole request for an image of another type.
_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


def value_of(result: types.CallToolResult, secrets: Secrets) -> object:
    """Raises `ToolError` for an error result."""
    parts = [_part(block) for block in result.content]
    images = [part for part in parts if isinstance(part, Image)]
    texts = [part for part in parts if isinstance(part, str)]
    structured = result.structured_content
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    value = secrets.out_of(_merged(texts, None if _unwrapped(structured) == blocks else structured))
    if result.is_error:
        raise ToolError(as_text(value) or "The tool failed, and did not say why.")
    return [*([value] if value else []), *images] if images else value


def _merged(texts: list[str], structured: object) -> object:
    """Most servers say the same in both forms, and a model should not be sent it twice."""
    text, inner = "\n".join(texts), _unwrapped(structured)
    if structured is None or inner == text:
        return text
    said = [_parsed(each) for each in texts]
    if not text or said in ([structured], [inner], inner) or texts == inner:
        return structured
    return {"text": text, "structured": structured}


def _unwrapped(structured: object) -> object:
    """The value inside a wrapper such as `{"result": ...}`."""
    if isinstance(structured, dict) and structured.keys() in ({"result"}, {"content"}):
        return next(iter(structured.values()))
    return structured


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _part(block: types.ContentBlock) -> str | Image:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}]({block.uri}) {block.description or ''}".rstrip()
    if not isinstance(block, types.EmbeddedResource):
        return _binary(block.mime_type, block.data)
    if isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return _binary(block.resource.mime_type or "unknown", block.resource.blob)


def _binary(media_type: str, data: str) -> str | Image:
    if media_type in _IMAGE_TYPES:
        return Image(f"data:{media_type};base64,{data}")
    return f"[Content of the type {media_type} was left out here: only text and common images are passed on.]"
