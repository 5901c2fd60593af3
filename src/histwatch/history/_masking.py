"""Move a big text to the store, and write the short text that takes its place."""

import hashlib
import re
from collections.abc import Callable

from histwatch._model import Message
from histwatch.history._facts import Facts

BIG_RESULT_TOKENS = 200  # a placeholder takes about 60 tokens, so moving a smaller result saves little
BIG_DOCUMENT_TOKENS = 1_000  # a shorter user message is ordinary talk, which the summary should cover
BIG_TOKENS_BY_ROLE = {"tool": BIG_RESULT_TOKENS, "user": BIG_DOCUMENT_TOKENS}

_PREVIEW_CHARS = 80
_MATCHES_SHOWN = 20  # the rest of a long list of codes can be fetched from the store
_TOKENS_PER_MATCH = 6  # a code such as AB-1234, with its separator
_OPENING = "[Moved to the store as "
_REFERENCE_DIGITS = 16
_REFERENCE = re.compile(rf"\bref-[0-9a-f]{{{_REFERENCE_DIGITS}}}\b", re.ASCII)
_MOVED = re.compile(f"{re.escape(_OPENING)}({_REFERENCE.pattern})", re.ASCII)


def block_key(reference: str) -> str:
    """Where the store keeps a moved text."""
    return f"block:{reference}"


def references_in(text: str) -> list[str]:
    return _REFERENCE.findall(text)


def moved_from(message: Message) -> list[str]:
    """The references of the texts that were moved out of this message."""
    texts = [message.text, *(result.text for result in message.tool_results)]
    return [reference for text in texts for reference in _MOVED.findall(text)]


def matches_shown(role: str, room: int) -> int:
    """How many matches a placeholder lists. Those that the user wrote may take about `room` tokens."""
    if role == "user":
        return max(room // _TOKENS_PER_MATCH, _MATCHES_SHOWN)
    return _MATCHES_SHOWN


def move_to_store(text: str, write: Callable[[str, str], object], facts: Facts, max_matches: int) -> str:
    """Store the text and return its placeholder. If that would save nothing, return the text itself."""
    # A placeholder that lists many facts can be big. Moving it would hide the first reference.
    if text.startswith(_OPENING):
        return text
    reference = reference_for(text)
    placeholder = _placeholder(text, reference, facts, max_matches)
    if len(placeholder) >= len(text):
        return text
    write(block_key(reference), text)
    return placeholder


def reference_for(text: str) -> str:
    """The same text always gets the same reference, so masking it again keeps the provider's cache."""
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
    return f"ref-{digest[:_REFERENCE_DIGITS]}"


def _placeholder(text: str, reference: str, facts: Facts, max_matches: int) -> str:
    matches = facts.matches_in(text)
    found = list(dict.fromkeys([*facts.texts_in(text), *matches[:max_matches]]))
    if len(matches) > max_matches:
        found.append("and more")
    mentions = f" It mentions: {'; '.join(found)}" if found else ""
    return f"{_OPENING}{reference}. It begins: {text[:_PREVIEW_CHARS]}…{mentions}]"
