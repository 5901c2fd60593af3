"""What changed from one prompt to the next, message by message."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from histwatch._prompt.listing import SCHEMAS, ListedMessage

ChangeKind = Literal["kept", "added", "moved", "edited", "removed"]

_ALIKE = 0.75  # the share of text that an edited message has in common with its earlier form
_COMPARED_CHARS = 2_000  # comparing takes time with the square of the length
_NEAR = 8  # how many new messages are tried as the edited form of an old one


@dataclass(frozen=True, slots=True)
class Placed:
    message: ListedMessage
    position: int  # from 1; the schemas have 0
    is_current: bool  # user input since the last reply

    @property
    def identity(self) -> tuple[str, str]:
        return self.message.role, self.message.text


@dataclass(frozen=True, slots=True)
class Change:
    kind: ChangeKind
    before: Placed | None
    after: Placed | None


@dataclass(frozen=True, slots=True)
class _Stretch:
    """Messages that stand at the same place in the two prompts."""

    before: Sequence[Placed]
    after: Sequence[Placed]
    is_equal: bool


def placed(messages: Sequence[ListedMessage]) -> list[Placed]:
    first = 0 if messages and messages[0].role == SCHEMAS else 1
    numbered = list(enumerate(messages, first))
    last_reply = max((position for position, message in numbered if message.role == "assistant"), default=0)
    return [
        Placed(message, position, is_current=message.role == "user" and position > last_reply)
        for position, message in numbered
    ]


def changes(before: Sequence[Placed], after: Sequence[Placed]) -> list[Change]:
    """Each message of both prompts is in exactly one change. They come in the order of the prompt."""
    stretches = list(_stretches(before, after))
    moved_from = _moves([stretch for stretch in stretches if not stretch.is_equal])
    moved_away = {old.position for old in moved_from.values()}
    found = []
    for stretch in stretches:
        if stretch.is_equal:
            found += [Change("kept", *pair) for pair in zip(stretch.before, stretch.after, strict=True)]
            continue
        left = [old for old in stretch.before if old.position not in moved_away]
        came = [new for new in stretch.after if new.position not in moved_from]
        edited_from = _edits(left, came)
        edited = {old.position for old in edited_from.values()}
        found += [Change("removed", old, None) for old in left if old.position not in edited]
        for new in stretch.after:
            if new.position in moved_from:
                found.append(Change("moved", moved_from[new.position], new))
            elif new.position in edited_from:
                found.append(Change("edited", edited_from[new.position], new))
            else:
                found.append(Change("added", None, new))
    return found


def _stretches(before: Sequence[Placed], after: Sequence[Placed]) -> Iterator[_Stretch]:
    matcher = SequenceMatcher(
        a=[old.identity for old in before], b=[new.identity for new in after], autojunk=False
    )
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield _Stretch(before[old_start:old_end], after[new_start:new_end], is_equal=tag == "equal")


def _moves(unequal: Sequence[_Stretch]) -> dict[int, Placed]:
    """By its new position, each message that left one place and came to another."""
    left: defaultdict[tuple[str, str], deque[Placed]] = defaultdict(deque)
    for stretch in unequal:
        for old in stretch.before:
            left[old.identity].append(old)
    moved_from = {}
    for stretch in unequal:
        for new in stretch.after:
            if left[new.identity]:
                moved_from[new.position] = left[new.identity].popleft()
    return moved_from


def _edits(left: Sequence[Placed], came: Sequence[Placed]) -> dict[int, Placed]:
    """By its new position, each message that took the place of an earlier form of itself."""
    edited_from = {}
    start = 0
    for old in left:
        for index, new in enumerate(came[start : start + _NEAR], start):
            is_new_input = new.is_current and "history" in new.message.parts
            if not is_new_input and _is_edit(old.message, new.message):
                edited_from[new.position] = old
                start = index + 1
                break
    return edited_from


def _is_edit(old: ListedMessage, new: ListedMessage) -> bool:
    if old.role != new.role:
        return False
    if old.call_ids or new.call_ids:
        return list(old.call_ids) == list(new.call_ids)
    if "history" not in old.parts and old.parts.keys() & new.parts.keys():
        return True  # the app rewrites its system prompt, state and memory in place
    if old.text in new.text or new.text in old.text:
        return True
    matcher = SequenceMatcher(a=old.text[:_COMPARED_CHARS], b=new.text[:_COMPARED_CHARS])
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE
