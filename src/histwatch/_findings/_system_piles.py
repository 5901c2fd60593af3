"""Blocks under one heading that pile up in the system prompt, or in the system messages that open it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from histwatch._hashing import text_hash, value_hash
from histwatch._measure.main_call import MainCall
from histwatch._prompt.repeated_block import is_heading

_MIN_BLOCK_TOKENS = 10  # a clock or a counter changes the system prompt's size by less
_MIN_RISES = 3
_MAX_HEADINGS = 8


@dataclass(frozen=True, slots=True)
class SystemPile:
    copies: int
    start: int  # a hash of the first line of every block
    rises: int = 0  # how often a block was added while all the earlier ones stayed
    tokens: int = 0  # that those additions brought

    @property
    def is_a_fault(self) -> bool:
        return self.rises >= _MIN_RISES


SystemPiles = Mapping[int, SystemPile]  # by a hash of the heading


def follow_system_piles(call: MainCall, piles: SystemPiles) -> SystemPiles:
    """Documents that replace each other may have one heading too, but then the earlier ones do not stay."""
    if call.before is None or not call.system_changed:
        return piles
    growth = call.system.prompt.counts.tokens - call.before.system.prompt.counts.tokens
    if not piles and growth < _MIN_BLOCK_TOKENS:
        return piles
    if call.snapshot.length <= 1 and not call.provider_holds_history:
        return {}  # the system prompt may hold the history, with a heading for each speaker

    followed = {}
    for heading, first_lines in _blocks_by_heading(call).items():
        before = piles.get(heading)
        pile = SystemPile(len(first_lines), value_hash(first_lines))
        if before is None or value_hash(first_lines[: before.copies]) != before.start:
            followed[heading] = pile
        elif pile.copies == before.copies:
            followed[heading] = before
        elif call.cut is None:  # summaries that pile up have a finding of their own
            followed[heading] = SystemPile(
                pile.copies, pile.start, before.rises + 1, before.tokens + max(growth, 0)
            )
    return dict(sorted(followed.items(), key=lambda entry: -entry[1].rises)[:_MAX_HEADINGS])


def _blocks_by_heading(call: MainCall) -> dict[int, list[str]]:
    """The line below each heading that occurs more than once."""
    blocks: defaultdict[int, list[str]] = defaultdict(list)
    for message in call.prompt.system:
        heading = None
        for line in filter(None, map(str.strip, message.text.splitlines())):
            if heading:
                blocks[text_hash(heading)].append(line)
            heading = line if is_heading(line) else None
    return {heading: lines for heading, lines in blocks.items() if len(lines) > 1}
