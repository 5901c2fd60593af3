"""What apps save beside their messages: ids, the model and the usage."""

from collections.abc import Mapping
from typing import Any

from histwatch._formats import usage
from histwatch._formats.logged_values import first, identifier, with_counts
from histwatch._formats.values import elements, fields, name
from histwatch._logs.chat_logs import ChatLog, ChatLogs
from histwatch._model import Reply

# Where apps and data sets keep a list of messages.
MESSAGE_KEYS = ("messages", "conversations", "conversation", "history", "chat_history", "traj", "items")

_CONVERSATION_KEYS = (
    *("conversation_id", "conversationId", "session_id", "sessionId"),
    *("thread_id", "threadId", "chat_id", "chatId"),
)


def conversation_in(holder: Mapping[str, Any]) -> str | None:
    own = first(holder, *_CONVERSATION_KEYS)
    return identifier(first(fields(holder.get("metadata")), *_CONVERSATION_KEYS) if own is None else own)


def add(logs: ChatLogs, body: Mapping[str, Any], replies: Mapping[int, Reply] | None = None) -> None:
    """`replies` has the model and the usage of each reply by its position, if the messages no longer do."""
    if replies is None:
        saved = enumerate(map(fields, elements(body.get("messages"))))
        replies = {position: reply_in(one) for position, one in saved if "usage" in one or "model" in one}
    models = (reply.model for reply in replies.values() if reply.model)
    request = logs.request_of(body, next(models, None))
    # Beside a transcript this may be the sum of many calls, so it counts only for a single request.
    replies = {**replies, len(request.items): reply_in(body)} if "usage" in body else replies
    logs.add(ChatLog(request, identifier(body.get("id")), conversation_in(body), usage=replies))


def reply_in(holder: Mapping[str, Any]) -> Reply:
    counts = fields(with_counts(holder).get("usage"))
    is_anthropics = "input_tokens" in counts and "total_tokens" not in counts
    is_anthropics = is_anthropics and "input_tokens_details" not in counts
    read = usage.additive(counts) if is_anthropics else usage.inclusive(counts)
    return read.reply((), model=name(holder.get("model")), id=None, finish_reasons=())
