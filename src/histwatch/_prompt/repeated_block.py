"""A hash of the text by which two messages are known as copies of one block."""

from histwatch._hashing import text_hash
from histwatch._prompt.message import REPLY, RESULT, SYSTEM, ParsedMessage, english_length

_MIN_BLOCK_CHARS = 40  # people repeat shorter lines, such as "yes", with no fault of the app
_MIN_RESULT_CHARS = 400  # a shorter result may be a status, or the note that stands for a masked result
_MAX_HEADING_CHARS = 80
_HEADING_ENDS = (":", "：", "]", "】", ">")


def block_of(parsed: ParsedMessage) -> int:
    """0 if the message has no text that an app might add again and again."""
    message = parsed.message
    if parsed.kind == REPLY:
        return 0
    if parsed.kind == RESULT:
        text = "".join([result.text for result in message.tool_results]) or message.text
        return text_hash(text) if english_length(text) >= _MIN_RESULT_CHARS else 0

    text = message.text
    if parsed.kind == SYSTEM:
        first_line = text.lstrip().partition("\n")[0]
        names_block = english_length(first_line) >= _MIN_BLOCK_CHARS or heading_of(text)
        return text_hash(first_line if names_block else text)

    # Apps put their text before the user's words: it is the first paragraph, or all but the last line.
    block, paragraph_end, _ = text.partition("\n\n")
    if not paragraph_end:
        block = text.rpartition("\n")[0] or text
    if english_length(block) < _MIN_BLOCK_CHARS or 3 * len(block) < len(text):
        return 0
    return text_hash(block)


def heading_of(text: str) -> str | None:
    """The first line, if it announces the lines below it."""
    line, _, rest = text.lstrip().partition("\n")
    line = line.rstrip()
    return line if rest and is_heading(line) else None


def is_heading(line: str) -> bool:
    return len(line) <= _MAX_HEADING_CHARS and (line.startswith("#") or line.endswith(_HEADING_ENDS))
