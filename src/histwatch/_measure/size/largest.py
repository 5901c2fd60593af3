"""The largest messages of a prompt."""

from histwatch._follow.compare import ComparedCall
from histwatch._prompt.prompt import Prompt
from histwatch._record import Block

_KEPT = 3


def number_of(prompt: Prompt, position: int) -> int:
    """A message's place as the user counts it: from 1, with the system messages that open the prompt."""
    return len(prompt.request.items) - len(prompt.items) + position + 1


def block_at(prompt: Prompt, position: int, tokens: int) -> Block:
    return Block(
        tokens=tokens,
        position=number_of(prompt, position),
        role=prompt.at(position).message.role,
        tool=prompt.tool_name(position),
    )


def largest_blocks(call: ComparedCall) -> tuple[Block, ...]:
    """If the prompt only appends, just the added messages are compared with the last call's largest."""
    messages = call.diff.whole
    known: tuple[Block, ...] = ()
    if messages is None:
        messages = call.diff.added
        known = call.before.largest if call.before else ()

    smallest = known[-1].tokens if len(known) == _KEPT else 0
    start = len(call.prompt.items) - len(messages)
    larger = [
        (message.counts.tokens, position)
        for position, message in enumerate(messages, start)
        if message.counts.tokens > smallest
    ]
    if not larger:
        return known
    new = [block_at(call.prompt, position, tokens) for tokens, position in sorted(larger)[-_KEPT:]]
    return tuple(sorted([*known, *new], key=lambda block: -block.tokens)[:_KEPT])
