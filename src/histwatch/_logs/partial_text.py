"""Tells when a trace has only some of the text that was sent, so that its parts and turns would be wrong.

Tracing tools hide text, shorten it, drop attributes past a limit, or keep only the newest message.
"""

from collections import Counter
from collections.abc import Iterable

from histwatch._logs.logged import LoggedCall
from histwatch._model import Message, Request
from histwatch._record import CallRecord

_MIN_RISE = 20  # tokens; a smaller rise can be the framing of the messages
_MIN_UNEXPLAINED_RISES = 2  # one can be a file or a new tool, whose size the log does not show


def has_text(request: Request) -> bool:
    """With content hidden, some tools still list the messages: each is empty, or has the same placeholder."""
    said: set[str] = set()
    roles: set[str] = set()
    for message in map(request.parse, reversed(request.items)):
        if text := _text_of(message):
            said.add(text)
            roles.add(message.role)
        if len(said) > 1:
            return True
    return len(roles) == 1


def _text_of(message: Message) -> str:
    return (message.text + "".join(result.text for result in message.tool_results)).strip()


def conversations(calls: Iterable[tuple[LoggedCall, CallRecord]]) -> set[str]:
    """The ids of those in which the text explains less than half of most rises of the provider's total."""
    rises: Counter[str] = Counter()
    unexplained: Counter[str] = Counter()
    latest: dict[tuple[str, str | None], tuple[LoggedCall, CallRecord]] = {}
    for call, record in calls:
        if record.kind != "main":
            continue
        curve = (record.conversation_id, call.agent)
        call_before, before = latest.get(curve, (call, record))
        latest[curve] = (call, record)
        # A reply's reasoning may be sent back with no text.
        reasoning = call_before.reply.reasoning_tokens or 0
        rise = record.prompt_size - before.prompt_size - reasoning
        if rise >= _MIN_RISE:
            rises[record.conversation_id] += 1
            rise_of_text = _text_tokens(record) - _text_tokens(before)
            unexplained[record.conversation_id] += rise_of_text < rise / 2
    return {
        id for id, count in unexplained.items() if count >= _MIN_UNEXPLAINED_RISES and count > rises[id] / 2
    }


def _text_tokens(record: CallRecord) -> int:
    return record.input_tokens - record.parts.other
