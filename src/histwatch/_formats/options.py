"""The settings that several formats share: sampling, cache markers, and a provider's own trimming."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch._formats import content
from histwatch._formats.values import count, elements, fields, string
from histwatch._model import Reply, Request, Sampling

_SAMPLING_KEYS = frozenset(
    ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed", "n")
)

# The input size at which each of Anthropic's edits acts by default, by how its type starts.
# A compaction comes first, because only it bounds the history.
_DEFAULT_TRIGGERS = {"compact_": 150_000, "clear_tool_uses_": 100_000}
_TRIM_KEYS = frozenset(
    ("context_management", "truncation", "truncate_prompt_tokens", "plugins", "transforms")
)


def with_options(request: Request, body: Mapping[str, Any]) -> Request:
    """Fill in a new request from the settings that OpenAI's and Anthropic's formats have in common."""
    if not _SAMPLING_KEYS.isdisjoint(body):
        request.sampling = sampling(body)
    if not _TRIM_KEYS.isdisjoint(body):
        request.provider_may_trim = asks_to_trim(body)
        request.provider_watermark = watermark(body)
    if _needs_marker(request.model, body):  # Otherwise no call should pay for the search.
        request.cache_needs_marker = True
        request.cache_marked_items = _marked_items(body, request.items)
    return request


def sampling(options: Mapping[str, Any]) -> Sampling:
    """By OpenAI's names, which most formats share. A value of the wrong type is left out."""
    return Sampling(
        temperature=_number(options.get("temperature")),
        top_p=_number(options.get("top_p")),
        top_k=_number(options.get("top_k")),
        frequency_penalty=_number(options.get("frequency_penalty")),
        presence_penalty=_number(options.get("presence_penalty")),
        seed=_whole_number(options.get("seed")),
        choices=_whole_number(options.get("n")),
    )


def _number(value: object) -> float | None:
    if type(value) is float:
        return value
    whole = _whole_number(value)
    return None if whole is None else float(whole)


def _whole_number(value: object) -> int | None:
    """A span's attribute holds at most 64 bits."""
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def _needs_marker(model: str, body: Mapping[str, Any]) -> bool:
    """Claude caches nothing unless asked, whatever the gateway. OpenAI can be told to do the same."""
    if "claude" in model.lower():
        return True
    return "prompt_cache_options" in body and fields(body["prompt_cache_options"]).get("mode") == "explicit"


def _marked_items(body: Mapping[str, Any], items: Sequence[Any]) -> int | None:
    """How many items the last marker covers. 0: only the system prompt or the tools. None: no marker."""
    if body.get("cache_control"):  # The provider moves this one to the end of each request.
        return len(items)
    for position in reversed(range(len(items))):
        item = fields(items[position])
        blocks = item.get("content") or item.get("output")
        if item.get("cache_control") or (type(blocks) is not str and _has_marker(elements(blocks))):
            covers_only_system = all(
                content.role_of(fields(one)) == "system" for one in items[: position + 1]
            )
            return 0 if covers_only_system else position + 1
    return 0 if _has_marker((*elements(body.get("system")), *elements(body.get("tools")))) else None


def _has_marker(blocks: Iterable[Any]) -> bool:
    for block in map(fields, blocks):
        if block.get("cache_control") or block.get("prompt_cache_breakpoint"):
            return True
    return False


def asks_to_trim(body: Mapping[str, Any]) -> bool:
    if elements(body.get("context_management")) or body.get("truncation") == "auto":  # OpenAI
        return True
    for edit in elements(fields(body.get("context_management")).get("edits")):  # Anthropic
        if string(fields(edit).get("type")).startswith(tuple(_DEFAULT_TRIGGERS)):
            return True  # Clearing old thinking does not count, because the dialogue still grows.
    if body.get("truncate_prompt_tokens"):  # vLLM
        return True
    # OpenRouter has had two names for it.
    plugins = [fields(plugin) for plugin in elements(body.get("plugins"))]
    if any(one.get("id") == "context-compression" and one.get("enabled") is not False for one in plugins):
        return True
    return "middle-out" in elements(body.get("transforms"))


def watermark(body: Mapping[str, Any]) -> int | None:
    """The input size at which the provider acts. Gateways pass on either provider's setting in any format."""
    setting = body.get("context_management")
    if not setting:
        return count(body.get("truncate_prompt_tokens")) or None
    for entry in elements(setting):
        if threshold := count(fields(entry).get("compact_threshold")):
            return threshold
    edits = [fields(edit) for edit in elements(fields(setting).get("edits"))]
    for prefix, default in _DEFAULT_TRIGGERS.items():
        for edit in edits:
            if string(edit.get("type")).startswith(prefix):
                return _trigger(fields(edit.get("trigger")), default)
    return None


def _trigger(trigger: Mapping[str, Any], default: int) -> int | None:
    if not trigger:
        return default
    return count(trigger.get("value")) if trigger.get("type") == "input_tokens" else None


def with_edits(reply: Reply, body: Mapping[str, Any]) -> Reply:
    """The reply, with what its body says that the provider did."""
    for message in reply.messages:
        if message.is_compaction:
            return replace(reply, shortened="compacted")
    if "context_management" not in body:
        return reply
    edits = elements(fields(body.get("context_management")).get("applied_edits"))
    cleared = sum([count(fields(edit).get("cleared_input_tokens")) or 0 for edit in edits])
    return replace(reply, shortened="cleared", removed_tokens=cleared) if cleared else reply
