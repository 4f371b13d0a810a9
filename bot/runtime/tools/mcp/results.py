"""Turns the result of an MCP tool into the text that the model reads."""

import base64
import json
from contextlib import suppress
from typing import Any

from mcp_types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)


def as_text(result: CallToolResult) -> str:
    """Return every part of the result. A part that is not text is named, not left out."""
    parts = [_part(each) for each in result.content]
    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(parts)


def _part(part: ContentBlock) -> str:
    if isinstance(part, TextContent):
        return part.text
    if isinstance(part, ResourceLink):
        return " ".join(filter(None, [f"[Link {part.name}: {part.uri}]", part.description]))
    if not isinstance(part, EmbeddedResource):
        return f"[{part.mime_type} data, which cannot be shown]"
    resource = part.resource
    text = resource.text if isinstance(resource, TextResourceContents) else _decoded(resource.blob)
    if text is None:
        return f"[{resource.uri}: {resource.mime_type or 'binary'} data, which cannot be shown]"
    return f"[{resource.uri}]\n{text}"


def _decoded(blob: str) -> str | None:
    with suppress(ValueError):
        if "\0" not in (text := base64.b64decode(blob).decode()):
            return text
    return None


def _is_repeated(structured: Any, parts: list[str]) -> bool:
    """Servers often send the same value twice. Some wrap it as `result`, or split a list."""
    parsed = [_parsed(each) for each in parts]
    values = [*parts, *parsed, parts, parsed] if parts else []
    return any(structured in (each, {"result": each}) for each in values)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
