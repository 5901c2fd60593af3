"""One run of the compactor: what it tries, in what order, and what it tells the caller."""

from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Any

from histwatch._guard import say_once
from histwatch.history import _folding
from histwatch.history._draft import Draft, Progress
from histwatch.history._memo import Memo
from histwatch.history._sizing import Sized
from histwatch.history._transcript import SummaryError, Transcript

_RETRY_AFTER_MESSAGES = 20  # in a tool loop, where no turn ends


@dataclass(frozen=True)
class Compacted:
    """What `Compactor.compact` returns."""

    messages: list[Any]
    tokens_before: int
    tokens_after: int
    problem: str | None = None  # what failed, or why the request is still above the watermark
    error: Exception | None = None  # what the summariser or the store raised


class Compaction:
    """The caller runs the summariser over `transcript`, which is empty when there is nothing for it to do."""

    def __init__(self, draft: Draft, sized: Sized, watermark: int, memo: Memo) -> None:
        self.transcript = Transcript("", (), 0)
        self._draft, self._sized, self._watermark, self._memo = draft, sized, watermark, memo
        self._recalled = draft.progress
        self._positions: list[int] = []
        self._problems: list[str] = []
        self._error: Exception | None = None

    def mask(self, store: MutableMapping[str, str]) -> None:
        try:
            self._draft.mask_old_blocks(self._watermark, store)
        except Exception as error:
            self._tell("The store", error)

    def prepare_summary(self, piece_tokens: int) -> None:
        draft = self._draft
        if _folding.masking_sufficed(draft.tokens, draft.floor, self._watermark):
            return
        if self._failed_lately():
            self._problems.append("The summariser failed lately, and will be tried again within three turns.")
            return
        self._positions = draft.to_fold(self._watermark)
        self.transcript = draft.transcript(self._positions, piece_tokens)

    def summarised(self, summary: str) -> None:
        if self._positions:
            self._draft.fold(self._positions, summary)

    def failed(self, error: Exception) -> None:
        self._tell("The summariser", error)
        draft = self._draft
        draft.progress = draft.progress._replace(failed_at=len(self._sized.messages))

    def result(self) -> Compacted:
        draft, tokens = self._draft, self._draft.tokens
        if draft.progress != self._recalled:
            self._memo.remember(self._sized.messages, draft.progress)
            if draft.progress.failed_at is not None:  # an app that keeps the result comes back with that
                returned = draft.parsed_messages()
                since = len(self._sized.messages) - draft.progress.failed_at
                self._memo.remember(returned, Progress(failed_at=max(len(returned) - since, 0)))
        if tokens > self._watermark:
            cause = "" if self._problems else " Too little of it is old history that can be compacted."
            self._problems.append(
                f"The request takes {tokens:,} tokens, above the watermark of {self._watermark:,}.{cause}"
            )
        return Compacted(
            draft.messages(), self._sized.total, tokens, " ".join(self._problems) or None, self._error
        )

    def _failed_lately(self) -> bool:
        """The same history again is a retry that the app asks for."""
        failed_at = self._draft.progress.failed_at
        since = [] if failed_at is None else self._sized.messages[failed_at:]
        turns = sum(message.role == "user" for message in since)
        return 0 < len(since) < _RETRY_AFTER_MESSAGES and turns < _folding.FEWEST_TURNS

    def _tell(self, who: str, error: Exception) -> None:
        """Another's exception is named but not quoted, since its message may hold a prompt."""
        problem = str(error) if isinstance(error, SummaryError) else f"{who} raised {type(error).__name__}."
        self._problems.append(problem)
        self._error = error
        say_once(
            (who, type(error).__name__),
            "Compaction failed, and nothing was lost. %s This is logged once.",
            problem,
        )
