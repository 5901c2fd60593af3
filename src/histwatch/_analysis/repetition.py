"""Content that is in a prompt more than once."""

from collections.abc import Sequence
from typing import NamedTuple

from histwatch._analysis import entries as rows
from histwatch._analysis.entries import RESULT, SYSTEM, USER, Entry
from histwatch._analysis.ledger import Ledger
from histwatch._analysis.prompt import Prompt
from histwatch._analysis.quotes import quotes_in

_SYSTEM_COPIES = 3
_USER_COPIES = 4  # people do repeat themselves
_RECENT_BYTES = 64 * rows.ROW_BYTES
_DUPLICATE_TOKENS = 30  # in three messages: "yes", "OK", "yes" is no duplicate


class Pile(NamedTuple):
    what: str
    copies: int
    tokens: int


def pile(ledger: Ledger, added: Sequence[Entry]) -> Pile | None:
    """The block that this call added one more copy of."""
    for entry in added[-8:]:
        tally, body = entry.tally, ledger.tally
        if tally.snapshots and body.snapshots >= _SYSTEM_COPIES:
            what = "The memory block" if body.memory >= body.state else "A state snapshot"
            return Pile(what, body.snapshots, body.memory + body.state)
        if entry.echo:
            echo = entry.echo.to_bytes(8, "little", signed=True)
            if ledger.rows.count(echo, -_RECENT_BYTES) > 1:
                copies = [e for e in rows.unpack(ledger.rows) if e.echo == entry.echo]
                if entry.kind == SYSTEM and len(copies) >= _SYSTEM_COPIES:
                    return Pile("One system message", len(copies), sum(e.tally.tokens for e in copies))
                if len(copies) >= _USER_COPIES:
                    smallest = min(e.tally.tokens for e in copies)
                    return Pile("One block of text in user messages", len(copies), smallest * len(copies))
    return None


def duplicates(ledger: Ledger) -> int:
    """How many messages repeat a stretch of earlier dialogue, where that is much of it; else 0."""
    said = [entry for entry in rows.unpack(ledger.rows) if entry.kind <= RESULT]
    seen: set[tuple[int, int, int]] = set()
    repeated: set[int] = set()
    for i, (a, b, c) in enumerate(zip(said, said[1:], said[2:], strict=False)):
        stretch = (a.key, b.key, c.key)
        asks = USER in (a.kind, b.kind, c.kind)  # servers reuse call ids, so tool loops can look alike
        if stretch in seen and asks and a.tally.tokens + b.tally.tokens + c.tally.tokens >= _DUPLICATE_TOKENS:
            repeated.update((i, i + 1, i + 2))
        seen.add(stretch)
    return len(repeated) if 4 * len(repeated) >= len(said) else 0


def pasted(prompt: Prompt, quotes: Sequence[int]) -> tuple[int, str]:
    """How many earlier replies the newest user message quotes, and what it says after the last of them."""
    for _, reading in prompt.dialogue_before(len(prompt.body)):
        text = reading.message.text
        if reading.kind != USER or "\n" not in text:
            break
        ends = {quote: end for quote, end in quotes_in(text) if quote in quotes}
        return len(ends), text[max(ends.values(), default=len(text)) :]
    return 0, ""
