"""Find the place in an earlier dialogue from which a new dialogue goes on."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from histwatch._prompt.message import RESULT, USER
from histwatch._prompt.reply import ReplySnapshot
from histwatch._state.snapshot import Messages

_MAX_COMPARED = 16  # a longer match decides nothing more
_MAX_PLACES = 8  # tried for each key, so that a dialogue of equal messages takes linear time
_MAX_UNSTORED = 2  # messages at the end of a prompt that last one call


class Alignment(Struct):
    """The `length` keys before `old_end` equal those before `new_end`.

    `old_end` counts through the messages of `old`, and then through the keys of their reply.
    """

    old: Messages  # the earlier dialogue, without last messages that the app did not store
    old_end: int
    new_end: int
    length: int


def align(
    old: Messages, reply: ReplySnapshot, new_keys: Sequence[int], may_be_asked_again: bool
) -> Alignment | None:
    """The latest place in the earlier dialogue and its reply that the new dialogue also has."""
    alignment = _align_whole(old, reply, new_keys, may_be_asked_again)
    if alignment and alignment.length > 1:
        return alignment
    return _align_without_last_messages(old, reply, new_keys, may_be_asked_again) or alignment


def _align_without_last_messages(
    old: Messages, reply: ReplySnapshot, new_keys: Sequence[int], may_be_asked_again: bool
) -> Alignment | None:
    """Some apps end each prompt with a reminder or the start of a reply, and never store it."""
    for end in reversed(range(max(len(old) - _MAX_UNSTORED, 1), len(old))):
        if old[end].kind == RESULT:
            break
        alignment = _align_whole(old[:end], reply, new_keys, may_be_asked_again)
        if alignment is None or alignment.old_end < end:
            continue
        new_starts_there = alignment.old_end == end and alignment.new_end == 1
        if alignment.length > 1 or new_starts_there:
            return alignment
    return None


def _align_whole(
    old: Messages, reply: ReplySnapshot, new_keys: Sequence[int], may_be_asked_again: bool
) -> Alignment | None:
    old_keys = [*[message.key for message in old], *reply.keys]
    places: dict[int, list[int]] = {}
    for place, key in enumerate(new_keys):
        places.setdefault(key, []).append(place)
    occurrences: Counter[int] | None = None

    for index in reversed(range(len(old_keys))):
        key = old_keys[index]
        if key not in places:
            continue
        best = _longest_match(old, old_keys, index, new_keys, places[key])
        if best.length > 1:
            return best
        if _is_enough_alone(index, old, may_be_asked_again):
            occurrences = occurrences or Counter(old_keys)
            if occurrences[key] == 1 or best.new_end == 1:
                return best
    return None


def _longest_match(
    old: Messages,
    old_keys: list[int],
    index: int,
    new_keys: Sequence[int],
    places: list[int],
) -> Alignment:
    """Of equally long matches, the one at the same position is best, and then the latest."""
    best = Alignment(old, old_end=index + 1, new_end=0, length=0)
    for place in places[-_MAX_PLACES:]:
        most = min(index + 1, place + 1, _MAX_COMPARED)
        length = 1
        while length < most and old_keys[index - length] == new_keys[place - length]:
            length += 1
        is_in_place = best.new_end == best.old_end
        if length > best.length or (length == best.length and not is_in_place):
            best.new_end = place + 1
            best.length = length
    return best


def _is_enough_alone(index: int, old: Messages, may_be_asked_again: bool) -> bool:
    """Whether one equal message shows the place. A user's message seldom does: people often say "yes"."""
    if index >= len(old) or old[index].kind != USER:
        return True
    if index < len(old) - 1:
        return False
    return may_be_asked_again
