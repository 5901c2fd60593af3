"""Where a request picks up from an earlier dialogue, given the keys of both."""

from collections.abc import Sequence
from typing import NamedTuple

_LONG_RUN = 16  # matching further back decides nothing
_PLACES_TRIED = 8  # per key, so that a dialogue of identical messages stays linear


class Overlap(NamedTuple):
    """`old[old_end - run : old_end]` equals `new[new_end - run : new_end]`."""

    old_end: int
    new_end: int
    run: int


def align(old: Sequence[int], new: Sequence[int], telling: Sequence[bool]) -> Overlap | None:
    """The latest point of `old` that `new` also has.

    One key alone is enough only where it is `telling` and occurs once: users say "yes" again and again.
    """
    places: dict[int, list[int]] = {}
    for j, key in enumerate(new):
        places.setdefault(key, []).append(j)
    seen_twice: set[int] | None = None
    for i in range(len(old) - 1, -1, -1):
        best = None
        for j in places.get(old[i], ())[-_PLACES_TRIED:]:
            run, reach = 1, min(i + 1, j + 1, _LONG_RUN)
            while run < reach and old[i - run] == new[j - run]:
                run += 1
            if best is None or run > best.run or (run == best.run and best.new_end != i + 1):
                best = Overlap(i + 1, j + 1, run)
        if best and best.run > 1:
            return best
        if best and telling[i]:
            if seen_twice is None:
                seen_twice = _repeated(old)
            if old[i] not in seen_twice or best.new_end == 1:
                return best
    return None


def _repeated(keys: Sequence[int]) -> set[int]:
    seen: set[int] = set()
    repeated: set[int] = set()
    for key in keys:
        (repeated if key in seen else seen).add(key)
    return repeated
