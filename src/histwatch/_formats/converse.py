"""Amazon Bedrock's Converse API, as it is on the wire and as botocore decodes it.

Each block of a message's content has one key, which is the block's type.
"""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Literal
from urllib.parse import unquote

from histwatch._formats import content, endings, options, readers, tools, values
from histwatch._formats.protocol import Format
from histwatch._formats.usage import Usage, additive
from histwatch._formats.values import (
    UNKNOWN_MODEL,
    count,
    elements,
    fields,
    json_text,
    name,
    snake_fields,
    string,
)
from histwatch._hashing import fingerprint
from histwatch._model import Media, Message, Reply, Request, Role, Server, Tool, ToolCall, ToolResult

# From botocore's model of the service.
_FINISH_REASONS = frozenset(
    ("content_filtered", "guardrail_intervened", "malformed_model_output", "malformed_tool_use")
)
_STREAM_ERRORS = frozenset({
    "internalServerException", "modelStreamErrorException", "modelTimeoutException",
    "serviceUnavailableException", "throttlingException", "validationException",
})  # fmt: skip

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


class Converse(Format):
    name = "converse"
    paths = ("/converse", "/converse-stream")
    provider = "aws.bedrock"
    stream_framing = readers.AwsEventStream
    own_arguments = frozenset(("toolConfig", "inferenceConfig", "outputConfig"))
    shared_arguments = frozenset(("system", "additionalModelRequestFields"))

    def claims_path(self, path: str) -> bool:
        return path.endswith(self.paths) and "/model/" in path

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        model = model_at(path) or name(body.get("modelId") or body.get("model")) or UNKNOWN_MODEL
        items = list(elements(body.get("messages")))
        tool_config = fields(body.get("toolConfig"))
        tools = [fields(tool) for tool in elements(tool_config.get("tools") or body.get("tools"))]
        offered = [tool for tool in tools if "cachePoint" not in tool]
        choice = fields(tool_config.get("toolChoice"))
        forced_tool = name(fields(choice.get("tool")).get("name"))
        settings = snake_fields(body.get("inferenceConfig"))
        schema = _output_schema(body)
        vendor_settings = fields(body.get("additionalModelRequestFields"))
        is_claude = "claude" in model
        marked = _marked_items(items, [*tools, *elements(body.get("system"))])
        return Request(
            api=self.name,
            model=model,
            items=items,
            parse=self.parse_item,
            identity=self.identity,
            parse_tool=self.parse_tool,
            provider=provider or self.provider,
            instructions=_text_of(body.get("system")) or None,
            tools=offered,
            output_schema=schema if is_claude else None,  # For other models it only restricts the sampling.
            max_output=count(settings.get("max_tokens", settings.get("max_new_tokens"))) or None,
            stream=path.endswith("-stream"),
            server=server,
            forces_tool=forced_tool is not None or ("any" in choice and len(offered) == 1),
            forced_tool=forced_tool,
            structured_reply=schema is not None,
            provider_may_trim=options.asks_to_trim(vendor_settings),
            provider_watermark=options.watermark(vendor_settings),
            sampling=options.sampling(settings),
            has_unsent_prefix=":prompt/" in model,  # a prompt that Bedrock keeps
            cache_needs_marker=marked is not None or is_claude,
            cache_marked_items=marked,
        )

    def parse_item(self, item: Any) -> Message:
        return _message(item)

    def identity(self, item: Any) -> int:
        """Apps move the cache point to the newest message on every call."""
        blocks = [block for block in blocks_of(item) if "cachePoint" not in block]
        return fingerprint([fields(item).get("role"), blocks])

    def parse_tool(self, tool: Any) -> Tool:
        spec = fields(fields(tool).get("toolSpec"))
        if not spec:
            return Tool(name=string(fields(fields(tool).get("systemTool")).get("name")), is_function=False)
        return Tool(
            name=string(spec.get("name")),
            description=string(spec.get("description")),
            parameters=fields(fields(spec.get("inputSchema")).get("json")),
        )

    def parse_reply(self, body: Any) -> Reply:
        body = fields(body)
        if "message" in body and "output" not in body:  # Bedrock's errors have no other field.
            return endings.with_error(Reply(), body)
        blocks = blocks_of(fields(body.get("output")).get("message"))
        reported = _usage(body.get("usage")).in_tier(fields(body.get("serviceTier")).get("type"))
        if any("toolResult" in block for block in blocks):  # The provider ran a tool of its own.
            reported = reported.as_sum_of_passes()
        return reported.reply(
            (self.parse_item({"role": "assistant", "content": blocks}),) if blocks else (),
            model=None,
            id=None,
            finish_reasons=endings.finish_reasons(body.get("stopReason"), own=_FINISH_REASONS),
        )

    def events(self) -> "Events":
        return Events()

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        return any(is_block(fields(block)) for block in elements(item.get("content")))

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        if string(item.get("role")) not in content.ROLES or not blocks_of(item):
            return 'must have a "role", and a "content" that is a list of blocks'
        if not all(map(is_block, blocks_of(item))):
            return "has a block that is not one of Converse's"
        return None

    def text_item(self, role: Role, text: str) -> Any:
        return {"role": role, "content": [{"text": text}]}

    def holds_turn(self, item: Any) -> bool:
        """Claude wants the reasoning that began a tool loop for as long as the loop runs."""
        return has_block(item, "reasoningContent")

    def must_stay(self, item: Any) -> bool:
        return has_block(item, "toolAddition") or has_block(item, "toolRemoval")

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        if not has_block(item, "reasoningContent") or not content.binds_thinking(model, in_open_turn):
            return item
        blocks = [block for block in blocks_of(item) if "reasoningContent" not in block]
        return {**item, "content": blocks} if blocks else None

    def rewrite_text(self, item: Any, rewrite: Callable[[str], str]) -> Any:
        return _rewritten(item, rewrite)


def model_at(path: str) -> str | None:
    """The model in /model/MODEL/OPERATION. It may be an ARN, with a slash of its own."""
    return name(unquote(path.partition("/model/")[2].rpartition("/")[0]))


def stream_error(event: Mapping[str, Any]) -> dict[str, Any] | None:
    """An event that ends a stream with an error, in the shape that other providers give theirs."""
    for kind in _STREAM_ERRORS.intersection(event):
        return {"code": kind, "message": fields(event[kind]).get("message")}
    return None


def with_stream_error(reply: Reply, error: Mapping[str, Any] | None) -> Reply:
    return endings.with_error(reply, error, _STREAM_ERRORS) if error else reply


def _output_schema(body: Mapping[str, Any]) -> Mapping[str, Any] | None:
    text_format = fields(fields(body.get("outputConfig")).get("textFormat"))
    spec = fields(fields(text_format.get("structure")).get("jsonSchema"))
    if not spec:
        return None
    return {**spec, "schema": readers.decoded(string(spec.get("schema")).encode(errors="replace"))}


def _marked_items(items: Sequence[Any], blocks_before: Sequence[Any]) -> int | None:
    """How many messages the last cache point covers."""
    for position in reversed(range(len(items))):
        if has_block(items[position], "cachePoint"):
            return position + 1
    return 0 if any("cachePoint" in fields(block) for block in blocks_before) else None


def _usage(value: object) -> Usage:
    """As in Anthropic's API, the input's count leaves out the cache. Nova's own API has the longer names."""
    usage = fields(value)
    read = usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount"))
    written = usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount"))
    for_an_hour = [one for one in map(fields, elements(usage.get("cacheDetails"))) if one.get("ttl") == "1h"]
    return additive(
        {
            "input_tokens": usage.get("inputTokens"),
            "output_tokens": usage.get("outputTokens"),
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
    ).billed_for(hour_written_tokens=sum(count(one.get("inputTokens")) or 0 for one in for_an_hour))


@dataclass(slots=True)
class _StreamedBlock:
    kind: str
    start: dict[str, Any] = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> dict[str, Any]:
        streamed = "".join(self.pieces)
        if self.kind == "text":
            return {"text": streamed}
        if self.kind == "toolUse":  # A call with no arguments streams no text.
            arguments = readers.decoded(streamed.encode(errors="replace") or b"{}")
            return {"toolUse": {**self.start, "input": streamed if arguments is None else arguments}}
        return {self.kind: self.start}


class Events(readers.Events):
    def __init__(self) -> None:
        self._blocks: dict[int | None, _StreamedBlock] = {}  # by index
        self._body: dict[str, Any] = {}
        self._error: Mapping[str, Any] | None = None

    def feed(self, event: object) -> bool:
        event = fields(event)
        if "contentBlockDelta" in event:
            self._add(fields(event["contentBlockDelta"]))
            return False
        if started := fields(event.get("contentBlockStart")):
            for kind, start in fields(started.get("start")).items():
                self._blocks[count(started.get("contentBlockIndex"))] = _StreamedBlock(
                    kind, {**fields(start)}
                )
        elif "messageStop" in event:
            self._body["stopReason"] = fields(event["messageStop"]).get("stopReason")
            self.is_whole = True
        elif "metadata" in event:
            metadata = fields(event["metadata"])
            self._body["usage"] = {**fields(metadata.get("usage"))}
            self._body["serviceTier"] = {**fields(metadata.get("serviceTier"))}
        self._error = stream_error(event) or self._error
        return "metadata" in event or self._error is not None

    def _add(self, event: Mapping[str, Any]) -> None:
        self.has_content = True
        index = count(event.get("contentBlockIndex"))
        for kind, piece in fields(event.get("delta")).items():
            if kind == "citation" or piece == "":
                continue
            if index not in self._blocks:  # Only a tool's block is announced.
                self._blocks[index] = _StreamedBlock(kind)
            self._blocks[index].pieces.append(string(piece) or string(fields(piece).get("input")))

    def reply(self) -> Reply:
        message = {"content": [block.whole() for block in self._blocks.values()]}
        return with_stream_error(
            FORMAT.parse_reply({**self._body, "output": {"message": message}}), self._error
        )


def _message(item: object) -> Message:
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
    is_late = bool(results) and "toolResult" not in blocks[0]
    return Message(
        "tool" if results else role,
        spoken.text,
        tool_calls=tuple(map(_tool_call, uses)),
        tool_results=tuple(map(_tool_result, results, outputs, repeat(is_late))),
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


def _text_of(blocks: object) -> str:
    return "\n".join(_Blocks([fields(block) for block in elements(blocks)]).texts)


def _rewritten(item: Any, rewrite: Callable[[str], str]) -> Any:
    """A copy of a message or a tool result, with each of its texts rewritten."""
    return {**item, "content": [_rewritten_block(block, rewrite) for block in blocks_of(item)]}


def _rewritten_block(block: Mapping[str, Any], rewrite: Callable[[str], str]) -> Mapping[str, Any]:
    if "toolResult" in block:
        return {"toolResult": _rewritten(block["toolResult"], rewrite)}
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
            self.other_texts.append(values.text_in(value))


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


def _tool_result(result: Mapping[str, Any], output: _Blocks, is_late: bool) -> ToolResult:
    return ToolResult(string(result.get("toolUseId")), "\n".join(output.texts), is_late=is_late)


def _with_hosted_work(
    text: str, uses: Sequence[Mapping[str, Any]], results: Sequence[Mapping[str, Any]]
) -> Message:
    """A tool that the provider runs has its call and its result in the same reply."""
    answered = {string(result.get("toolUseId")) for result in results}
    calls = [_tool_call(use) for use in uses]
    work = [call.arguments for call in calls if call.id in answered]
    work += [_text_of(result.get("content")) for result in results]
    return Message(
        "assistant",
        text,
        tool_calls=tuple([call for call in calls if call.id not in answered]),
        opaque=True,
        other_text="\n".join(work),
    )


FORMAT = Converse()
