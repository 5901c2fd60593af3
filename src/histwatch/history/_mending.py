"""Mend what the provider would refuse: a tool call parted from its result, and invalid reasoning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from histwatch._cache import Cache
from histwatch._guard import say_once
from histwatch._model import Message
from histwatch._prompt.tool_pairs import Pairs, pair_calls
from histwatch.history._notes import RECEIPT
from histwatch.history._sizing import Sized
from histwatch.history._steps import (
    MODEL_ROLES,
    groups_of,
    last_position,
    needed_by_provider,
    staying_positions,
)
from histwatch.history._summarizer import as_text

_MAX_REMEMBERED_CALLS = 20_000
_EMPTY = 0  # the hash of no messages
_SEVERAL = -1  # one history was sent in different forms; `hash` never returns this
_sent_as: Cache[int, int] = Cache(_MAX_REMEMBERED_CALLS)


@dataclass(frozen=True, slots=True)
class Mended:
    sized: Sized
    pinned: list[bool]


def mend(sized: Sized, pinned: Sequence[bool], *, may_remove: bool) -> Mended:
    """Move each result next to its call. A call or a result that has no partner becomes plain text.

    With `may_remove`, it is left out instead, unless it has to stay.
    """
    sized = _with_results_first(sized)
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


def _with_results_first(sized: Sized) -> Sized:
    items = list(sized.request.items)
    has_changed = False
    for position, message in enumerate(sized.messages):
        if message.tool_results and (message.text or message.media):
            items[position] = sized.wire_format.with_results_first(items[position])
            has_changed |= items[position] is not sized.request.items[position]
    return sized.with_items(items) if has_changed else sized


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


def with_valid_reasoning(given: Sized, items: Sequence[Any]) -> Sized:
    """What to send, where a remedy has made `items` out of the history that the app has given.

    Anthropic signs a thinking block together with the messages before it, and refuses the block once those
    have changed. So we remember, by hash, what was sent in place of each history. A reply keeps its reasoning
    only if the messages that now stand before it are the ones that it answered.
    """
    result = given.with_items(items)
    given_hashes = _prefix_hashes(given.messages)
    origins = _origins(given.request.items, items)
    questions = [index for index, message in enumerate(result.messages) if message.role == "user"]
    open_turn = max(questions, default=-1)
    sent = []
    sent_hash = _EMPTY
    for index, item in enumerate(items):
        message = result.messages[index]
        origin = origins[index]
        is_reply = message.role == "assistant"
        if is_reply and origin is not None and not _was_answered(given_hashes[origin], sent_hash):
            item = given.wire_format.without_bound_reasoning(item, given.request.model, index > open_turn)
            if item is None:
                continue
            if item is not items[index]:
                message = given.request.parse(item)
        sent.append(item)
        sent_hash = hash((sent_hash, message))
    _remember(given_hashes[-1], sent_hash)
    return result.with_items(sent)


def _was_answered(given_hash: int, sent_hash: int) -> bool:
    """Whether the model saw the messages of `sent_hash` when the app's history was that of `given_hash`."""
    # A second remedy, such as a one-turn instruction, may have changed what the first one returned.
    return _as_sent(given_hash) == sent_hash and _as_sent(sent_hash) == sent_hash


def _as_sent(history_hash: int) -> int:
    """A history that no remedy has seen was sent as it is."""
    sent_hash = _sent_as.get(history_hash)
    return history_hash if sent_hash is None else sent_hash


def _remember(given_hash: int, sent_hash: int) -> None:
    earlier = _sent_as.get(given_hash)
    _sent_as.put(given_hash, sent_hash if earlier in (None, sent_hash) else _SEVERAL)


def _prefix_hashes(messages: Sequence[Message]) -> list[int]:
    hashes = [_EMPTY]
    for message in messages:
        hashes.append(hash((hashes[-1], message)))
    return hashes


def _origins(given: Sequence[Any], items: Sequence[Any]) -> list[int | None]:
    """The position of each item in the given history. None for one that a remedy wrote."""
    position_by_id = {id(item): position for position, item in enumerate(given)}
    origins: list[int | None] = []
    for index, item in enumerate(items):
        # One object can be in a history twice.
        has_not_moved = index < len(given) and given[index] is item
        origins.append(index if has_not_moved else position_by_id.get(id(item)))
    return origins
