"""Prompts and their changes, for the terminal and the page. A message always stays plain text."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from rich.text import Text

from histwatch._printable import counted, printable
from histwatch._report import wording
from histwatch._report.conversations import Conversation
from histwatch._report.prompts import Change, Heading, KeptPrompt, ShownPrompt, each_turn, identity_of

_STYLES = {"added": "green", "removed": "red", "edited": "yellow", "moved": "cyan"}
_PROVIDER_HOLDS_MORE = "The provider holds the earlier messages. Only what this call sent is shown."
_MAX_CHARACTERS = 4_000_000  # on the whole page
_MAX_MESSAGE_CHARACTERS = 20_000
_CHARACTERS_A_REFERENCE = 5  # each message of each turn is a number in the page's data
_USE_SHOW = "Use `histwatch show` to read the rest."


def whole(prompt: ShownPrompt) -> Iterator[Text]:
    yield from _title(prompt.heading)
    for entry in prompt.messages:
        yield Text()
        yield Text(entry.label, style="bold")
        yield from _indented(entry.message.text.split("\n"))


def only_changes(prompt: ShownPrompt) -> Iterator[Text]:
    yield from _title(prompt.heading)
    yield Text(prompt.summary)
    for change in prompt.changes:
        if change.kind != "kept":
            yield Text()
            yield from _change(change)


def _title(heading: Heading) -> Iterator[Text]:
    agent = f", {wording.curve(heading.curve)}" if heading.curve else ""
    title = f"Conversation {heading.conversation}{agent}, {heading.place}"
    size = f"{counted(heading.input_tokens, 'input token')} to {heading.model}"
    yield Text(printable(f"{title}: {size}"), style="bold")
    if not heading.is_whole:
        yield Text(_PROVIDER_HOLDS_MORE)


def _change(change: Change) -> Iterator[Text]:
    style = _STYLES[change.kind]
    text = change.entry.message.text
    yield Text(change.label, style=f"bold {style}")
    if change.before is None:
        yield from _indented(text.split("\n"), "+" if change.kind == "added" else "-", style)
    elif change.kind == "edited":
        yield from _edited_lines(change.before.message.text, text)


def _edited_lines(before: str, after: str) -> Iterator[Text]:
    old, new = before.split("\n"), after.split("\n")
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(a=old, b=new).get_opcodes():
        if tag != "equal":
            yield from _indented(old[old_start:old_end], "-", _STYLES["removed"])
            yield from _indented(new[new_start:new_end], "+", _STYLES["added"])


def _indented(lines: Sequence[str], sign: str = " ", style: str = "") -> Iterator[Text]:
    for line in lines:
        plain = printable(line.removesuffix("\r").expandtabs(4))
        yield Text(f"  {sign} {plain}", style=style)


class PromptText:
    """What prompts.js shows. Each text is stored once. Curves are added until the page is full."""

    def __init__(self, prompts: Sequence[KeptPrompt]) -> None:
        self._prompts: dict[str, list[KeptPrompt]] = {}
        for prompt in prompts:
            self._prompts.setdefault(prompt.record.conversation_id, []).append(prompt)
        self._texts: dict[str, int] = {}
        self._rows: dict[tuple[str, str, int], int] = {}  # a kind of change, a label and the number of a text
        self._characters = 0

    def data(self) -> dict[str, object]:
        return {"promptTexts": list(self._texts), "promptRows": list(self._rows)}

    def add(self, curve: Conversation) -> dict[str, Any]:
        kept = self._prompts_of(curve)
        if not kept:
            return {"turns": [], "note": "The prompts file holds no text of this conversation."}
        turns: list[dict[str, Any]] = []
        note = ""
        problem_turn = curve.findings[0].first_turn if curve.findings else None
        opens_at = None
        for prompt in each_turn(kept):
            if self._characters > _MAX_CHARACTERS:
                which = "later turns" if turns else "conversation's turns"
                note = f"The page has no room for the {which}. {_USE_SHOW}"
                break
            if problem_turn is not None and prompt.heading.turn == problem_turn:
                opens_at = len(turns)
            turns.append(self._turn(prompt))
        return {"turns": turns, "note": note, "opensAt": opens_at}

    def _prompts_of(self, curve: Conversation) -> list[KeptPrompt]:
        """Only those of the report's calls: a filter may have left others out."""
        sent = set(map(identity_of, curve.calls))
        kept = self._prompts.get(curve.last.conversation_id, ())
        return [prompt for prompt in kept if identity_of(prompt.record) in sent]

    def _turn(self, prompt: ShownPrompt) -> dict[str, Any]:
        heading = prompt.heading
        size = f"{counted(heading.input_tokens, 'input token')}."
        self._characters += _CHARACTERS_A_REFERENCE * len(prompt.messages)
        name = wording.capital(heading.place)
        flags = {
            "removed": sum(change.kind == "removed" for change in prompt.changes),
            "masked": sum(change.is_masking for change in prompt.changes),
        }
        if any(flags.values()):  # so that the reader can find the compactions
            name += f": {wording.tally((flag, number) for flag, number in flags.items() if number)}"
        return {
            "turn": heading.turn,
            "name": name,
            "size": size if heading.is_whole else f"{size} {_PROVIDER_HOLDS_MORE}",
            "summary": prompt.summary,
            "messages": [self._row("kept", entry.label, entry.message.text) for entry in prompt.messages],
            "changes": [self._change(change) for change in prompt.changes if change.kind != "kept"],
        }

    def _change(self, change: Change) -> int:
        text = change.entry.message.text
        if change.kind == "edited" and change.before:
            lines = _edited_lines(change.before.message.text, text)
            text = "\n".join(line.plain.lstrip() for line in lines)
        return self._row(change.kind, change.label, text)

    def _row(self, kind: str, label: str, text: str) -> int:
        if len(text) > _MAX_MESSAGE_CHARACTERS:
            more = len(text) - _MAX_MESSAGE_CHARACTERS
            text = f"{text[:_MAX_MESSAGE_CHARACTERS]}\n[{more:,} more characters. {_USE_SHOW}]"
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self._characters += len(text)
        row = (kind, label, self._texts[text])
        if row not in self._rows:
            self._rows[row] = len(self._rows)
            self._characters += len(label)
        return self._rows[row]
