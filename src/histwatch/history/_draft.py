"""One history while it is being compacted.

The app's own list and messages are never changed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from histwatch._model import Message
from histwatch.history import _plan
from histwatch.history._notes import SUMMARY, end_of_context, is_receipt, note_items
from histwatch.history._progress import Progress
from histwatch.history._sizing import Sized
from histwatch.history._stand_ins import (
    BIG_RESULT_TOKENS,
    BIG_TOKENS_BY_ROLE,
    Appendix,
    Index,
    index_of,
    matches_shown,
    move_picture_to_store,
    move_to_store,
    start_and_end,
    without_appendix,
)
from histwatch.history._steps import Step, all_steps, leading_position
from histwatch.history._store import Store
from histwatch.history._summarizer import SummaryError, Transcript


class Draft:
    """Starts from `progress`, which says what earlier calls did to the beginning of this history."""

    def __init__(self, sized: Sized, pinned: Sequence[bool], appendix: Appendix, progress: Progress) -> None:
        self.progress = progress
        self._original = sized
        self._appendix = appendix
        self._steps = all_steps(sized, pinned)
        # These three lists have one entry for each position, and masking replaces entries in all of them.
        self._items = list(sized.request.items)
        self._messages = list(sized.messages)
        self._sizes = list(sized.sizes)
        self._pinned = pinned
        self._notes: dict[tuple[str, frozenset[int]], Sized] = {}  # by the summary and what it replaces

    @property
    def tokens(self) -> int:
        return self._fixed_tokens() + sum(self._tokens_of(step) for step in self._kept_steps())

    @property
    def floor(self) -> int:
        """The tokens that no compaction removes."""
        return self._fixed_tokens() + sum(self._tokens_of(step) for step in self._kept_steps() if step.stays)

    @property
    def fact_tokens(self) -> int:
        """The tokens that the facts add to the summary."""
        return max(sum(self._note().sizes) - self._original.counter.text(self.progress.summary), 0)

    @property
    def index(self) -> Index | None:
        """The one that the summary names."""
        return index_of(self._summarised())

    def items(self) -> list[Any]:
        """What the app should send, in the app's own format."""
        kept = self._kept_positions()
        items = [self._items[position] for position in kept]
        place = self._place_for_summary(kept)
        items[place:place] = self._note().request.items
        return items

    def mask_again(self, store: Store) -> None:
        """Mask what earlier calls masked. A text that has expired from the store is stored again."""
        for position in sorted(self.progress.masked):
            if self._pinned[position]:
                continue
            # The summary names the user's documents, but has no reference to a tool result.
            is_gone = position in self.progress.summarised and self._messages[position].role == "tool"
            kept_in: Store = {} if is_gone else store
            self._mask(position, kept_in.setdefault)

    def mask_old_texts(self, watermark: int, store: Store) -> None:
        """Oldest first. If the store raises, what was masked until then stays masked."""
        tokens = self.tokens
        target = _plan.masking_target(self.floor, watermark)
        masked = set(self.progress.masked)
        try:
            for position in self._maskable_positions():
                if tokens <= target:
                    break
                saved = self._mask(position, store.__setitem__)
                if saved:
                    masked.add(position)
                    tokens -= saved
        finally:
            self.progress = replace(self.progress, masked=frozenset(masked))

    def shorten_newest_results(self, watermark: int, budget: int, store: Store) -> None:
        """Keep only their start and end, if they are above the budget even with no older history."""
        *earlier, newest = self._kept_steps()
        results = [i for i in newest.positions if self._messages[i].tool_results and not self._pinned[i]]
        question = next((step for step in reversed(earlier) if step.opens_turn), None)
        needed = [step for step in earlier if step.stays or step is question]
        smallest = self._fixed_tokens() + sum(map(self._tokens_of, [*needed, newest]))
        if not results or smallest <= budget:
            return
        count = self._original.counter.text
        floor = smallest - sum(self._sizes[position] for position in results)
        sizes = [count(text) for position in results for text in self._texts(position)]
        tokens = max(_plan.tokens_for_each_result(sizes, floor, min(watermark, budget)), BIG_RESULT_TOKENS)
        for position in results:
            self._shorten(position, tokens, store)

    def positions_to_summarise(self, watermark: int, limit: int | None) -> list[int]:
        steps = [replace(step, tokens=self._tokens_of(step)) for step in self._kept_steps()]
        chosen = _plan.steps_to_summarise(steps, self._fixed_tokens(), watermark, limit)
        if not chosen:
            return []
        positions = {position for step in chosen for position in step.positions}
        # The new summary replaces any earlier one, so that a history never has two.
        positions.update(i for i, message in enumerate(self._messages) if SUMMARY.is_in(message))
        return sorted(positions - self.progress.summarised)

    def transcript(self, positions: Sequence[int], piece_tokens: int, watermark: int) -> Transcript:
        said = []
        earlier_summaries = [self.progress.summary]
        for position in positions:
            message = self._messages[position]
            if SUMMARY.is_in(message):
                earlier_summaries.append(without_appendix(SUMMARY.unwrap(message)))
            elif position not in self._original.request.hidden and not is_receipt(self._messages, position):
                said.append(message)
        earlier = "\n".join(summary for summary in earlier_summaries if summary)
        count = self._original.counter.text
        if _plan.summary_can_grow(count(earlier), self._floor_without_summary(), watermark):
            return Transcript(said, "", piece_tokens, count, settled=earlier)
        return Transcript(said, earlier, piece_tokens, count)

    def replace_with_summary(self, positions: Sequence[int], summary: str) -> None:
        """If that saves no tokens, nothing changes and `SummaryError` is raised."""
        before = self.progress
        tokens_before = self.tokens
        summarised = before.summarised.union(positions)
        self.progress = replace(before, summary=summary, summarised=summarised, failed_at=None)
        added = self.tokens - tokens_before
        if added >= 0:
            self.progress = before
            raise SummaryError(
                f"The summary is no shorter than what it would replace: it would add {added:,} tokens. "
                "Ask the summariser for a shorter one."
            )

    def _kept_steps(self) -> list[Step]:
        return [step for step in self._steps if self._is_kept(step)]

    def _is_kept(self, step: Step) -> bool:
        first = step.positions[0]
        if first not in self.progress.summarised:
            return True
        if SUMMARY.is_in(self._messages[first]):
            return False
        # The app has pinned this step since it was summarised, so it comes back.
        return step.stays

    def _tokens_of(self, step: Step) -> int:
        return sum(self._sizes[position] for position in step.positions)

    def _floor_without_summary(self) -> int:
        staying = (step for step in self._kept_steps() if step.stays)
        others = (step for step in staying if not SUMMARY.is_in(self._messages[step.positions[0]]))
        return self._original.fixed + sum(map(self._tokens_of, others))

    def _fixed_tokens(self) -> int:
        """The tokens that are in no step, with those of our summary."""
        return self._original.fixed + sum(self._note().sizes)

    def _note(self) -> Sized:
        """The items that carry our summary. There are none before the first summary."""
        key = (self.progress.summary, self.progress.summarised)
        if key not in self._notes:
            self._notes[key] = self._original.with_items(self._note_items())
        return self._notes[key]

    def _note_items(self) -> list[Any]:
        if not self.progress.summary:
            return []
        text = SUMMARY.wrap(self._appendix.added_to(self.progress.summary, self._summarised(), self.index))
        kept = self._kept_positions()
        after = kept[self._place_for_summary(kept) :]
        return note_items(self._original, text, self._messages[after[0]] if after else None)

    def _summarised(self) -> list[Message]:
        return [self._messages[position] for position in sorted(self.progress.summarised)]

    def _kept_positions(self) -> list[int]:
        return [position for step in self._kept_steps() for position in step.positions]

    def _place_for_summary(self, kept: Sequence[int]) -> int:
        """After the system prompt. If a turn must come first, in the place of the next one."""
        start = end_of_context(self._messages)
        leader = leading_position(self._original)
        replaced = [i for i in sorted(self.progress.summarised) if leader is not None and i > leader]
        if replaced:
            openings = (i for i in replaced if self._messages[i].role in ("user", "system"))
            start = next(openings, replaced[0])
        return sum(position < start for position in kept)

    def _maskable_positions(self) -> Iterator[int]:
        """The model has yet to answer the newest user message and the last step, so it needs them whole."""
        steps = self._kept_steps()
        question = next((step for step in reversed(steps) if step.opens_turn), None)
        for step in steps[:-1]:
            if not step.stays and step is not question:
                yield from step.positions

    def _mask(self, position: int, write: Callable[[str, str], object]) -> int:
        """Move the big texts and the pictures of one message to the store. Returns the tokens saved."""
        message = self._messages[position]
        big_tokens = BIG_TOKENS_BY_ROLE.get(message.role)
        has_picture = any(media.kind == "image" for media in message.media)
        if big_tokens is None or (self._sizes[position] <= big_tokens and not has_picture):
            return 0

        moved: dict[str, str] = {}

        def move_if_big(text: str) -> str:
            if self._original.counter.text(text) <= big_tokens:
                return text
            max_matches = matches_shown(message.role, self._appendix.room)
            return move_to_store(text, moved.__setitem__, self._appendix.facts, max_matches)

        wire_format = self._original.wire_format
        item = wire_format.rewrite_text(self._original.request.items[position], move_if_big)
        if has_picture:
            item = wire_format.replace_pictures(item, partial(move_picture_to_store, write=moved.__setitem__))
        return self._replace(position, item, moved, write)

    def _shorten(self, position: int, tokens: int, store: Store) -> None:
        count = self._original.counter.text
        moved: dict[str, str] = {}

        def shorten_if_big(text: str) -> str:
            if count(text) <= tokens:
                return text
            return start_and_end(text, moved.__setitem__, self._appendix.facts, tokens, count)

        item = self._original.wire_format.rewrite_text(self._items[position], shorten_if_big)
        self._replace(position, item, moved, store.__setitem__)

    def _texts(self, position: int) -> list[str]:
        texts = []

        def note(text: str) -> str:
            texts.append(text)
            return text

        self._original.wire_format.rewrite_text(self._items[position], note)
        return texts

    def _replace(
        self, position: int, item: Any, moved: dict[str, str], write: Callable[[str, str], object]
    ) -> int:
        """Only if the item is smaller, and only once its texts are stored. Returns the tokens saved."""
        message = self._original.request.parse(item)
        saved = self._sizes[position] - self._original.counter.message(message)
        if saved <= 0:
            return 0
        for key, text in moved.items():
            write(key, text)
        self._items[position] = item
        self._messages[position] = message
        self._sizes[position] -= saved
        return saved
