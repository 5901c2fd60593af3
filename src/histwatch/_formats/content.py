"""A message's role and content. The formats name their parts differently, but never in conflict."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from histwatch._formats.values import elements, fields, json_text, string
from histwatch._model import Media, Role

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}

THINKING = "<think>"

# By a part's type, the field that holds its text.
_TEXT = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "text-plain": "text",
    "refusal": "refusal",
    "compaction": "content",
}
_MEDIA: dict[str, Literal["image", "audio", "file"]] = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "computer_screenshot": "image",
    "audio": "audio",
    "input_audio": "audio",
    "output_audio": "audio",
    "document": "file",
    "document_url": "file",
    "file": "file",
    "file_url": "file",
    "input_file": "file",
    "video": "file",
    "video_url": "file",
}


class Content(NamedTuple):
    text: str = ""
    media: tuple[Media, ...] = ()
    opaque: bool = False


def role_of(item: Mapping[str, Any]) -> Role:
    return ROLES.get(string(item.get("role")), "user")


def read(content: object, role: Role) -> Content:
    if isinstance(content, str) and role == "assistant" and content.startswith(THINKING):
        # Open models reason inline. Chat templates, and many apps, drop that when it is sent back.
        return Content(content.partition("</think>")[2].lstrip(), opaque=True)
    if content is None or isinstance(content, str):
        return Content(content or "")
    texts, media, opaque = [], [], False
    for element in content if isinstance(content, (list, tuple)) else (content,):
        if isinstance(element, str):
            texts.append(element)
            continue
        part = fields(element)
        kind = string(part.get("type", "text"))
        if kind in _TEXT and isinstance(text := part.get(_TEXT[kind]), str):
            texts.append(text)
        elif (document := _document(kind, part)) is not None:
            texts.append(document)
        elif kind in _MEDIA:
            media.append(_media(kind, part))
        else:
            opaque = True
    # A reply with citations is cut in mid-sentence, and apps often send it back as one string.
    return Content(("" if role == "assistant" else "\n").join(texts), tuple(media), opaque)


def _document(kind: str, part: Mapping[str, Any]) -> str | None:
    """The text of an Anthropic document or search result that is sent as text."""
    source = fields(part.get("source"))
    if kind == "document" and source.get("type") == "text":
        return json_text(source.get("data"))
    if kind == "search_result" or (kind == "document" and source.get("type") == "content"):
        blocks = source.get("content") or part.get("content")
        return string(blocks) or "\n".join(string(fields(block).get("text")) for block in elements(blocks))
    return None


def _media(kind: str, part: Mapping[str, Any]) -> Media:
    inner = part.get(kind) or part.get("source") or part.get("image_url")
    holder = fields(inner) or part
    url = string(inner) or string(holder.get("url"))
    data = string(holder.get("data") or holder.get("file_data") or holder.get("base64"))
    return Media(
        _MEDIA[kind], url if url.startswith("data:") else data or None, string(holder.get("detail")) or None
    )
