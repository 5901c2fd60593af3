"""The prompts of a conversation, from a prompts file or a chat log, and what changed between them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import Literal

from msgspec.structs import replace

from histwatch._logs import read_calls
from histwatch._model import Request
from histwatch._printable import counted, printable
from histwatch._prompt.listing import SCHEMAS, ListedMessage, Lister
from histwatch._prompt.marks import Marks
from histwatch._record import CallRecord
from histwatch._report.conversations import Conversation, group
from histwatch._settings import Settings
from histwatch._sinks import prompts_file
from histwatch._sinks.prompts_file import KeptCall, is_prompts_file
from histwatch.history._stand_ins import STAND_IN_OPENING

ChangeKind = Literal["kept", "added", "moved", "edited", "removed"]

_ALIKE = 0.75  # the share of text that an edited message has in common with its earlier form
_COMPARED_CHARS = 2_000  # comparing takes time with the square of the length
_OPENING_CHARS = 20
_NEAR = 8  # how many new messages are tried as the edited form of an old one


@dataclass(frozen=True, slots=True)
class Placed:
    message: ListedMessage
    position: int  # from 1; the schemas have 0
    is_current: bool  # user input since the last reply

    @property
    def identity(self) -> tuple[str, str]:
        return self.message.role, self.message.text

    @property
    def label(self) -> str:
        message = self.message
        name = "Tools and output format" if message.role == SCHEMAS else f"Message {self.position}"
        parts = [self._part_name(part) for part in message.parts]
        if len(parts) > 1:
            parts = [f"{self._part_name(part)} {tokens:,}" for part, tokens in message.parts.items()]
        size = ("about " if message.is_estimate else "") + counted(message.tokens, "token")
        role = [] if message.role == SCHEMAS else [f"role {message.role}"]
        return printable(" | ".join([name, *role, f"part {' + '.join(parts) or 'history'}", size]))

    def _part_name(self, part: str) -> str:
        return "current" if part == "history" and self.is_current else part.replace("_", " ")


@dataclass(frozen=True, slots=True)
class Change:
    kind: ChangeKind
    entry: Placed  # in the later prompt, or in the earlier one if it was removed
    before: Placed | None = None  # the same message in the earlier prompt, if it is in both

    @property
    def tokens_added(self) -> int:
        if self.kind == "removed":
            return -self.entry.message.tokens
        return self.entry.message.tokens - (self.before.message.tokens if self.before else 0)

    @property
    def is_masking(self) -> bool:
        """A tool's result, or any message that `history` stores, gave way to a much shorter text."""
        message = self.entry.message
        if self.kind != "edited" or self.before is None:
            return False
        is_shortened_result = message.role == "tool" and 2 * message.tokens < self.before.message.tokens
        return is_shortened_result or _is_stand_in(message, self.before.message)

    @property
    def label(self) -> str:
        text = f"{'Masked' if self.is_masking else self.kind.capitalize()}: {self.entry.label}"
        if self.before is None:
            return text
        if self.kind == "moved":
            return f"{text} | was message {self.before.position}"
        return f"{text} | was {self.before.message.tokens:,} tokens"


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
            found += [Change("kept", *pair) for pair in zip(stretch.after, stretch.before, strict=True)]
            continue
        left = [old for old in stretch.before if old.position not in moved_away]
        came = [new for new in stretch.after if new.position not in moved_from]
        edited_from = _edits(left, came)
        edited = {old.position for old in edited_from.values()}
        found += [Change("removed", old) for old in left if old.position not in edited]
        for new in stretch.after:
            if new.position in moved_from:
                found.append(Change("moved", new, moved_from[new.position]))
            elif new.position in edited_from:
                found.append(Change("edited", new, edited_from[new.position]))
            else:
                found.append(Change("added", new))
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


def _is_stand_in(new: ListedMessage, old: ListedMessage) -> bool:
    return STAND_IN_OPENING in new.text and STAND_IN_OPENING not in old.text


def _is_edit(old: ListedMessage, new: ListedMessage) -> bool:
    if old.role != new.role:
        return False
    if old.call_ids or new.call_ids:
        return list(old.call_ids) == list(new.call_ids)
    if _is_stand_in(new, old):
        return old.text[:_OPENING_CHARS] in new.text  # a stand-in quotes the start of its text
    if "history" not in old.parts and old.parts.keys() & new.parts.keys():
        return True  # the app rewrites its system prompt, state and memory in place
    if old.text in new.text or new.text in old.text:
        return True
    matcher = SequenceMatcher(a=old.text[:_COMPARED_CHARS], b=new.text[:_COMPARED_CHARS])
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE


@dataclass(frozen=True, slots=True)
class Heading:
    """Which call a prompt belongs to, with the names and numbers that a report gives it."""

    conversation: str
    curve: str | None
    turn: int | None
    call: int | None
    model: str
    input_tokens: int
    is_whole: bool  # False where the provider holds the earlier messages

    @property
    def place(self) -> str:
        if self.turn is None:
            return "an unknown turn"
        return f"turn {self.turn}" + (f" (call {self.call})" if self.call else "")


@dataclass(frozen=True, slots=True)
class KeptPrompt:
    heading: Heading
    record: CallRecord  # as its worker wrote it
    messages: Callable[[], list[ListedMessage]]


@dataclass(frozen=True, slots=True)
class ShownPrompt:
    heading: Heading
    messages: Sequence[Placed]
    earlier: Heading | None  # of the prompt that it is compared with
    changes: Sequence[Change]

    @property
    def summary(self) -> str:
        if self.earlier is None:
            return "There is no earlier prompt, so every message is new."
        told = []
        for kind in ("added", "removed", "edited", "moved"):
            if tokens := [change.tokens_added for change in self.changes if change.kind == kind]:
                told.append(f"{len(tokens):,} {kind} ({sum(tokens):+,} tokens)")
        told.append(f"{sum(change.kind == 'kept' for change in self.changes):,} unchanged")
        return f"Messages since {self.earlier.place}: {', '.join(told)}."


def read_prompts(path: str, model: str | None = None) -> list[KeptPrompt]:
    """The main calls' prompts. `model` is for chat logs that name none. A ValueError names the cause."""
    prompts_file.refuse_if_packed(path)
    prompts = _as_reported(prompts_file.read(path) if is_prompts_file(path) else _from_log(path, model))
    if not prompts:
        raise ValueError(
            f"{path} holds no prompt text; keep it with `histwatch run --prompts FILE`, or name a chat log"
        )
    return prompts


def _from_log(path: str, model: str | None) -> list[KeptCall]:
    lister = Lister(Settings.from_environment("markers", "tokenizer"), Marks())
    calls = []

    def keep(record: CallRecord, request: Request) -> None:
        calls.append(KeptCall(record, request.history == "resent", partial(lister.messages, request)))

    read_calls(path, model=model, on_request=keep)
    return calls


def _as_reported(calls: Sequence[KeptCall]) -> list[KeptPrompt]:
    """In order of time. A worker can be wrong about a call's kind, agent and turn; `group` corrects that."""
    in_order = sorted(calls, key=lambda kept: kept.record.started_ns)
    # `group` gives back copies. With its place as its start time, each copy leads back to its prompt.
    records = [replace(kept.record, started_ns=place) for place, kept in enumerate(in_order)]
    prompts = {}
    for conversation in group(records):
        for curve in conversation.curves:
            for call in curve.calls:
                kept = in_order[call.started_ns]
                heading = Heading(
                    conversation=curve.id,
                    curve=curve.curve,
                    turn=call.turn,
                    call=call.call,
                    model=call.model,
                    input_tokens=call.input_tokens,
                    is_whole=kept.is_whole,
                )
                prompts[call.started_ns] = KeptPrompt(heading, kept.record, kept.messages)
    return [prompts[place] for place in sorted(prompts)]


def identity_of(call: CallRecord) -> tuple[str | None, int, int]:
    """Within a conversation. A backend may keep less than nanoseconds, and a chat log has no times at all."""
    return call.curve, call.started_ns // 10**6, call.input_tokens


def are_of(prompts: Sequence[KeptPrompt], conversations: Sequence[Conversation]) -> bool:
    """Whether any of the prompts was sent by a call of these conversations."""
    kept: defaultdict[str, set[object]] = defaultdict(set)
    for prompt in prompts:
        kept[prompt.record.conversation_id].add(identity_of(prompt.record))
    return any(
        not kept[curve.last.conversation_id].isdisjoint(map(identity_of, curve.calls))
        for conversation in conversations
        for curve in conversation.curves
        if curve.last.conversation_id in kept
    )


def by_conversation(prompts: Sequence[KeptPrompt]) -> dict[str, list[KeptPrompt]]:
    grouped: dict[str, list[KeptPrompt]] = {}
    for prompt in prompts:
        grouped.setdefault(prompt.heading.conversation, []).append(prompt)
    return grouped


def last_of_each_turn(prompts: Sequence[KeptPrompt]) -> list[KeptPrompt]:
    """Of one curve. A turn's last prompt holds all of its tool calls. An unknown turn is one call."""
    last: list[KeptPrompt] = []
    for prompt in prompts:
        turn = prompt.heading.turn
        if last and turn is not None and turn == last[-1].heading.turn:
            last.pop()
        last.append(prompt)
    return last


def each_turn(prompts: Sequence[KeptPrompt]) -> Iterator[ShownPrompt]:
    """Each turn of one curve, compared with the turn before."""
    earlier = None
    for prompt in last_of_each_turn(prompts):
        earlier = _compared(prompt, earlier)
        yield earlier


def shown(prompt: KeptPrompt, earlier: KeptPrompt | None) -> ShownPrompt:
    return _compared(prompt, _compared(earlier, None) if earlier else None)


def _compared(prompt: KeptPrompt, earlier: ShownPrompt | None) -> ShownPrompt:
    messages = placed(prompt.messages())
    found = changes(earlier.messages if earlier else (), messages)
    if not prompt.heading.is_whole:  # a message that is not sent again is still with the provider
        found = [change for change in found if change.kind != "removed"]
    return ShownPrompt(prompt.heading, messages, earlier.heading if earlier else None, found)
