"""Where a prompt's tokens are: its largest messages, and each tool's schema and results."""

from collections.abc import Iterable, Mapping

from histwatch._follow.compare import ComparedCall
from histwatch._prompt.observation import MAX_TOOL_NAME_CHARS, MAX_TOOLS, UNNAMED_TOOL
from histwatch._prompt.prompt import Prompt
from histwatch._record import MAX_BLOCKS, Block, ToolUse


def number_of(prompt: Prompt, position: int) -> int:
    """A message's place as the user counts it: from 1, with the system messages that open the prompt."""
    return len(prompt.request.items) - len(prompt.items) + position + 1


def block_at(prompt: Prompt, position: int, tokens: int) -> Block:
    return Block(
        tokens=tokens,
        position=number_of(prompt, position),
        role=prompt.message(position).role,
        tool=prompt.tool_name(position),
    )


def guessed_media_tokens(prompt: Prompt, positions: Iterable[int]) -> int:
    """The share of these messages' counts that is only a guess at what a picture or a sound costs."""
    return sum([prompt.counter.guessed_media(prompt.message(position)) for position in positions])


def largest_blocks(call: ComparedCall) -> tuple[Block, ...]:
    """If the prompt only appends, just the added messages are compared with the last call's largest."""
    messages = call.diff.whole
    known: tuple[Block, ...] = ()
    if messages is None:
        messages = call.diff.added
        known = call.before.largest if call.before else ()

    smallest = known[-1].tokens if len(known) == MAX_BLOCKS else 0
    start = len(call.prompt.items) - len(messages)
    larger = [
        (message.counts.tokens, position)
        for position, message in enumerate(messages, start)
        if message.counts.tokens > smallest
    ]
    if not larger:
        return known
    new = [block_at(call.prompt, position, tokens) for tokens, position in sorted(larger)[-MAX_BLOCKS:]]
    return tuple(sorted([*known, *new], key=lambda block: -block.tokens)[:MAX_BLOCKS])


def tool_use(call: ComparedCall, schema_tokens: int, ratio: float) -> ToolUse | None:
    """`ratio` is the model's tokens for each counted token. None if the call has to do with no tool."""
    shares = call.tools.shares
    offered = {name: round(schema_tokens * share) for name, share in shares.items()} if shares else None
    has_results = call.snapshot.counts.tool_result or call.provider_holds_history
    results = _results(call, ratio) if has_results else None
    called = _called(call)
    if not (offered or results or called):
        return None
    return ToolUse(schemas=offered, results=results, called=called or None)


def _called(call: ComparedCall) -> dict[str, int]:
    names = call.prompt.tool_names
    called: dict[str, int] = {}
    for message in call.reply.messages:
        if message.offered_tools:
            names.add(message.offered_tools)
        for tool_call in message.tool_calls:
            name = _name(names.shown(tool_call))
            called[name] = called.get(name, 0) + 1
    return called


def _name(name: str | None) -> str:
    return name[:MAX_TOOL_NAME_CHARS] if name else UNNAMED_TOOL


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
        if name in results or len(results) < MAX_TOOLS:
            results[name] = results.get(name, 0) + round(ratio * message.counts.tool_result)
    return results
