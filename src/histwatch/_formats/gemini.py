"""Gemini's generateContent, on the Gemini API and on Vertex AI. The Live API has the same `Content`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch._formats import endings, options, readers
from histwatch._formats.content import ROLES, role_of
from histwatch._formats.protocol import Format, NoteStyle
from histwatch._formats.usage import Usage
from histwatch._formats.values import (
    UNKNOWN_MODEL,
    count,
    elements,
    fields,
    json_text,
    name,
    set_fields,
    snake_fields,
    string,
)
from histwatch._model import Media, Message, Reply, Request, Role, Server, Tool, ToolCall, ToolResult

_STREAM_PATH = ":streamGenerateContent"
_SCHEMA_KEYS = ("response_schema", "response_json_schema")

# From google-genai's types, in lower case.
_FINISH_REASONS = frozenset({
    "blocklist", "image_prohibited_content", "image_recitation", "image_safety", "language",
    "malformed_function_call", "malformed_response", "missing_thought_signature", "model_armor", "no_image",
    "prohibited_content", "recitation", "safety", "spii", "too_many_tool_calls", "unexpected_tool_call",
})  # fmt: skip
_ERROR_CODES = frozenset(
    ("DEADLINE_EXCEEDED", "INTERNAL", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "UNAVAILABLE")
)

_MEDIA_KEYS = ("inline_data", "file_data")
# The work of the provider's own tools, such as code execution and search.
_HOSTED_KEYS = ("executable_code", "code_execution_result", "tool_call", "tool_response")
_PART_KEYS = frozenset(
    ("text", "thought_signature", "function_call", "function_response", "video_metadata")
).union(_MEDIA_KEYS, _HOSTED_KEYS)


class Gemini(Format):
    name = "gemini"
    paths: tuple[str, ...] = (":generateContent", _STREAM_PATH)
    provider = "gcp.gemini"
    history_key = "contents"
    required_keys = ("contents",)
    own_arguments = frozenset(
        ("config", "system_instruction", "systemInstruction", "generation_config", "generationConfig")
    )
    reply_has_many_items = True  # The client's chats store each chunk of a stream as a `Content`.

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        settings = settings_in(body)
        model = path.rpartition(":")[0] or string(settings.get("model"))
        has_schema = any(map(settings.get, _SCHEMA_KEYS))
        choice = snake_fields(snake_fields(settings.get("tool_config")).get("function_calling_config"))
        allowed = elements(choice.get("allowed_function_names"))
        forced_tool = name(allowed[0]) if choice.get("mode") == "ANY" and len(allowed) == 1 else None
        offered = [one for tool in elements(settings.get("tools")) for one in _declarations(tool)]
        return Request(
            api=self.name,
            model=name(model.rpartition("/")[2]) or UNKNOWN_MODEL,
            items=list(elements(self.items_in(fields(body)))),
            parse=self.parse_item,
            parse_tool=self.parse_tool,
            provider=provider or self._provider_at(path),
            instructions=read_content(settings.get("system_instruction")).text or None,
            tools=offered,
            max_output=count(settings.get("max_output_tokens")) or None,
            stream=path.endswith(_STREAM_PATH),
            server=server,
            forces_tool=forced_tool is not None or (choice.get("mode") == "ANY" and len(offered) == 1),
            forced_tool=forced_tool,
            # A schema restricts the sampling. In recorded calls it is rarely part of the input.
            structured_reply=has_schema or settings.get("response_mime_type") == "application/json",
            sampling=options.sampling({**settings, "n": settings.get("candidate_count")}),
            has_unsent_prefix=bool(settings.get("cached_content")),
        )

    def _provider_at(self, path: str) -> str:
        is_vertex = any(word in path for word in ("/publishers/", "/endpoints/", ".aiplatform."))
        return "gcp.vertex_ai" if is_vertex else self.provider

    def parse_item(self, item: Any) -> Message:
        return read_content(item)

    def parse_tool(self, tool: Any) -> Tool:
        declaration = snake_fields(tool)
        if "name" not in declaration:  # one of the provider's own, such as {"googleSearch": {}}
            kinds = [kind for kind, settings in declaration.items() if isinstance(settings, Mapping)]
            return Tool(name=kinds[0] if len(declaration) == len(kinds) == 1 else "", is_function=False)
        return Tool(
            name=string(declaration["name"]),
            description=string(declaration.get("description")),
            parameters=fields(declaration.get("parameters") or declaration.get("parameters_json_schema")),
        )

    def parse_reply(self, body: Any) -> Reply:
        # A reply is a stream of one chunk. Without `alt=sse`, a stream is one JSON list.
        events = Events()
        for chunk in elements(body) or [body]:
            events.feed(chunk)
        return events.reply()

    def events(self) -> "Events":
        return Events()

    def items_in(self, body: Mapping[str, Any]) -> object:
        sent = body.get(self.history_key)
        if isinstance(sent, str):
            return [self.text_item("user", sent)]
        return [sent] if fields(sent) else sent

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        return self.problem_with(item) is None

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        return _problem_with(item)

    def text_item(self, role: Role, text: str) -> Any:
        return {"role": "model" if role == "assistant" else "user", "parts": [{"text": text}]}

    def note_style(self, model: str) -> NoteStyle:
        return "user"

    def rewrite_text(self, item: Any, rewrite: Callable[[str], str]) -> Any:
        return _rewritten(item, rewrite)


def settings_in(body: object) -> dict[str, Any]:
    """The wire has some settings at the top and some in `generationConfig`. The client has one `config`."""
    top = snake_fields(body)
    return {**top, **snake_fields(top.get("generation_config")), **snake_fields(top.get("config"))}


def _declarations(tool: Any) -> list[Any]:
    """One of Gemini's tools holds any number of functions, and may name hosted tools beside them."""
    if callable(tool):  # The client will declare this function. Only its own words can be counted.
        return [{"name": getattr(tool, "__name__", ""), "description": tool.__doc__}]
    kinds = snake_fields(set_fields(tool))
    functions = elements(kinds.pop("function_declarations", None))
    return [*map(set_fields, functions), *({kind: settings} for kind, settings in kinds.items())]


def read_usage(value: object) -> Usage:
    """The prompt's count includes cached tokens. Thoughts and hosted tools' results are counted apart."""
    usage = snake_fields(value)
    prompt = count(usage.get("prompt_token_count"))
    if not prompt:
        return Usage()
    output = count(usage.get("candidates_token_count", usage.get("response_token_count"))) or 0
    thoughts = count(usage.get("thoughts_token_count"))
    tool_use = count(usage.get("tool_use_prompt_token_count")) or 0
    # Some replies have the thoughts inside the output's count already. Only the total shows that.
    if count(usage.get("total_token_count")) != prompt + tool_use + output:
        output += thoughts or 0
    cached = count(usage.get("cached_content_token_count"))
    read = Usage(
        input_tokens=prompt,
        output_tokens=output,
        cached_tokens=cached,
        reasoning_tokens=thoughts,
        billed_input_tokens=prompt + tool_use if tool_use else None,
        billed_cached_tokens=cached if tool_use else None,
    )
    read = read.with_media(
        sent=usage.get("prompt_tokens_details"),
        cached=usage.get("cache_tokens_details"),
        output=usage.get("candidates_tokens_details") or usage.get("response_tokens_details"),
    )
    return read.in_tier(usage.get("traffic_type")).in_tier(usage.get("service_tier"))


class Events(readers.Events):
    """Follows the first candidate. Each chunk has the shape of a whole reply."""

    def __init__(self) -> None:
        self._parts: list[Message] = []
        self._latest: dict[str, Any] = {}  # the last value of each field; the usage changes in mid-stream
        self._reason = ""

    def feed(self, event: object) -> bool:
        chunk = snake_fields(event)
        for candidate in map(snake_fields, elements(chunk.pop("candidates", None))):
            if not candidate.get("index"):
                self._add(candidate)
        self._latest.update(chunk)
        return "error" in chunk

    def _add(self, candidate: Mapping[str, Any]) -> None:
        if parts := elements(fields(candidate.get("content")).get("parts")):
            self._parts.append(read_content({"role": "model", "parts": parts}))
            self.has_content = True
        self._reason = string(candidate.get("finish_reason")) or self._reason
        self.is_whole = bool(self._reason)

    def reply(self) -> Reply:
        latest = self._latest
        blocked = string(snake_fields(latest.get("prompt_feedback")).get("block_reason"))
        reason = (self._reason or blocked).lower()
        usage = read_usage(latest.get("usage_metadata"))
        if not reason:  # The stream was cut, so the output's count is not final.
            usage = replace(usage, output_tokens=None)
        reply = usage.reply(
            joined(self._parts),
            model=latest.get("model_version"),
            id=latest.get("response_id"),
            finish_reasons=endings.finish_reasons(reason, own=_FINISH_REASONS),
        )
        return endings.with_error(reply, latest, _ERROR_CODES) if "error" in latest else reply


def read_content(item: object) -> Message:
    parts = [_part_fields(part) for part in parts_of(item)]
    calls = [snake_fields(part["function_call"]) for part in parts if "function_call" in part]
    responses = [snake_fields(part["function_response"]) for part in parts if "function_response" in part]
    attached = [snake_fields(part) for response in responses for part in elements(response.get("parts"))]
    hosted = [json_text(set_fields(part[key])) for part in parts for key in _HOSTED_KEYS if key in part]

    role = role_of(fields(item))
    texts = [string(part["text"]) for part in parts if "text" in part and not part.get("thought")]
    # A streamed reply is cut in mid-sentence, and apps send it back either in pieces or joined.
    separator = "" if role == "assistant" else "\n"
    return Message(
        "tool" if responses else role,
        separator.join(texts),
        tool_calls=tuple([_tool_call(call) for call in calls if "name" in call]),
        tool_results=tuple(map(_tool_result, responses)),
        media=tuple([_media(part[key]) for part in parts + attached for key in _MEDIA_KEYS if key in part]),
        opaque=any(map(_has_unknown_size, parts)),
        other_text="\n".join(hosted),
    )


def joined(pieces: Sequence[Message]) -> tuple[Message, ...]:
    """The chunks of a streamed reply as one message. No chunks give no message."""
    if not pieces:
        return ()
    whole = Message(
        "assistant",
        "".join([piece.text for piece in pieces]),
        tool_calls=tuple([call for piece in pieces for call in piece.tool_calls]),
        media=tuple([media for piece in pieces for media in piece.media]),
        opaque=any(piece.opaque for piece in pieces),
        other_text="\n".join([piece.other_text for piece in pieces if piece.other_text]),
    )
    return (whole,)


def parts_of(item: object) -> Sequence[Any]:
    """The client also takes a text, a part or a list of them in the place of a `Content`."""
    if isinstance(item, list | tuple):
        return item
    if "parts" in fields(item):
        parts = fields(item)["parts"]
        return elements(parts) if isinstance(parts, list | tuple | None) else [parts]
    return [] if item is None else [item]


def _problem_with(item: Mapping[str, Any]) -> str | None:
    if "parts" not in item:
        return 'has no "parts"'
    if string(item.get("role") or "user") not in ROLES:
        return 'must have the "role" user or model'
    for part in map(_part_fields, parts_of(item)):
        # Other libraries have "parts" too, and name the kind of each.
        if "type" in part or _PART_KEYS.isdisjoint(part):
            return "has a part that is not one of Gemini's"
    return None


def _rewritten(item: Any, rewrite: Callable[[str], str]) -> Any:
    """A copy with each text and tool result rewritten."""
    item = set_fields(item)
    return {**item, "parts": [_rewritten_part(part, rewrite) for part in parts_of(item)]}


def _rewritten_part(part: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(part, str):
        return rewrite(part)
    part = set_fields(part)
    if isinstance(part.get("text"), str):
        return {**part, "text": rewrite(part["text"])}
    for key in ("functionResponse", "function_response"):
        if result := fields(set_fields(part.get(key))):
            text = _result_text(result.get("response"))
            if (new_text := rewrite(text)) != text:
                # The response must be an object. The client's types name "output" as the key for a result.
                return {**part, key: {**result, "response": {"output": new_text}}}
    return part


def _part_fields(part: object) -> dict[str, Any]:
    return {"text": part} if isinstance(part, str) else snake_fields(part)


def _has_unknown_size(part: Mapping[str, Any]) -> bool:
    """A signature holds encrypted thoughts, which Gemini 3 reads again and bills as input."""
    if part.get("thought_signature") or part.get("thought"):
        return True
    return _PART_KEYS.isdisjoint(part) or any(key in part for key in _HOSTED_KEYS)


def _tool_call(call: Mapping[str, Any]) -> ToolCall:
    # Gemini pairs by name and order. Ids are optional, and apps add their own when they send a reply back.
    tool = name(call.get("name")) or ""
    return ToolCall(id=tool, name=tool, arguments=json_text(call.get("args") or {}))


def _tool_result(response: Mapping[str, Any]) -> ToolResult:
    return ToolResult(call_id=name(response.get("name")) or "", text=_result_text(response.get("response")))


def _result_text(response: object) -> str:
    """A tool that returns text has it wrapped in an object, under a key of the app's choice."""
    values = list(fields(response).values())
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return json_text(response)


def _media(blob: object) -> Media:
    """The data is left out: Gemini's price depends on the model and its settings more than on the size."""
    mime_type = string(snake_fields(blob).get("mime_type"))
    if mime_type.startswith("image/"):
        return Media("image")
    return Media("audio" if mime_type.startswith("audio/") else "file")


FORMAT = Gemini()
