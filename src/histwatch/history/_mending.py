"""Mend a history in which a tool call and its result were parted. The provider would refuse it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from histwatch._guard import say_once
from histwatch._prompt.tool_pairs import Pairs, pair_calls
from histwatch.history._groups import (
    MODEL_ROLES,
    groups_of,
    last_position,
    needed_by_provider,
    staying_positions,
)
from histwatch.history._notes import RECEIPT
from histwatch.history._sizing import Sized
from histwatch.history._transcript import as_text


@dataclass(frozen=True, slots=True)
class Mended:
    sized: Sized
    pinned: list[bool]


def mend(sized: Sized, pinned: Sequence[bool], *, may_remove: bool) -> Mended:
    """Move each result next to its call. A call or a result that has no partner becomes plain text.

    With `may_remove`, it is left out instead, unless it has to stay.
    """
    mended = Mended(sized, list(pinned))
    pairs = pair_calls(sized.messages)
    order = _order_with_results_after_calls(sized, pairs)
    if order != sorted(order):
        items = [sized.request.items[position] for position in order]
        mended = Mended(sized.with_items(items), [pinned[position] for position in order])
        pairs = pair_calls(mended.sized.messages)
    if pairs.unpaired or any(message.role == "reasoning" for message in sized.messages):
        mended = _Mender(mended.sized, mended.pinned, pairs, may_remove).mended()
    if sized.roles_alternate and mended.sized.messages != sized.messages:
        return _with_receipts(mended)
    return mended


def _order_with_results_after_calls(sized: Sized, pairs: Pairs) -> list[int]:
    """The user may speak while a tool runs, and the app then adds the result after those words."""
    positions = range(len(sized.messages))
    if not sized.request.results_follow_calls:
        return list(positions)
    return sorted(positions, key=lambda position: _place(position, sized, pairs))


def _place(position: int, sized: Sized, pairs: Pairs) -> int:
    """For a result, the position of the last item of the reply that asked for it."""
    place = pairs.caller.get(position, position)
    if sized.wire_format.reply_has_many_items:
        while place < position and sized.messages[place + 1].role in MODEL_ROLES:
            place += 1
    return place


def _with_receipts(mended: Mended) -> Mended:
    """Mending can put the user's words right after other words of theirs, or after a result."""
    sized = mended.sized
    items = []
    pinned = []
    for position, message in enumerate(sized.messages):
        if position and message.role == "user" and sized.messages[position - 1].role in ("user", "tool"):
            items.append(sized.wire_format.text_item("assistant", RECEIPT))
            pinned.append(False)
        items.append(sized.request.items[position])
        pinned.append(mended.pinned[position])
    return Mended(sized.with_items(items), pinned)


class _Mender:
    def __init__(self, sized: Sized, pinned: Sequence[bool], pairs: Pairs, may_remove: bool) -> None:
        self._sized = sized
        self._pinned = pinned
        self._pairs = pairs
        self._may_remove = may_remove
        self._groups = groups_of(sized, pairs)
        self._staying = staying_positions(sized, self._groups, pinned)
        self._last_reply = last_position(sized.messages, lambda message: message.role in MODEL_ROLES)
        self._newest_results = last_position(sized.messages, lambda message: not message.tool_results) + 1

    def mended(self) -> Mended:
        items: list[Any] = []
        pinned: list[bool] = []
        for group in self._groups:
            if self._is_refused(group):
                replacement = self._replacement(group)
                items += replacement
                pinned += [self._is_pinned(group)] * len(replacement)
            else:
                items += self._sized.request.items[group.start : group.stop]
                pinned += self._pinned[group.start : group.stop]
        return Mended(self._sized.with_items(items), pinned)

    def _is_refused(self, group: range) -> bool:
        messages = self._sized.messages
        unpaired = self._pairs.unpaired.intersection(group)
        if any(messages[position].tool_results for position in unpaired):
            return not self._answers_stored_calls(group)
        if not unpaired and messages[group[-1]].role != "reasoning":
            return False
        return not self._may_still_be_answered(group)

    def _answers_stored_calls(self, group: range) -> bool:
        """If the provider holds the history, the app sends the results without the reply that asked."""
        if not self._sized.request.reply_is_stored:
            return False
        return self._last_reply < 0 and group.start >= self._newest_results

    def _may_still_be_answered(self, group: range) -> bool:
        if group.stop == len(self._sized.messages) or self._is_pinned(group):
            return True
        # The app keeps what the compactor returns, and the newest call may be waiting for an approval.
        return not self._may_remove and self._last_reply in group

    def _is_pinned(self, group: range) -> bool:
        return any(self._pinned[group.start : group.stop])

    def _can_be_left_out(self, group: range) -> bool:
        if not self._may_remove or group.stop > self._newest_results or not self._staying.isdisjoint(group):
            return False
        neighbours = self._sized.messages[max(group.start - 1, 0) : group.stop + 1]
        parts_two_replies = neighbours[0].role == neighbours[-1].role == "assistant"
        return not (parts_two_replies and self._sized.roles_alternate)

    def _replacement(self, group: range) -> list[Any]:
        if self._can_be_left_out(group):
            say_once(
                "broken step",
                "histwatch.history left out a tool call with no result, or a result or reasoning item with "
                "no call. The provider would have refused the request. This is logged once.",
            )
            return []
        say_once(
            "step as text",
            "histwatch.history turned a tool call with no result, or a result with no call, into plain "
            "text. The provider would have refused the request. This is logged once.",
        )
        return list(self._as_plain_text(group))

    def _as_plain_text(self, group: range) -> Iterator[Any]:
        wire_format = self._sized.wire_format
        needed = needed_by_provider(self._sized)
        for position in group:
            message = self._sized.messages[position]
            if message.tool_calls:
                yield wire_format.text_item("assistant", as_text([message]))
            elif message.tool_results:
                yield wire_format.text_item("user", as_text([message]))
            elif position in needed or message.role not in MODEL_ROLES:
                yield self._sized.request.items[position]
            elif message.role == "assistant" and message.text:
                yield wire_format.text_item("assistant", message.text)
