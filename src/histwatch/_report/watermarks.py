"""Chooses the size at which the what-if's policies shorten each conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from histwatch._report.policies import RebuiltCall

WORTH_A_CHANGE = 0.05  # a smaller saving is within the error of the simulation

_SHARE_OF_LIMIT = 0.7  # the middle of the range that the findings advise
_LONG_CONVERSATION = 0.9  # the quantile of peak size that stands for a long conversation
# A lower watermark nearly always saves more, and the model then knows less. So the search leaves room for
# this much history, of which a trim keeps half, and takes the highest size that gives most of the saving.
_TURNS_OF_ROOM = 8
_CALLS_OF_ROOM = 30  # for an agent, whose turns are long
_MOST_OF_THE_SAVING = 2 / 3
_STEP = 1.5  # times, from one size that is tried to the next

Basis = Literal["given", "declared", "found", "limit", "size"]
_BASES = {
    "given": "",
    "declared": " (the app's own)",
    "found": " (the highest that gives most of the saving)",
    "limit": f" ({_SHARE_OF_LIMIT:.0%} of the model's limit)",
    "size": " (half of a long history, because the model's limit is not known)",
}

Curve = Sequence[RebuiltCall]


@dataclass(frozen=True)
class Watermark:
    tokens: int
    basis: Basis

    @property
    def in_words(self) -> str:
        return f"{self.tokens:,} tokens{_BASES[self.basis]}"


def choose(
    curves: Sequence[Curve], given: int | None, saving_at: Callable[[Sequence[Watermark]], float]
) -> list[Watermark]:
    """One for each curve. `saving_at` gives the share of the cost that such watermarks would save."""
    if given:
        return [Watermark(given, "given")] * len(curves)
    without_limit = Watermark(_halving_history(curves), "size")
    highest = [_of_its_own(curve) for curve in curves]
    lowest = [_lowest(curve) for curve in curves]

    def at(size: int) -> list[Watermark]:
        return [_within(size, low, high) for low, high in zip(lowest, highest, strict=True)]

    peak = max(call.record.prompt_size for curve in curves for call in curve)
    savings = {size: saving_at(at(size)) for size in _sizes(min(lowest), peak)}
    best = max(savings.values(), default=0)
    if best < WORTH_A_CHANGE:
        return [own or without_limit for own in highest]
    enough = max(_MOST_OF_THE_SAVING * best, WORTH_A_CHANGE)
    return at(max(size for size, saving in savings.items() if saving >= enough))


def _within(size: int, lowest: int, highest: Watermark | None) -> Watermark:
    size = max(size, lowest)
    if highest and (highest.basis == "declared" or highest.tokens <= size):
        return highest
    return Watermark(size, "found")


def _sizes(lowest: int, peak: int) -> list[int]:
    sizes = []
    size: float = max(lowest, 1)
    while size < peak:
        sizes.append(_to_two_digits(int(size)))
        size *= _STEP
    return sizes


def _lowest(curve: Curve) -> int:
    added = sum(addition.step.tokens for call in curve for addition in call.additions)
    turns = sum(addition.step.opens_turn for call in curve for addition in call.additions)
    room = min(_TURNS_OF_ROOM * added // max(turns, 1), _CALLS_OF_ROOM * added // len(curve))
    return _to_two_digits(max(call.fixed_tokens for call in curve) + room)


def _halving_history(curves: Sequence[Curve]) -> int:
    """A watermark that would halve the history of a long conversation."""
    size = attrgetter("record.prompt_size")
    peaks = sorted((max(curve, key=size) for curve in curves), key=size)
    peak = peaks[int(_LONG_CONVERSATION * len(peaks))].record
    return _to_two_digits(peak.prompt_size - peak.parts.history // 2)


def _of_its_own(curve: Curve) -> Watermark | None:
    last = curve[-1].record
    if last.watermark:
        return Watermark(last.watermark, "declared")
    if last.window_limit:
        return Watermark(_to_two_digits(int(_SHARE_OF_LIMIT * last.window_limit)), "limit")
    return None


def _to_two_digits(tokens: int) -> int:
    return max(round(tokens, 2 - len(str(tokens))), 1)
