"""Follow a recording as it grows, and draw the conversation that made the latest call."""

import os
from collections import deque

from rich.cells import set_cell_size
from rich.console import Console, Group, RenderableType
from rich.text import Text

from histwatch._cache import Cache
from histwatch._formats.logged_values import parse_json
from histwatch._logs import files
from histwatch._printable import counted, shortened
from histwatch._record import CallRecord, codec
from histwatch._report.conversations import group
from histwatch._report.description import Description
from histwatch._report.views import terminal
from histwatch._report.views.drawing import Pen

_KEPT_CONVERSATIONS = 1000
_KEPT_CALLS = 2000  # of each conversation
_SHOWN_CONVERSATIONS = 5
_FIRST_LINE_BYTES = 4096
_NAME_WIDTH = 20
# The height of the curve and whether details are left out, from the largest layout to the smallest.
_LAYOUTS = (*((height, False) for height in (12, 10, 8, 6, 4)), *((height, True) for height in (8, 6, 4, 2)))


class Follower:
    """The file may not exist yet, and may be emptied or replaced."""

    def __init__(self, path: str, conversation: str | None = None) -> None:
        self._path = path
        self._conversation = conversation
        self._calls: Cache[str, deque[CallRecord]] = Cache(_KEPT_CONVERSATIONS)
        self._restart(None)

    def _restart(self, first_line: bytes | None) -> None:
        self._first_line = first_line
        self._offset = 0
        self._line_number = 0
        self._cut_lines = 0
        self._calls.clear()

    def poll(self) -> bool:
        """Read the lines that were finished since the last poll, and say whether anything changed."""
        try:
            file = open(self._path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            return False
        with file:
            # A new file often gets the old one's inode number, so it is recognised by its first line.
            first_line = file.readline(_FIRST_LINE_BYTES)
            has_shrunk = os.fstat(file.fileno()).st_size < self._offset
            replaced = has_shrunk or first_line != self._first_line
            if replaced:
                self._restart(first_line)
            start = file.seek(self._offset)
            while (line := file.readline(files.MAX_CHARACTERS)).endswith(b"\n"):
                self._offset += len(line)
                self._line_number += 1
                if call := self._parse(line):
                    self._keep(call)
            if len(line) == files.MAX_CHARACTERS:
                raise ValueError(f"{self._path}: line {self._line_number + 1} is {files.TOO_LONG}")
            return replaced or self._offset > start

    def _parse(self, line: bytes) -> CallRecord | None:
        text = line.decode("utf-8-sig", "replace").strip()
        if not text:
            return None
        try:
            value = parse_json(text)
        except ValueError:
            if files.is_cut_record(text):
                self._cut_lines += 1
                return None
            value = None  # refused below, as not a recorded call
        try:
            return codec.from_json(value)
        except ValueError as error:
            raise ValueError(f"{self._path}: line {self._line_number}: {error}") from None

    def _keep(self, call: CallRecord) -> None:
        if self._conversation not in (None, call.conversation_id):
            return
        calls = self._calls.pop(call.conversation_id)  # stored again below, which makes it the last item
        if calls is None:
            if call.kind != "main":
                return
            calls = deque(maxlen=_KEPT_CALLS)
        calls.append(call)
        self._calls.put(call.conversation_id, calls)

    def panel(self, console: Console) -> RenderableType:
        header = self._header()
        recent = self._recent()
        if not recent:
            return Group(header, Text("\nWaiting for the first call."))
        pen = Pen(console)
        others = [_row(each, pen) for each in recent[1:]]
        if others:
            others.insert(0, Text())
        for height, is_brief in _LAYOUTS:  # use the first that fits, so that the findings stay in view
            latest = terminal.curve_section(recent[0], pen, height, against_limit=True, is_brief=is_brief)
            panel = Group(header, Text(), *latest, *others)
            if len(console.render_lines(panel, console.options.update(height=None))) <= console.height:
                break
        return panel

    def _header(self) -> Text:
        text = f"Watching {shortened(self._path, 40)}"
        if self._cut_lines:
            text += f", {counted(self._cut_lines, 'incomplete line')} skipped"
        return Text(f"{text}. Press Ctrl-C to stop.", "dim")

    def _recent(self) -> list[Description]:
        """The curve that has the latest call comes first."""
        recent: list[Description] = []
        for _, calls in reversed(self._calls.items()[-_SHOWN_CONVERSATIONS:]):
            curves = [
                Description(curve, whole.name_of(curve)) for whole in group(calls) for curve in whole.curves
            ]
            recent += sorted(curves, key=lambda each: -each.curve.last.started_ns)
        return recent[:_SHOWN_CONVERSATIONS]


def _row(shown: Description, pen: Pen) -> Text:
    conversation = shown.curve
    name = shortened(f"{conversation.id} {shown.agent}".rstrip(), _NAME_WIDTH)
    curve = pen.sparkline(conversation.calls, 10)
    tokens = conversation.last.prompt_size
    outlook = shown.outlook.headline
    text = (
        f"{set_cell_size(name, _NAME_WIDTH)} {curve:10} {conversation.shape:8} {tokens:>7,} tokens  {outlook}"
    )
    return Text(text, "dim", no_wrap=True, overflow="crop")
