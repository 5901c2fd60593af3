"""A sawtooth whose teeth climb: each compaction leaves more behind than the last."""

from dataclasses import dataclass

# Healthy teeth vary with the turns that are kept, so a few of them rise by chance.
_MIN_RISES = 3
_MIN_RISE_SHARE = 0.5  # of the first floor
_SURE_RISES = 6


@dataclass(frozen=True, slots=True)
class Teeth:
    """A run of compactions with rising floors. A peak is the input just before one, a floor just after."""

    first_peak: int
    first_floor: int
    peak: int
    floor: int
    rises: int = 0
    calls: int = 0  # from the first compaction to the newest
    turns: int = 0

    @property
    def climb(self) -> bool:
        """Rising floors under level peaks are still bounded."""
        rise = self.floor - self.first_floor
        if self.rises < _MIN_RISES or 2 * (self.peak - self.first_peak) < rise:
            return False
        return rise >= _MIN_RISE_SHARE * self.first_floor or self.rises >= _SURE_RISES


def with_tooth(teeth: Teeth | None, *, peak: int, floor: int, calls: int, turns: int) -> Teeth:
    """`calls` and `turns` have passed since the last compaction."""
    if teeth is None or floor <= teeth.floor:
        return Teeth(first_peak=peak, first_floor=floor, peak=peak, floor=floor)
    return Teeth(
        first_peak=teeth.first_peak,
        first_floor=teeth.first_floor,
        peak=peak,
        floor=floor,
        rises=teeth.rises + 1,
        calls=teeth.calls + calls,
        turns=teeth.turns + turns,
    )
