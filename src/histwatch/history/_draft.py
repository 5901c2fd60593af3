"""One history in the course of being compacted. The app's own list and messages are never changed."""

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any, NamedTuple

from histwatch._model import Message
from histwatch.history import _folding
from histwatch.history._masking import (
    BIG_DOCUMENT_TOKENS,
    BIG_RESULT_TOKENS,
    Facts,
    facts_in,
    mask,
    references_in,
)
from histwatch.history._notes import SUMMARY, end_of_context, new_message
from histwatch.history._sizing import Sized
from histwatch.history._steps import Step, group
from histwatch.history._transcript import SummaryError, Transcript, lines

_DOCUMENTS_LISTED = 10


class Progress(NamedTuple):
    """What has been done to a history, by the positions of its messages."""

    summary: str = ""
    folded: frozenset[int] = frozenset()
    masked: frozenset[int] = frozenset()
    failed_at: int | None = None  # the history's length when the summariser last failed


class Draft:
    def __init__(
        self, items: Sequence[Any], sized: Sized, pinned: Sequence[bool], facts: Facts, progress: Progress
    ) -> None:
        self._items = list(items)
        self._sized = sized._replace(messages=list(sized.messages), sizes=list(sized.sizes))
        self._facts = facts
        self._steps = group(sized, pinned, to_send=False)
        self.progress = progress
        for position in progress.masked:
            if not pinned[position]:
                self._mask(position, {})  # its text is in the store already

    @property
    def tokens(self) -> int:
        return self._fixed() + sum(step.tokens for step in self._kept())

    @property
    def floor(self) -> int:
        """The tokens that no compaction removes."""
        return self._fixed() + sum(step.tokens for step in self._kept() if step.stays)

    def messages(self) -> list[Any]:
        return self._arranged(self._items, lambda note: new_message(note, self._sized.request))

    def parsed_messages(self) -> list[Message]:
        request = self._sized.request
        return self._arranged(self._sized.messages, lambda note: request.parse(new_message(note, request)))

    def mask_old_blocks(self, watermark: int, store: MutableMapping[str, str]) -> None:
        """Oldest first. The newest user message and the newest results have not been answered yet."""
        steps, tokens, sizes = self._kept(), self.tokens, self._sized.sizes
        aim = _folding.level(_folding.MASKING_AIM, self.floor, watermark)
        asked = next((step for step in reversed(steps) if step.opens_turn), None)
        masked = set(self.progress.masked)
        try:
            for i in (
                i for step in steps[:-1] if not step.stays and step is not asked for i in step.positions
            ):
                if tokens > aim and (saved := sizes[i] - self._mask(i, store)):
                    masked.add(i)
                    tokens -= saved
        finally:
            self.progress = self.progress._replace(masked=frozenset(masked))

    def to_fold(self, watermark: int) -> list[int]:
        """The positions to summarise, an earlier summary's included."""
        steps = _folding.to_fold(self._kept(), self._fixed(), watermark)
        messages = self._sized.messages
        earlier = [i for i in range(len(messages)) if SUMMARY.is_in(messages[i])] if steps else []
        return sorted({*earlier, *(i for step in steps for i in step.positions)} - self.progress.folded)

    def transcript(self, positions: Iterable[int], piece_tokens: int) -> Transcript:
        summaries, said = [self.progress.summary], []
        for i in positions:
            message = self._sized.messages[i]
            if SUMMARY.is_in(message):
                summaries.append(SUMMARY.unwrap(message))
            else:
                said.append((message, self._sized.sizes[i]))
        return Transcript("\n".join(filter(None, summaries)), said, piece_tokens)

    def fold(self, positions: Iterable[int], summary: str) -> None:
        before, tokens = self.progress, self.tokens
        self.progress = Progress(summary, before.folded.union(positions), before.masked)
        if (growth := self.tokens - tokens) >= 0:
            self.progress = before
            raise SummaryError(f"The summary is no shorter than what it would replace ({growth:+,} tokens).")

    def _arranged(self, items: Sequence[Any], make_note: Callable[[str], Any]) -> list[Any]:
        positions = [i for step in self._kept() for i in step.positions]
        arranged = [items[i] for i in positions]
        if self.progress.summary:
            place = end_of_context(self._sized.messages)
            arranged.insert(sum(i < place for i in positions), make_note(self._note()))
        return arranged

    def _kept(self) -> list[Step]:
        sizes, folded = self._sized.sizes, self.progress.folded
        return [
            step._replace(tokens=sum(sizes[i] for i in step.positions))
            for step in self._steps
            if step.positions[0] not in folded or (step.stays and not self._is_summary(step))
        ]

    def _is_summary(self, step: Step) -> bool:
        return SUMMARY.is_in(self._sized.messages[step.positions[0]])

    def _fixed(self) -> int:
        note = self._sized.counter.message(Message("system", self._note())) if self.progress.summary else 0
        return self._sized.fixed + note

    def _note(self) -> str:
        folded = [self._sized.messages[i] for i in sorted(self.progress.folded)]
        return SUMMARY.wrap(with_facts(self.progress.summary, self._facts, folded))

    def _mask(self, position: int, store: MutableMapping[str, str]) -> int:
        """Returns the message's size afterwards."""
        request, counter, messages, sizes, _ = self._sized
        big = {"tool": BIG_RESULT_TOKENS, "user": BIG_DOCUMENT_TOKENS}.get(messages[position].role)
        if big and sizes[position] > big:
            item = mask(request.items[position], lambda text: counter.text(text) > big, store, self._facts)
            message = request.parse(item)
            if (tokens := counter.message(message)) < sizes[position]:
                self._items[position], messages[position], sizes[position] = item, message, tokens
        return sizes[position]


def with_facts(summary: str, facts: Facts, summarised: Sequence[Message]) -> str:
    """We add the key facts and the references ourselves, since no model can be trusted to copy them."""
    patterns = [fact for fact in facts if not isinstance(fact, str)]
    said = "\n".join(line for message in summarised for line in lines(message)) if patterns else ""
    if kept := dict.fromkeys([*(fact for fact in facts if isinstance(fact, str)), *facts_in(said, patterns)]):
        summary = "\n- ".join([f"{summary}\nKey facts:", *kept])
    # A tool can be called again, but what a user pasted exists only in the store.
    documents = dict.fromkeys(
        ref for m in summarised if m.role != "assistant" for ref in references_in(m.text)
    )
    if newest := list(documents)[-_DOCUMENTS_LISTED:]:
        summary += f"\nThe user's documents are in the store as {', '.join(newest)}."
    return summary
