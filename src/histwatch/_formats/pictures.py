"""Put a text in the place of each picture of an item, in any format."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

from histwatch._formats.values import elements, fields, json_text, set_fields, snake_fields, string

Replace = Callable[[str], str]  # from a picture's URL or data URL to the text that stands for it

_TEXT_TYPE_BY_PICTURE_TYPE = {"image": "text", "image_url": "text", "input_image": "input_text"}
_PART_HOLDERS = ("content", "output", "parts", "result", "toolResult")
_SOURCE_HOLDERS = ("image_url", "image", "source", "inline_data", "file_data")
_DATA_KEYS = ("url", "file_uri", "uri", "data", "base64", "bytes", "value")
_MEDIA_TYPE_KEYS = ("media_type", "mime_type", "format")


def replaced(item: Any, replace: Replace) -> Any:
    """A copy of an item or its content. A computer tool's screenshot stays, because it must be a picture."""
    if isinstance(item, list | tuple):
        return [_replaced_part(part, replace) for part in item]
    if isinstance(item, str) or not fields(item):
        return item
    own = set_fields(item)
    copy = {key: replaced(value, replace) if key in _PART_HOLDERS else value for key, value in own.items()}
    if images := elements(copy.get("images")):  # Ollama's
        del copy["images"]
        texts = [replace(_address(image) or json_text(image)) for image in images]
        copy["content"] = "\n".join([string(copy.get("content")), *texts]).lstrip()
    return copy


def _replaced_part(part: Any, replace: Replace) -> Any:
    own = snake_fields(part)
    kind = string(own.get("type"))
    if kind not in _TEXT_TYPE_BY_PICTURE_TYPE and (kind or not _is_untyped_picture(own)):
        return replaced(part, replace)
    text = {"text": replace(_address(part) or json_text(part))}
    if not kind:
        return text
    cache_marker = {"cache_control": own["cache_control"]} if own.get("cache_control") else {}
    return {"type": _TEXT_TYPE_BY_PICTURE_TYPE[kind], **text, **cache_marker}


def _is_untyped_picture(part: Mapping[str, Any]) -> bool:
    """Bedrock and DashScope name it by its key, and Gemini by its media type."""
    blob = snake_fields(part.get("inline_data") or part.get("file_data"))
    return bool(part.get("image")) or string(blob.get("mime_type")).startswith("image/")


def _address(source: Any, media_type: str = "") -> str | None:
    """None for a picture that is named in another way, such as by a file's id."""
    if isinstance(source, bytes):
        source = base64.b64encode(source).decode()
    if isinstance(source, str):
        is_bare_data = media_type and ":" not in source
        return f"data:image/{media_type.removeprefix('image/')};base64,{source}" if is_bare_data else source
    own = snake_fields(source)
    media_type = next((string(own[key]) for key in _MEDIA_TYPE_KEYS if own.get(key)), media_type)
    inner = next((own[key] for key in (*_SOURCE_HOLDERS, *_DATA_KEYS) if own.get(key)), None)
    return None if inner is None else _address(inner, media_type)
