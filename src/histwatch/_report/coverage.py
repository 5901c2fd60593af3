"""Whether the sources hold all calls, and each chat as one conversation."""

from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._record import CallRecord
from histwatch._report import wording

_NOTABLY_MISSING = 0.02  # of the calls
_NOTABLY_SPLIT = 0.1  # of the conversations; some chats always began before the recording did


@dataclass
class Coverage:
    """A conversation whose calls have the numbers 1, 2 and 5 lacks two calls.

    If the app gave its id, they are missing. If not, another process may have them under another id. Then
    there are also conversations that start in the middle of a chat.
    """

    conversations: int = 0
    main_calls: int = 0
    skipped_with_id: int = 0
    skipped_without_id: int = 0
    unseen_starts: int = 0

    def add(self, curves: Sequence[Sequence[CallRecord]]) -> None:
        """The main calls of each curve of one conversation."""
        first = curves[0][0]
        self.conversations += 1
        self.main_calls += sum(map(len, curves))
        skipped = sum(map(_skipped, curves))
        if first.conversation_source != "inferred":
            self.skipped_with_id += skipped
            return
        self.skipped_without_id += skipped
        if _starts_in_the_middle(first):
            self.unseen_starts += 1

    def add_coverage(self, other: "Coverage") -> None:
        for name, number in vars(other).items():
            setattr(self, name, getattr(self, name) + number)

    @property
    def is_split(self) -> bool:
        least = 1 if self.skipped_without_id else 2
        return self.unseen_starts >= max(least, _NOTABLY_SPLIT * self.conversations)

    @property
    def missing_calls(self) -> int:
        return self.skipped_with_id + (0 if self.is_split else self.skipped_without_id)

    @property
    def missing_share(self) -> float:
        """It is 0 if too few calls are missing to matter."""
        share = self.missing_calls / max(self.missing_calls + self.main_calls, 1)
        return share if share >= _NOTABLY_MISSING else 0.0

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if self.missing_share:
            warnings.append(
                f"The data is incomplete: about {wording.share(self.missing_share)} of the calls in these "
                "conversations are missing, as when traces are sampled. The real cost is higher. For all "
                "calls, report on a recording from every process."
            )
        if self.is_split:
            warnings.append(
                f"The data may be incomplete: {wording.so_many(self.unseen_starts, self.conversations)} "
                "began in the middle of a chat, as when chats are split across processes. One chat may "
                "count as several. Give each an id with histwatch.conversation()."
            )
        return warnings


def _skipped(calls: Sequence[CallRecord]) -> int:
    first = calls[0].call
    last = calls[-1].call
    return 0 if first is None or last is None else max(last - first + 1 - len(calls), 0)


def _starts_in_the_middle(first: CallRecord) -> bool:
    """Its process had seen no earlier call, and yet the prompt has earlier turns."""
    if first.turn == 1 or not first.parts.history or not first.started_ns:
        return False
    if first.turn_basis is None:  # the turn is not known, or an earlier release recorded it
        return len(first.growth.curve) == 1
    return first.turn_basis == "visible"
