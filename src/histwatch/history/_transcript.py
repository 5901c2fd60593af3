"""Old messages as text for a summariser, in pieces that fit its window."""

import inspect
from collections.abc import Iterable, Iterator

from histwatch._model import Message


class SummaryError(RuntimeError):
    """The summariser gave nothing usable."""


class Transcript:
    """Iterate for each text to summarise, and `take` its summary, which then opens the next."""

    def __init__(self, summary: str, messages: Iterable[tuple[Message, int]], piece_tokens: int) -> None:
        self.summary = summary
        self._pieces: list[list[Message]] = []
        room = 0
        for message, tokens in messages:
            if tokens > room or not self._pieces:
                self._pieces.append([])
                room = piece_tokens
            self._pieces[-1].append(message)
            room -= tokens

    def __iter__(self) -> Iterator[str]:
        for piece in self._pieces:
            earlier = [f"Summary of what came before: {self.summary}"] if self.summary else []
            yield "\n".join([*earlier, *(line for message in piece for line in lines(message))])

    def take(self, summary: object) -> None:
        if inspect.iscoroutine(summary):
            summary.close()
            raise SummaryError("The summariser is async: call acompact() or asave().")
        if not isinstance(summary, str) or not summary.strip():
            what = "nothing" if summary is None or isinstance(summary, str) else f"a {type(summary).__name__}"
            raise SummaryError(f"The summariser returned {what}, where a summary's text was expected.")
        self.summary = summary.strip()


def lines(message: Message) -> Iterator[str]:
    for result in message.tool_results:
        yield f"tool result: {result.text}"
    speaker = "user" if message.role == "tool" else message.role
    if message.text and message.role != "reasoning":
        yield f"{speaker}: {message.text}"
    for media in message.media:
        yield f"{speaker}: [{media.kind}]"
    for call in message.tool_calls:
        yield f"tool call: {call.name}({call.arguments})"
