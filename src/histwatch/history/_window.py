"""Decide which steps leave a history as it grows, by their sizes alone."""

from collections import deque

from histwatch.history._steps import Step

# What a cut leaves, as a share of the room for history: less wastes the budget, more loses cache hits.
_KEPT_SHARE = 0.5


class _Turn:
    __slots__ = ("holding", "loose")

    def __init__(self) -> None:
        self.holding: list[Step] = []  # these leave only with the whole turn
        self.loose: deque[Step] = deque()


class Window:
    """Fed the same steps, it makes the same cuts: a longer history starts with the cuts of a shorter one."""

    def __init__(self) -> None:
        self.tokens = 0
        self._staying = 0
        self._turns = deque([_Turn()])

    def add(self, step: Step, room: int) -> list[Step]:
        """Take in a step, and return those that must go for the rest to fit the room, if any can."""
        self.tokens += step.tokens
        if step.opens_turn:
            self._turns.append(_Turn())
        turns, newest = self._turns, self._turns[-1]
        if step.stays:
            self._staying += step.tokens
        else:
            (newest.holding if step.holds_turn else newest.loose).append(step)
        dropped: list[Step] = []
        if self.tokens <= room:
            return dropped
        target = self._staying + _KEPT_SHARE * (room - self._staying)
        # The newest message often answers the turn before it, so that turn goes only if it must.
        while len(turns) > 1 and self.tokens > (target if len(turns) > 2 else room):
            oldest = turns.popleft()
            dropped += (gone := [*oldest.holding, *oldest.loose])
            self.tokens -= sum(step.tokens for step in gone)
        if self.tokens > room:
            while newest.loose and newest.loose[0] is not step and self.tokens > target:
                dropped.append(newest.loose.popleft())
                self.tokens -= dropped[-1].tokens
        return dropped
