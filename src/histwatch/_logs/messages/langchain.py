"""LangChain's messages, as `messages_to_dict`, `dumpd` and `model_dump` save them, also in JavaScript."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import langchain, usage
from histwatch._formats.values import elements, fields, json_text, string
from histwatch._logs.fields import with_counts
from histwatch._model import Reply

_TYPES = ("human", "ai", "system", "tool", "function", "chat")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    own = _own_fields(value)
    return "content" in own and (own["type"] in _TYPES or "additional_kwargs" in own)


def chat_item(message: Mapping[str, Any]) -> dict[str, Any]:
    own = _own_fields(message)
    item = langchain.to_chat_item(own)
    # Older releases, and Langfuse's handler, keep tool calls only in the provider's own form.
    extra = fields(own.get("additional_kwargs"))
    for calls in (own.get("tool_calls"), extra.get("tool_calls")):
        if any("function" in fields(call) for call in elements(calls)):
            item["tool_calls"] = calls
    for key in ("function_call", "tool_call_id"):
        if extra.get(key):
            item.setdefault(key, extra[key])
    if isinstance(item["content"], dict) and "tool_call_id" in item:
        item["content"] = json_text(item["content"])
    return item


def reply_of(message: Mapping[str, Any]) -> Reply:
    """The model and the usage that a reply was saved with."""
    own = with_counts(_own_fields(message))
    reply = langchain.parse_reply(own)
    if reply.input_tokens:
        return reply
    older = usage.inclusive(with_counts(own.get("response_metadata")).get("token_usage"))
    return replace(
        reply,
        input_tokens=older.input_tokens,
        output_tokens=older.output_tokens,
        cached_tokens=older.cached_tokens,
    )


def _own_fields(message: Mapping[str, Any]) -> dict[str, Any]:
    kind = message.get("type")
    if "lc" in message and (class_path := elements(message.get("id"))):
        kind = class_path[-1]
    own = fields(message.get("kwargs") or message.get("data")) or message
    kind = string(kind).removesuffix("Chunk").removesuffix("Message").lower()
    return {**own, "type": kind}
