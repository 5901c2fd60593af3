"""A logged conversation -> the calls that would have made it, through the same analysis as live calls."""

from collections.abc import Iterator
from typing import Any

from histwatch._analysis.analyzer import Analyzer
from histwatch._analysis.marks import Marks
from histwatch._formats import chat, messages, responses
from histwatch._model import CallRecord, Reply, Scope
from histwatch._settings import Settings
from histwatch._tokens import vocabulary
from histwatch._tokens.counter import counter_for

_VOCABULARY_WAIT = 20  # seconds; without it the counts are estimates, and say so
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_RESPONSES_ITEMS = ("message", "function_call", "function_call_output", "reasoning")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "image", "document")


def replay(
    log: dict[str, Any], name: str, default_model: str | None, settings: Settings
) -> Iterator[CallRecord]:
    """One call for each reply in the log, or a single call if it has no reply."""
    items = log["messages"]
    _check(log)
    if settings.tokenizer == "auto":
        vocabulary.wait(_VOCABULARY_WAIT)
    body = {**log, "model": log.get("model") or default_model or "unknown"}
    if any(item.get("type") in _RESPONSES_ITEMS[1:] for item in items):
        whole = responses.parse_request({**body, "input": items})
    elif "system" in log or any(map(_has_anthropic_blocks, items)):
        whole = messages.parse_request(body, "anthropic")
    else:
        whole = chat.parse_request(body)
    parsed = [whole.parse(item) for item in items]
    analyzer, scope = Analyzer(settings, Marks()), Scope(name, "explicit")
    start, replies = 0, []
    for end, message in enumerate([*parsed, None]):
        if message is None or message.role not in ("assistant", "reasoning"):
            if 0 < start < end:
                replies.append((start, tuple(parsed[start:end])))
            start = end + 1
    for sent, reply in replies or [(len(items), ())]:
        call = analyzer.analyse(whole._replace(items=items[:sent]), Reply(reply), scope)
        if call.output_tokens is None and reply:
            counter = counter_for(whole.model, whole.api, settings.tokenizer)
            texts = [text for m in reply for text in (m.text, *(c.name + c.arguments for c in m.tool_calls))]
            call = call._replace(output_tokens=sum(map(counter.text, texts)))
        yield call


def _check(log: dict[str, Any]) -> None:
    """The format readers pass over what they do not know, which here would be a silent miscount."""
    items = log["messages"]
    if not isinstance(log.get("model"), str | None):
        raise ValueError('"model" must be text')
    if not isinstance(log.get("tools"), list | None):
        raise ValueError('"tools" must be a list')
    if not isinstance(items, list) or not items:
        raise ValueError('"messages" must be a list of at least one message')
    for position, item in enumerate(items, 1):
        if not isinstance(item, dict) or not (
            item.get("role") in _ROLES or item.get("type") in _RESPONSES_ITEMS
        ):
            raise ValueError(
                f'message {position} must be an object whose "role" is one of {", ".join(_ROLES)}'
            )
        if not isinstance(item.get("content"), str | list | None):
            raise ValueError(f'the "content" of message {position} must be text or a list of parts')
        if item.get("role") in ("system", "user") and "content" not in item:
            raise ValueError(f'message {position} has no "content"')


def _has_anthropic_blocks(item: dict[str, Any]) -> bool:
    blocks = item.get("content")
    return isinstance(blocks, list) and any(
        isinstance(b, dict) and b.get("type") in _ANTHROPIC_BLOCKS for b in blocks
    )
