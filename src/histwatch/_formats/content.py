"""A message's role and content. The formats name their parts differently, but never in conflict."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from histwatch._formats import tools, values
from histwatch._formats.values import elements, fields, json_text, plain, string
from histwatch._model import Media, Role

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
}

THINKING = "<think>"

# The keys under which text lies, in any format. Ids and media lie under other keys.
_TEXT_HOLDERS = ("content", "output", "text", "source")

# By a part's type, the field that holds its text.
_TEXT = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "text-plain": "text",
    "refusal": "refusal",
    "compaction": "content",
}
_REASONING_PARTS = frozenset(("thinking", "reasoning", "reasoning_text"))
_UNSHOWN_PARTS = frozenset(("fallback", "redacted_thinking"))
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

THINKING_BLOCKS = frozenset(("thinking", "redacted_thinking"))

# Other makers serve their models over Anthropic's API. They want the thinking back, and do not check it.
_OTHER_MAKERS = re.compile(r"deepseek|kimi|minimax|glm|qwen|mimo")
_CLAUDE_3_OR_4 = re.compile(r"claude-(?:[a-z]+-)?[34]\b")


@dataclass(slots=True)
class Content:
    text: str = ""
    media: tuple[Media, ...] = ()
    opaque: bool = False
    is_compaction: bool = False
    reasoning: str = ""
    other_text: str = ""
    offered_tools: tuple[str, ...] = ()


def role_of(item: Mapping[str, Any]) -> Role:
    role = item.get("role")
    return ROLES.get(role, "user") if isinstance(role, str) else "user"


def read(content: object, role: Role) -> Content:
    if isinstance(content, str) and role == "assistant" and content.startswith(THINKING):
        # Open models reason inline. Chat templates, and many apps, drop that when it is sent back.
        return Content(content.partition("</think>")[2].lstrip(), opaque=True)
    if content is None or isinstance(content, str):
        return Content(content or "")
    texts = []
    media = []
    reasoning = []
    unread = []
    opaque = False
    is_compaction = False
    for element in content if isinstance(content, (list, tuple)) else (content,):
        if isinstance(element, str):
            texts.append(element)
            continue
        part = fields(element)
        kind = string(part.get("type", "text"))
        if kind in _TEXT and isinstance(text := part.get(_TEXT[kind]), str):
            texts.append(text)
            is_compaction |= kind == "compaction" and bool(text)  # One with no text has failed.
        elif (document := _document(kind, part)) is not None:
            texts.append(document)
        elif kind in _MEDIA:
            media.append(_media(kind, part))
        else:
            opaque = True
            # LangChain keeps OpenAI's encrypted compaction as a part.
            is_compaction |= kind == "compaction" and "content" not in part and "encrypted_content" in part
            if kind in _REASONING_PARTS:
                reasoning.append(part)
            elif kind not in _UNSHOWN_PARTS:
                unread.append(part)
    # A reply with citations is cut in mid-sentence, and apps often send it back as one string.
    separator = "" if role == "assistant" else "\n"
    return Content(
        text=separator.join(texts),
        media=tuple(media),
        opaque=opaque,
        is_compaction=is_compaction,
        reasoning=values.text_in(reasoning) if reasoning else "",
        other_text=values.text_in(unread) if unread else "",
        offered_tools=tuple([name for part in unread for name in tools.offered_by(part)]) if unread else (),
    )


def has_part(item: Mapping[str, Any], types: frozenset[str]) -> bool:
    """Whether the item's content has a part of one of these types."""
    return any(string(fields(part).get("type")) in types for part in elements(item.get("content")))


def problem_with(item: Mapping[str, Any], needs_content: bool = True) -> str | None:
    """Why this is not a message with a role and a content that `read` understands."""
    if string(item.get("role")) not in ROLES:
        rule = 'must be an object whose "role" is one of system, developer, user, assistant, tool, function'
        return rule if "role" in item else f"{rule}, but it has no role or known type"
    if "content" not in item:
        # An empty reply is often saved as its role alone.
        is_empty_reply = role_of(item) == "assistant" and not any(item[key] for key in item.keys() - {"role"})
        return 'has no "content"' if needs_content and not is_empty_reply else None
    if not isinstance(item["content"], str | list | tuple | None):
        return 'has a "content" that is not text or a list of parts'
    for part in elements(item["content"]):
        if not isinstance(part, str) and fields(part).keys().isdisjoint(("type", "text")):
            return 'has a part with no "type" in its "content"'
    return None


def rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    """A copy of an item or its content, with each text rewritten."""
    value = plain(value)
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list | tuple):
        return [rewritten(part, rewrite) for part in value]
    if not isinstance(value, Mapping):
        return value
    # An Anthropic document has a source, whose data is text only if its type says so.
    keys = (*_TEXT_HOLDERS, "data") if value.get("type") == "text" else _TEXT_HOLDERS
    return {key: rewritten(part, rewrite) if key in keys else part for key, part in value.items()}


def with_results_first(item: Any) -> Any:
    """The same object if its parts are in that order already."""
    parts = elements(item.get("content")) if isinstance(item, Mapping) else ()
    is_other = [not _is_result(fields(part)) for part in parts]
    if is_other == sorted(is_other):
        return item
    return {**item, "content": sorted(parts, key=lambda part: not _is_result(fields(part)))}


def _is_result(part: Mapping[str, Any]) -> bool:
    return part.get("type") == "tool_result" or "toolResult" in part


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
    if url.startswith("data:"):
        data = url
    return Media(kind=_MEDIA[kind], data=data or None, detail=string(holder.get("detail")) or None)


def binds_thinking(model: str, in_open_turn: bool) -> bool:
    """Whether thinking must go once a message before it has changed.

    Claude 3 and 4 do not check that, and need the thinking of a tool loop for as long as the loop runs.
    """
    model = model.lower()
    if _OTHER_MAKERS.search(model):
        return False
    return not (in_open_turn and _CLAUDE_3_OR_4.search(model))


def without_thinking(blocks: Sequence[Any]) -> list[Any]:
    return [block for block in blocks if string(fields(block).get("type")) not in THINKING_BLOCKS]
