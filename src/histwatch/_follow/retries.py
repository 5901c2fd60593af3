"""Whether a call is the last one, sent again."""

from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import LastCall


def is_retry(last: LastCall, prompt: Prompt) -> bool:
    """The same messages come again, and they are not a user who has said the same once more."""
    if len(prompt.items) != last.snapshot.length or not last.snapshot.is_start_of(prompt):
        return False
    if prompt.provider_holds_history:  # spoken turns all look the same to us
        return last.reply.failed and prompt.request.history == "chained"
    return len(prompt.items) != 1 or may_be_asked_again(last)


def may_be_asked_again(last: LastCall) -> bool:
    """Whether the last question, if it comes again with no history, is still the same turn.

    It is not if it was answered in a chat that is under way. Then the app sends no history.
    """
    return (last.turn or 0) <= 1 or last.reply.calls_tools or not last.reply.keys
