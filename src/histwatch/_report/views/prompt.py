"""A prompt, or its changes, for the terminal. Every line of a message is indented and stays plain text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from rich.text import Text

from histwatch._printable import counted, printable
from histwatch._prompt.listing import SCHEMAS
from histwatch._report.prompts import Change, Heading, Placed, ShownPrompt

_STYLES = {"added": "green", "removed": "red", "edited": "yellow", "moved": "cyan"}
PROVIDER_HOLDS_MORE = "The provider holds the earlier messages. Only what this call sent is shown."


def whole(prompt: ShownPrompt) -> Iterator[Text]:
    yield from _title(prompt.heading)
    for entry in prompt.messages:
        yield Text()
        yield Text(label(entry), style="bold")
        yield from _indented(entry.message.text.split("\n"))


def only_changes(prompt: ShownPrompt) -> Iterator[Text]:
    yield from _title(prompt.heading)
    yield Text(summary(prompt))
    for change in prompt.changes:
        if change.kind != "kept":
            yield Text()
            yield from _change(change)


def label(entry: Placed) -> str:
    message = entry.message
    name = "Tools and output format" if message.role == SCHEMAS else f"Message {entry.position}"
    parts = [_part_name(part, entry) for part in message.parts]
    if len(parts) > 1:
        parts = [f"{_part_name(part, entry)} {tokens:,}" for part, tokens in message.parts.items()]
    size = ("about " if message.is_estimate else "") + counted(message.tokens, "token")
    role = [] if message.role == SCHEMAS else [f"role {message.role}"]
    return printable(" | ".join([name, *role, f"part {' + '.join(parts) or 'history'}", size]))


def _part_name(part: str, entry: Placed) -> str:
    return "current" if part == "history" and entry.is_current else part.replace("_", " ")


def summary(prompt: ShownPrompt) -> str:
    if prompt.earlier is None:
        return "There is no earlier prompt, so every message is new."
    messages: Counter[str] = Counter()
    tokens: Counter[str] = Counter()
    for change in prompt.changes:
        messages[change.kind] += 1
        tokens[change.kind] += _tokens(change.after) - _tokens(change.before)
    told = [f"{messages[kind]:,} {kind} ({tokens[kind]:+,} tokens)" for kind in _STYLES if messages[kind]]
    told.append(f"{messages['kept']:,} unchanged")
    return f"Messages since {place(prompt.earlier)}: {', '.join(told)}."


def _tokens(entry: Placed | None) -> int:
    return entry.message.tokens if entry else 0


def _title(heading: Heading) -> Iterator[Text]:
    agent = f", agent {heading.curve}" if heading.curve else ""
    title = f"Conversation {heading.conversation}{agent}, {place(heading)}"
    size = f"{counted(heading.input_tokens, 'input token')} to {heading.model}"
    yield Text(printable(f"{title}: {size}"), style="bold")
    if not heading.is_whole:
        yield Text(PROVIDER_HOLDS_MORE)


def place(heading: Heading) -> str:
    if heading.turn is None:
        return "an unknown turn"
    return f"turn {heading.turn}" + (f" (call {heading.call})" if heading.call else "")


def change_label(change: Change) -> str:
    before, after = change.before, change.after
    entry = after or before
    text = f"{change.kind.capitalize()}: {label(entry) if entry else ''}"
    if before and after:
        earlier = f"message {before.position}" if change.kind == "moved" else f"{_tokens(before):,} tokens"
        text += f" | was {earlier}"
    return text


def _change(change: Change) -> Iterator[Text]:
    before, after = change.before, change.after
    style = _STYLES[change.kind]
    yield Text(change_label(change), style=f"bold {style}")
    if before and after:
        if change.kind == "edited":
            yield from edited_lines(before.message.text, after.message.text)
    elif entry := before or after:
        yield from _indented(entry.message.text.split("\n"), "+" if after else "-", style)


def edited_lines(before: str, after: str) -> Iterator[Text]:
    old, new = before.split("\n"), after.split("\n")
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(a=old, b=new).get_opcodes():
        if tag != "equal":
            yield from _indented(old[old_start:old_end], "-", _STYLES["removed"])
            yield from _indented(new[new_start:new_end], "+", _STYLES["added"])


def _indented(lines: Sequence[str], sign: str = " ", style: str = "") -> Iterator[Text]:
    for line in lines:
        plain = printable(line.removesuffix("\r").expandtabs(4))
        yield Text(f"  {sign} {plain}", style=style)
