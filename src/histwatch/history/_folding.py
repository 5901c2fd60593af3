"""Decide how deep a compaction goes and which steps it summarises, by their sizes alone."""

from collections.abc import Iterator, Sequence

from histwatch.history._steps import Step

# Shares of the room for history, which is the watermark less what can never go.
MASKING_AIM = 0.5
_MASKING_SUFFICES = 0.75  # leaves some turns before the next compaction
_FOLDING_AIM = 0.35

# A summary costs a model call and the cache, so it waits until it can replace this much.
FEWEST_TURNS = 3
_FEWEST_SHARE_OF_WATERMARK = 0.15
_REPLIES_PER_TURN = 3  # a longer tool loop counts as several turns


def level(share: float, floor: int, watermark: int) -> float:
    """The request's size when history takes this share of its room."""
    return min(floor + share * (watermark - floor), watermark)


def masking_sufficed(tokens: int, floor: int, watermark: int) -> bool:
    return tokens <= level(_MASKING_SUFFICES, floor, watermark)


def to_fold(steps: Sequence[Step], fixed: int, watermark: int) -> list[Step]:
    """The oldest steps, to be summarised; none if they would be too few to be worth it."""
    tokens = fixed + sum(step.tokens for step in steps)
    aim = level(_FOLDING_AIM, fixed + sum(step.tokens for step in steps if step.stays), watermark)
    folded: list[Step] = []
    turns = freed = 0
    for piece, is_recent in _oldest_first(steps):
        enough = turns >= FEWEST_TURNS and freed >= _FEWEST_SHARE_OF_WATERMARK * watermark
        if enough and tokens - freed <= (watermark if is_recent else aim):
            break
        folded += piece
        turns += max(len(piece) // _REPLIES_PER_TURN, 1)
        freed += sum(step.tokens for step in piece)
    return folded if turns >= FEWEST_TURNS and freed >= _FEWEST_SHARE_OF_WATERMARK * watermark else []


def _oldest_first(steps: Sequence[Step]) -> Iterator[tuple[list[Step], bool]]:
    """Whole turns, then single steps of the newest one. Recent is the turn that the user now answers."""
    turns: list[list[Step]] = [[]]
    for step in steps:
        if step.opens_turn:
            turns.append([])
        if not step.stays:
            turns[-1].append(step)
    *earlier, newest = turns
    for turn in earlier:
        if turn:
            yield turn, turn is earlier[-1] and len(newest) <= 1
    for step in newest:
        if not step.holds_turn and step is not steps[-1]:
            yield [step], False
