"""One run of the compactor: what it tries, in what order, and what it tells the caller."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from histwatch._guard import ours, say_once
from histwatch._model import Message
from histwatch.history import _plan
from histwatch.history._draft import Draft
from histwatch.history._memory import index_key, remember_owner
from histwatch.history._mending import mend, with_valid_reasoning
from histwatch.history._progress import Journal, Progress
from histwatch.history._sizing import Sized
from histwatch.history._stand_ins import Appendix, names_in
from histwatch.history._store import Store, renew
from histwatch.history._summarizer import SummaryError, Transcript

# A failing summariser would slow down every call, so we wait before we try it again.
_RETRY_AFTER_TURNS = _plan.MIN_TURNS_PER_SUMMARY
_RETRY_AFTER_MESSAGES = 20  # for a tool loop, in which no turn ends

_LARGE_SHARE_FOR_FACTS = 0.5  # of the watermark; above this, the facts are named as the cause


@dataclass(frozen=True)
class Compacted:
    """What `Compactor.compact` returns."""

    messages: list[Any]
    tokens_before: int
    tokens_after: int
    problem: str | None = None  # what failed, or why the request is still above the watermark
    error: Exception | None = None  # what the summariser or the store raised


class Compaction:
    """The caller runs the summariser over `transcript`, so that sync and async callers share all the rest.

    The transcript is empty when there is nothing to summarise.
    """

    def __init__(
        self,
        given: Sized,
        *,
        watermark: int,
        pinned: Sequence[bool],
        appendix: Appendix,
        journal_of: Callable[[Sequence[Message]], Journal],
    ) -> None:
        self.transcript = Transcript()
        mended = mend(given, pinned, may_remove=False)
        sized = mended.sized
        self._given = given
        self._sized = sized
        self._watermark = watermark
        self._journal = journal_of(sized.messages)
        # A history that fits is sent whole, even if its beginning was once compacted.
        self._recalled = self._journal.recall() if sized.total > watermark else Progress()
        self._draft = Draft(sized, mended.pinned, appendix, self._recalled)
        self._is_needed = sized.total > watermark
        self._positions_to_summarise: list[int] = []
        self._problems: list[str] = []
        self._error: Exception | None = None

    def mask(self, store: Store) -> None:
        try:
            self._draft.mask_again(store)
            self._is_needed = self._draft.tokens > self._watermark
            if self._is_needed:
                self._draft.mask_old_texts(self._watermark, store)
        except ours(Exception) as error:
            self._report("The store", error)

    def make_newest_results_fit(self, budget: int, store: Store) -> None:
        try:
            if self._sized.messages and self._draft.tokens > budget:
                self._draft.shorten_newest_results(self._watermark, budget, store)
        except ours(Exception) as error:
            self._report("The store", error)

    def prepare_transcript(self, piece_tokens: int, limit: int | None) -> None:
        draft = self._draft
        if not self._is_needed or _plan.masking_is_enough(draft.tokens, draft.floor, self._watermark):
            return
        if self._waits_to_retry():
            self._problems.append(
                "The summariser failed on an earlier call. "
                f"It will be tried again within {_RETRY_AFTER_TURNS} turns."
            )
            return
        self._positions_to_summarise = draft.positions_to_summarise(self._watermark, limit)
        self.transcript = draft.transcript(self._positions_to_summarise, piece_tokens, self._watermark)

    @property
    def needs_summary(self) -> bool:
        return bool(self._positions_to_summarise)

    def claim(self) -> bool:
        """False while another worker is writing the summary that this run needs."""
        return self._journal.claim(self._positions_to_summarise[-1])

    def is_overtaken(self) -> bool:
        """Whether another worker has shared a summary since this run began."""
        return len(self._journal.recall().summarised) > len(self._recalled.summarised)

    def release(self) -> None:
        self._journal.release()

    def use_summary(self, summary: str) -> None:
        if self.needs_summary:
            self._draft.replace_with_summary(self._positions_to_summarise, summary)

    def summariser_failed(self, error: Exception) -> None:
        self._report("The summariser", error)
        self._draft.progress = replace(self._draft.progress, failed_at=len(self._sized.messages))

    def finish(self, store: Store, key: str | None) -> Compacted:
        result = with_valid_reasoning(self._given, self._draft.items())
        progress = self._draft.progress
        is_new = replace(progress, failed_at=None) != replace(self._recalled, failed_at=None)
        if progress != self._recalled:
            self._journal.remember(progress, result.messages)
        try:
            if index := self._draft.index:
                store.setdefault(index_key(index.name), index.text)
                renew(store, [index_key(index.name)])
            if key is not None:
                names = [name for message in result.messages for name in names_in(message)]
                names += [self._journal.name] if is_new else self._journal.stored_names
                remember_owner(store, key, names)
        except ours(Exception) as error:
            self._report("The store", error)
        else:
            if is_new:
                self._journal.share(progress, result.messages)
        tokens = result.total
        if tokens > self._watermark:
            self._problems.append(self._still_too_large(tokens))
        return Compacted(
            messages=list(result.request.items),
            tokens_before=self._given.total,
            tokens_after=tokens,
            problem=" ".join(self._problems) or None,
            error=self._error,
        )

    def _waits_to_retry(self) -> bool:
        failed_at = self._draft.progress.failed_at
        if failed_at is None:
            return False
        new_messages = self._sized.messages[failed_at:]
        # An app that passes the same history again is asking for a retry.
        if not new_messages:
            return False
        new_turns = sum(message.role == "user" for message in new_messages)
        return new_turns < _RETRY_AFTER_TURNS and len(new_messages) < _RETRY_AFTER_MESSAGES

    def _still_too_large(self, tokens: int) -> str:
        problem = f"The request takes {tokens:,} tokens, above the watermark of {self._watermark:,}."
        if self._problems:  # these already give the cause
            return problem
        fact_tokens = self._draft.fact_tokens
        if fact_tokens > _LARGE_SHARE_FOR_FACTS * self._watermark:
            return f"{problem} The facts to keep take {fact_tokens:,}. Keep fewer, or raise the watermark."
        return (
            f"{problem} There is not enough old history to compact. "
            "Raise the watermark, or shorten the system prompt, the tools or the newest messages."
        )

    def _report(self, source: str, error: Exception) -> None:
        # Only our own errors are quoted. The message of any other may hold prompt text.
        kind = type(error).__name__
        problem = str(error) if isinstance(error, SummaryError) else f"{source} raised {kind}."
        if problem not in self._problems:
            self._problems.append(problem)
        self._error = error
        say_once(
            (source, kind), "Compaction failed, but no message was lost. %s This is logged once.", problem
        )
