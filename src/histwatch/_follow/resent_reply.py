"""The size of a reply that is sent back, where the provider's own counts give it.

To count text is the largest cost of a call, and most new text is the last reply. Its output tokens are not
enough, because an app may change a reply before it sends it back. So the rise of the total must agree.
"""

from histwatch._model import Message, Reply
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import LastCall
from histwatch._state.snapshot import MessageSnapshot, snapshot_message


def reply_and_input(
    last: LastCall, prompt: Prompt, usage: Reply, removed_tokens: int = 0
) -> list[MessageSnapshot]:
    """The last two messages of a prompt. The others are those of the last call, less the removed ones."""
    position = len(prompt.items) - 2
    newest = snapshot_message(prompt, position + 1)
    tokens = None
    if usage.input_tokens and last.size.comparable and prompt.counter.exact and not newest.counts.uncountable:
        rise = usage.input_tokens - last.size.total + removed_tokens - newest.counts.tokens
        expected = last.size.output + prompt.counter.reply_framing
        agrees = expected - 1 <= rise <= expected  # some APIs count the mark that ends a reply as output
        if agrees and last.size.output and _is_only_text(prompt.message(position)):
            tokens = rise
    return [snapshot_message(prompt, position, tokens), newest]


def _is_only_text(message: Message) -> bool:
    if message.tool_calls or message.media or message.name:
        return False
    return not (message.opaque or message.reasoning or message.other_text)
