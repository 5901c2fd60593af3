"""A section of a message, and how claims that overlap become sections that do not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from histwatch._values import Value

# A notice says that history was left out. A wrapper is the app's own text around the user's words.
Kind = Literal["state", "memory", "retrieval", "summary", "notice", "wrapper"]
Evidence = Literal["marked", "inferred"]

MAX_CANDIDATES = 2_000  # headings or tags read in one message; a real prompt has hundreds at most
LETTER = re.compile(r"[^\W\d]")


@dataclass(frozen=True, slots=True)
class Section:
    kind: Kind
    start: int
    end: int
    basis: Evidence = "marked"


class LeadIn(Value):
    """What has been learnt of words that a caller puts beside the question."""

    kind: Kind  # of the block under it; "wrapper" if that is nothing to count
    is_settled: bool = False  # its block has been seen to change


def resolve(claims: Sequence[Section], length: int) -> tuple[Section, ...]:
    """Give each character to the last claim that covers it. Equal claims that touch become one section."""
    if len(claims) == 1:  # the usual case, so it is kept quick
        return (claims[0],)
    labels: list[tuple[Kind, Evidence]] = []
    numbers = bytearray(length)  # for each character, its label's place in `labels`, counted from 1
    for claim in claims:
        label = (claim.kind, claim.basis)
        if label not in labels:
            labels.append(label)
        number = labels.index(label) + 1
        numbers[claim.start : claim.end] = bytes([number]) * (claim.end - claim.start)
    sections = []
    for number, (kind, basis) in enumerate(labels, start=1):
        byte = re.escape(bytes([number]))
        for run in re.finditer(byte + byte + b"*", numbers):  # a literal start makes a search faster
            sections.append(Section(kind, run.start(), run.end(), basis))
    return tuple(sorted(sections, key=lambda section: section.start))


def has_words_outside(text: str, claims: Sequence[Section]) -> bool:
    position = 0
    for claim in sorted(claims, key=lambda claim: claim.start):
        if LETTER.search(text, position, claim.start):
            return True
        position = max(position, claim.end)
    return bool(LETTER.search(text, position))
