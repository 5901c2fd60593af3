"""OpenInference, which Arize Phoenix and its instrumentors use."""

from collections.abc import Mapping
from typing import Any

from histwatch._formats.values import fields, json_text, name
from histwatch._logs import messages
from histwatch._logs.conventions.numbered import numbered
from histwatch._logs.fields import decoded, first, tokens
from histwatch._logs.logged import LoggedCall
from histwatch._logs.usage import with_usage
from histwatch._model import Reply, Request

_KIND = "openinference.span.kind"
SEARCH_TAGS = ({_KIND: "LLM"},)

_HIDDEN = "__REDACTED__"


def call_in(attributes: Mapping[str, Any]) -> LoggedCall | None:
    if attributes.get(_KIND) != "LLM":
        return None
    settings = fields(decoded(attributes.get("llm.invocation_parameters")))
    served_model = name(first(attributes, "llm.model_name", "llm.response.model_name"))
    model = name(first(attributes, "llm.request.model_name") or settings.get("model")) or served_model
    request = _request(attributes, model)

    reply = Reply()
    if request:
        reply = messages.reply_in(attributes.get("output.value"), request)
        if not reply.input_tokens and (said := _chat_items(attributes, "llm.output_messages")):
            reply = messages.reply_in(said, request)
    reply.model = reply.model or served_model
    reply = with_usage(
        reply,
        input=tokens(attributes.get("llm.token_count.prompt")),
        output=tokens(attributes.get("llm.token_count.completion")),
        cached=tokens(attributes.get("llm.token_count.prompt_details.cache_read")),
        written=tokens(attributes.get("llm.token_count.prompt_details.cache_write")),
        reasoning=tokens(attributes.get("llm.token_count.completion_details.reasoning")),
    )
    provider = name(first(attributes, "llm.provider", "llm.system"))
    return LoggedCall(request, reply, model=model, provider=provider)


def _request(attributes: Mapping[str, Any], model: str | None) -> Request | None:
    tools = [tool.get("tool.json_schema") for tool in numbered(attributes, "llm.tools")]
    sent = decoded(attributes.get("input.value"))
    # The request's own body is the most exact. Without a model in it, it is a framework's input.
    if "model" in fields(sent) and (request := messages.request_in(sent, model, tools)):
        return request
    items = _chat_items(attributes, "llm.input_messages")
    return messages.request_in(items or sent, model, tools)


def _chat_items(attributes: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    items = []
    for entry in numbered(attributes, key):
        parts = [_chat_part(part) for part in numbered(entry, "message.contents")]
        content = json_text(entry.get("message.content"))
        if content == _HIDDEN or any(part.get("text") == _HIDDEN for part in parts):
            return []
        item = {"role": entry.get("message.role"), "content": content or [part for part in parts if part]}
        if calls := numbered(entry, "message.tool_calls"):
            item["tool_calls"] = [_tool_call(call) for call in calls]
        if call_id := entry.get("message.tool_call_id"):
            item |= {"role": "tool", "tool_call_id": call_id}
        items.append(item)
    return items


def _chat_part(part: Mapping[str, Any]) -> dict[str, Any]:
    kind = part.get("message_content.type", "text")
    if kind == "tool_use":  # the message has it among its tool calls too
        return {}
    if kind == "image":
        return {"type": "image_url", "image_url": {"url": part.get("message_content.image.image.url")}}
    return {"type": kind, "text": json_text(part.get("message_content.text"))}


def _tool_call(call: Mapping[str, Any]) -> dict[str, Any]:
    function = {key: call.get(f"tool_call.function.{key}") for key in ("name", "arguments")}
    return {"id": call.get("tool_call.id"), "type": "function", "function": function}
