"""A prompt's tokens by tool: each one's schema, and its results."""

from collections import Counter
from collections.abc import Mapping

from histwatch._cache import Cache
from histwatch._follow.compare import ComparedCall
from histwatch._prompt.prompt import Prompt
from histwatch._record import ToolUse
from histwatch._tokens import schemas

UNNAMED = "(unknown)"  # a result whose call is not in the prompt, or a tool with no name

_MAX_NAME_CHARS = 64  # providers take no longer name
_MAX_TOOLS = 128

# By the tools' names and their tokens together. Most calls of an app offer the same tools.
_split_schemas: Cache[tuple[tuple[str, ...], int], Mapping[str, int]] = Cache(256)


def tool_use(call: ComparedCall, schema_tokens: int, ratio: float) -> ToolUse | None:
    """`ratio` is the model's tokens for each counted token. None if the call has to do with no tool."""
    offered = _schemas(call.prompt, schema_tokens) if call.prompt.request.tools else None
    has_results = call.snapshot.counts.tool_result or call.provider_holds_history
    results = _results(call, ratio) if has_results else None
    called = [_name(each.name) for message in call.reply.messages for each in message.tool_calls]
    if not (offered or results or called):
        return None
    return ToolUse(schemas=offered, results=results, called=dict(Counter(called)) if called else None)


def _name(name: str | None) -> str:
    return name[:_MAX_NAME_CHARS] if name else UNNAMED


def _schemas(prompt: Prompt, tokens: int) -> Mapping[str, int]:
    """Providers write all schemas as one text. Each tool gets a share of it by the size of its own schema."""
    tools = list(map(prompt.request.parse_tool, prompt.request.tools[:_MAX_TOOLS]))
    key = (tuple([tool.name for tool in tools]), tokens)
    split = _split_schemas.get(key)
    if split is None:
        sizes: Counter[str] = Counter()
        for tool in tools:
            text = schemas.outline((tool.name, tool.description, tool.parameters, tool.grammar))
            sizes[_name(tool.name)] += max(prompt.counter.text(text), 1)
        whole = sizes.total() * len(prompt.request.tools) / len(tools)
        split = {name: round(tokens * size / whole) for name, size in sizes.items()}
        _split_schemas.put(key, split)
    return split


def _results(call: ComparedCall, ratio: float) -> Mapping[str, int] | None:
    """If the prompt only appends, just the added results are read."""
    earlier = call.before.size.tools if call.before else None
    messages = call.diff.whole or call.diff.added
    only_appends = call.diff.whole is None or call.provider_holds_history
    known = earlier.results if earlier and only_appends else None
    if known and call.provider_holds_history and 0 < (call.reply.input_tokens or 0) < sum(known.values()):
        known = None  # the provider has removed results, and does not say which
    start = len(call.prompt.items) - len(messages)
    added = [(place, each) for place, each in enumerate(messages, start) if each.counts.tool_result]
    if not added:
        return known

    results = dict(known or {})
    for position, message in added:
        name = call.prompt.tool_name(position)
        if name is None and earlier and len(earlier.called or ()) == 1:  # the provider holds the call
            name = next(iter(earlier.called or ()))
        name = _name(name)
        if name in results or len(results) < _MAX_TOOLS:
            results[name] = results.get(name, 0) + round(ratio * message.counts.tool_result)
    return results
