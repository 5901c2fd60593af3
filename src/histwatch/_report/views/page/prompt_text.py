"""The prompts that prompts.js shows. Each text is stored once, however many turns send it."""

from collections.abc import Sequence
from typing import Any

from histwatch._printable import counted
from histwatch._record import CallRecord
from histwatch._report import wording
from histwatch._report.conversations import Conversation
from histwatch._report.prompts import Change, KeptPrompt, Placed, ShownPrompt, each_turn
from histwatch._report.views import prompt as view

_MAX_CHARACTERS = 4_000_000  # on the whole page
_MAX_MESSAGE_CHARACTERS = 20_000
_CHARACTERS_A_REFERENCE = 5  # each message of each turn is a number in the page's data
_USE_SHOW = "Use `histwatch show` to read the rest."


def _identity(call: CallRecord) -> tuple[str | None, int, int]:
    """A backend may keep less than nanoseconds, and a chat log has no times at all."""
    return call.curve, call.started_ns // 10**6, call.input_tokens


class PromptText:
    """Curves are added worst first, until the page is full."""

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
        sent = set(map(_identity, curve.calls))
        kept = self._prompts.get(curve.last.conversation_id, ())
        return [prompt for prompt in kept if _identity(prompt.record) in sent]

    def _turn(self, prompt: ShownPrompt) -> dict[str, Any]:
        heading = prompt.heading
        size = f"{counted(heading.input_tokens, 'input token')}."
        self._characters += _CHARACTERS_A_REFERENCE * len(prompt.messages)
        name = wording.capital(view.place(heading))
        if removed := sum(change.kind == "removed" for change in prompt.changes):
            name += f": {removed:,} removed"  # so that the reader can find the compactions
        return {
            "name": name,
            "size": size if heading.is_whole else f"{size} {view.PROVIDER_HOLDS_MORE}",
            "summary": view.summary(prompt),
            "messages": [self._message(entry) for entry in prompt.messages],
            "changes": [self._change(change) for change in prompt.changes if change.kind != "kept"],
        }

    def _message(self, entry: Placed) -> int:
        return self._row("kept", view.label(entry), entry.message.text)

    def _change(self, change: Change) -> int:
        entry = change.after or change.before
        text = entry.message.text if entry else ""
        if change.kind == "edited" and change.before:
            lines = view.edited_lines(change.before.message.text, text)
            text = "\n".join(line.plain.lstrip() for line in lines)
        return self._row(change.kind, view.change_label(change), text)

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
