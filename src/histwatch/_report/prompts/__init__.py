"""The prompts of a conversation, from a prompts file or a chat log, and what changed between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from histwatch._logs import read_calls
from histwatch._model import Request
from histwatch._prompt.listing import ListedMessage, Lister
from histwatch._prompt.marks import Marks
from histwatch._record import CallRecord
from histwatch._report.conversations import group
from histwatch._report.prompts.diff import Change, Placed, changes, placed
from histwatch._settings import Settings
from histwatch._sinks import prompts_file
from histwatch._sinks.prompts_file import KeptCall, is_prompts_file

__all__ = [
    "Change",
    "Heading",
    "KeptPrompt",
    "Placed",
    "ShownPrompt",
    "by_conversation",
    "each_turn",
    "is_prompts_file",
    "last_of_each_turn",
    "read_prompts",
    "shown",
]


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
