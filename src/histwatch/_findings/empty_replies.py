"""The history has a message for each reply, but its text is gone. The model cannot see what it has said."""

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.blocks import number_of
from histwatch._measure.main_call import MainCall
from histwatch._model import Message
from histwatch._prompt.message import REPLY, RESULT, USER
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.text_tools import is_tool_call

_MIN_REPLIES = 3  # a voice app stores an empty reply when the user interrupts at once


class EmptyReplies(FindingKind[None]):
    """Raised when the model wrote a reply, and every reply in the history is empty, three or more of them.

    Tool calls and a greeting before the first question are not counted.
    """

    code = "empty_replies"
    title = "The replies in the history are empty"
    past_title = "The replies in the history were empty"
    templates = {
        "all": (
            "All {replies:,} replies in the history [are|were] empty, "
            "so the model [cannot|could not] see what it [has|had] said."
        ),
    }
    fix = "Store the text of each reply. If you stream it, store it after the stream has ended."
    urgency = 40
    shown_by = "calls in a row"
    looks_at = ("reply missing",)

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        if call.provider_holds_history or call.before is None or not call.before.reply.length:
            return
        positions = _replies_if_all_empty(call.prompt)
        if len(positions) >= _MIN_REPLIES:
            number = number_of(call.prompt, positions[0])
            found.append(Evidence("all", {"replies": len(positions)}, position=number))


def _replies_if_all_empty(prompt: Prompt) -> list[int]:
    """Their positions, the newest first. In a healthy history, the search ends in the last turn."""
    positions = []
    has_seen_text = False
    for position in reversed(range(len(prompt.items))):
        parsed = prompt.at(position)
        if parsed.kind == USER and has_seen_text:
            return []
        if parsed.kind != REPLY or parsed.message.tool_calls or _calls_in_text(prompt, position):
            continue
        if _is_empty(parsed.message):
            positions.append(position)
        else:
            has_seen_text = True
    return positions


def _calls_in_text(prompt: Prompt, position: int) -> bool:
    has_result = position + 1 < len(prompt.items) and prompt.at(position + 1).kind == RESULT
    return has_result or is_tool_call(prompt.message(position).text)


def _is_empty(reply: Message) -> bool:
    return not (reply.text.strip() or reply.media or reply.opaque or reply.other_text)


KIND = EmptyReplies()
