"""A message of Bedrock's Converse API. Each block of its content has one key, which is the block's type."""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from histwatch._formats import content, tools, unknown
from histwatch._formats.values import elements, fields, json_text, name, string
from histwatch._model import Media, Message, ToolCall, ToolResult

_MEDIA: dict[str, Literal["image", "audio", "file"]] = {
    "image": "image",
    "audio": "audio",
    "video": "file",
    "document": "file",
}
# From botocore's model of the service.
_BLOCK_TYPES = frozenset({
    *_MEDIA, "cachePoint", "citationsContent", "guardContent", "reasoningContent", "searchResult", "text",
    "toolAddition", "toolRemoval", "toolResult", "toolUse",
})  # fmt: skip


def read(item: object) -> Message:
    role = content.role_of(fields(item))
    blocks = blocks_of(item)
    uses = [fields(block["toolUse"]) for block in blocks if "toolUse" in block]
    results = [fields(block["toolResult"]) for block in blocks if "toolResult" in block]
    outputs = [_Blocks(blocks_of(result)) for result in results]
    said = _Blocks([block for block in blocks if "toolUse" not in block and "toolResult" not in block])
    # A reply with citations is cut in mid-sentence, and apps often send it back as one text.
    spoken = content.read(("" if role == "assistant" else "\n").join(said.texts), role)
    media = tuple([one for part in (said, *outputs) for one in part.media])
    if role == "assistant" and results:
        return _with_hosted_work(spoken.text, uses, results)
    return Message(
        "tool" if results else role,
        spoken.text,
        tool_calls=tuple(map(_tool_call, uses)),
        tool_results=tuple(map(_tool_result, results, outputs)),
        media=media,
        opaque=spoken.opaque or any(part.opaque for part in (said, *outputs)),
        reasoning="\n".join(said.reasoning),
        other_text="\n".join([text for part in (said, *outputs) for text in part.other_texts]),
        offered_tools=tools.names_in([fields(block.get("toolAddition")).get("tool") for block in blocks]),
    )


def blocks_of(holder: object) -> list[Mapping[str, Any]]:
    blocks = fields(holder).get("content")
    if isinstance(blocks, str):
        return [{"text": blocks}]
    return [fields(block) for block in elements(blocks)]


def is_block(block: Mapping[str, Any]) -> bool:
    """Other formats' blocks have a "type" beside their content."""
    return len(block) == 1 and not _BLOCK_TYPES.isdisjoint(block)


def has_block(item: object, kind: str) -> bool:
    return any(kind in block for block in blocks_of(item))


def text_of(blocks: object) -> str:
    return "\n".join(_Blocks([fields(block) for block in elements(blocks)]).texts)


def rewritten(item: Any, rewrite: Callable[[str], str]) -> Any:
    """A copy of a message or a tool result, with each of its texts rewritten."""
    return {**item, "content": [_rewritten_block(block, rewrite) for block in blocks_of(item)]}


def _rewritten_block(block: Mapping[str, Any], rewrite: Callable[[str], str]) -> Mapping[str, Any]:
    if "toolResult" in block:
        return {"toolResult": rewritten(block["toolResult"], rewrite)}
    if "text" in block or "json" in block:
        text = json_text(block.get("text", block.get("json")))
        if (new_text := rewrite(text)) != text:
            return {"text": new_text}
    return block


class _Blocks:
    """What some blocks hold, apart from tool calls and results."""

    def __init__(self, blocks: Sequence[Mapping[str, Any]]) -> None:
        self.texts: list[str] = []
        self.media: list[Media] = []
        self.reasoning: list[str] = []
        self.other_texts: list[str] = []
        self.opaque = False
        for block in blocks:
            for kind, value in block.items():
                self._add(kind, value)

    def _add(self, kind: str, value: object) -> None:
        source = fields(fields(value).get("source"))
        if kind in ("text", "json"):
            self.texts.append(json_text(value))
        elif kind in ("citationsContent", "searchResult"):
            self.texts += [string(block.get("text")) for block in blocks_of(value)]
        elif kind == "guardContent" and "text" in fields(value):
            self.texts.append(string(fields(fields(value)["text"]).get("text")))
        elif kind == "document" and "text" in source:
            self.texts.append(string(source["text"]))
        elif kind == "document" and "content" in source:
            self.texts += [string(block.get("text")) for block in blocks_of(source)]
        elif kind in _MEDIA:
            self.media.append(Media(_MEDIA[kind], _base64(source.get("bytes")) if kind == "image" else None))
        elif kind == "reasoningContent":
            self.opaque = True
            self.reasoning.append(string(fields(fields(value).get("reasoningText")).get("text")))
        elif kind != "cachePoint":
            self.opaque = True
            self.other_texts.append(unknown.text_in(value))


def _base64(data: object) -> str | None:
    """botocore is given bytes, and sends base64."""
    if isinstance(data, bytes | bytearray):
        return base64.b64encode(data).decode()
    return string(data) or None


def _tool_call(use: Mapping[str, Any]) -> ToolCall:
    return ToolCall(
        id=string(use.get("toolUseId")),
        name=name(use.get("name")) or "",
        arguments=json_text(use.get("input")),
    )


def _tool_result(result: Mapping[str, Any], output: _Blocks) -> ToolResult:
    return ToolResult(call_id=string(result.get("toolUseId")), text="\n".join(output.texts))


def _with_hosted_work(
    text: str, uses: Sequence[Mapping[str, Any]], results: Sequence[Mapping[str, Any]]
) -> Message:
    """A tool that the provider runs has its call and its result in the same reply."""
    answered = {string(result.get("toolUseId")) for result in results}
    calls = [_tool_call(use) for use in uses]
    work = [call.arguments for call in calls if call.id in answered]
    work += [text_of(result.get("content")) for result in results]
    return Message(
        "assistant",
        text,
        tool_calls=tuple([call for call in calls if call.id not in answered]),
        opaque=True,
        other_text="\n".join(work),
    )
