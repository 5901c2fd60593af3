"""What is kept of the model's reply, and how it is found in the next prompt, however the app stored it."""

from array import array
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from histwatch._hashing import start_hashes, text_hash, text_hashes
from histwatch._model import Reply
from histwatch._prompt.message import REPLY, ParsedMessage, english_length, reply_key
from histwatch._prompt.phrases import is_held, phrases_in, phrases_of_reply, without_markdown
from histwatch._prompt.text_tools import is_tool_call
from histwatch._values import NO_INTEGERS, Hashes, Value

_MAX_PHRASES = 48
_SHORT_CHARS = 100  # in English
_START_LENGTHS = (6, 12, 20, 30, 45, 60, 80, 100, 125, 150)  # at which the start of a reply is hashed
_SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")
_COMPARED_MESSAGES = 64
_COMPARED_REPLIES = 8  # the newest of a prompt; other workers may have added some


class ReplySnapshot(Value):
    keys: tuple[int, ...] = ()  # empty if the call failed or we did not see its reply
    phrases: Hashes = NO_INTEGERS
    starts: Hashes = NO_INTEGERS  # of its first characters, which an interrupted reply keeps
    length: int = 0  # of its text
    text_hash: int = 0
    id_hash: int = 0
    is_short: bool = False  # as short as the usual answer to "thanks"
    calls_tools: bool = False
    is_json: bool = False
    failed: bool = False


NO_REPLY = ReplySnapshot()


def snapshot_reply(reply: Reply) -> ReplySnapshot:
    failed = reply.error is not None
    id_hash = text_hash(reply.id) if reply.id else 0
    said = [m for m in reply.messages if m.role == "assistant" and (m.text or m.tool_calls)]
    if not said:
        return ReplySnapshot(id_hash=id_hash, failed=failed)
    text = _plain(said[0].text)
    calls_tools = bool(said[-1].tool_calls) or is_tool_call(said[-1].text)
    return ReplySnapshot(
        keys=tuple(map(reply_key, said)),
        phrases=array("q", phrases_of_reply(said)[-_MAX_PHRASES:]),
        starts=array("q", start_hashes(text[:-1], _START_LENGTHS)),  # the whole text is no start
        length=len(text),
        text_hash=text_hash(text),
        id_hash=id_hash,
        is_short=not said[-1].tool_calls and english_length(text) < _SHORT_CHARS,
        calls_tools=calls_tools,
        is_json=is_json(text),
        failed=failed,
    )


def _plain(text: str) -> str:
    return without_markdown(text).strip()


def is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "```json"))


def as_stored(
    reply: ReplySnapshot, newest_first: Iterable[ParsedMessage], may_be_another_user: bool = False
) -> ReplySnapshot:
    """The reply, with the key of the message that stands for it in a later dialogue."""
    if not reply.keys:
        return reply
    replies = []
    for parsed in islice((each for each in newest_first if each.kind == REPLY), _COMPARED_REPLIES):
        if parsed.key == reply.keys[-1]:
            return reply
        replies.append(parsed)
    for parsed in replies:
        # A tool call has an id, so another one with the same arguments is not this reply.
        if parsed.message.tool_calls or not _is_stored_form(reply, parsed):
            continue
        if not (may_be_another_user and _is_only_alike(reply, parsed)):
            return replace(reply, keys=(parsed.key,))
    return reply


def _is_stored_form(reply: ReplySnapshot, stored: ParsedMessage) -> bool:
    phrases = phrases_of_reply([stored.message])
    if is_held(reply.phrases, set(phrases)):
        return True  # The app adds a name, sources or a signature, or writes a tool call as text.
    if is_held(phrases, set(reply.phrases)):
        return True  # The app keeps one field of a JSON reply, or its first sentences.
    return _was_cut_short(reply, stored)


def _is_only_alike(reply: ReplySnapshot, stored: ParsedMessage) -> bool:
    """Replies to two users can share all but one sentence, or all but a name."""
    text = _plain(stored.message.text)
    if reply.length and reply.text_hash in text_hashes([text[: reply.length], text[-reply.length :]]):
        return False
    if _was_cut_short(reply, stored):
        return False
    written = set(reply.phrases)
    kept = set(phrases_of_reply([stored.message])[-_MAX_PHRASES:])
    if kept < written:
        return False
    opens_alike = any(start in reply.starts[:1] for start in start_hashes(text, _START_LENGTHS[:1]))
    return opens_alike or not written <= kept


def is_in(reply: ReplySnapshot, newest_first: Iterable[ParsedMessage], after_dialogue: bool = False) -> bool:
    """Whether the reply is among a dialogue's recent messages."""
    keys = (parsed.key for parsed in islice(newest_first, _COMPARED_MESSAGES))
    if not reply.keys or reply.keys[-1] not in keys:
        return False
    return not after_dialogue or next(keys, None) is not None


def _was_cut_short(reply: ReplySnapshot, stored: ParsedMessage) -> bool:
    """A voice app stores only what it had spoken when the user interrupted."""
    text = _plain(stored.message.text)
    starts = start_hashes(text, _START_LENGTHS)
    compared = len(starts)
    if not 0 < compared <= len(reply.starts) or len(text) >= reply.length or text.endswith(_SENTENCE_ENDS):
        return False
    if starts[-1] != reply.starts[compared - 1]:
        return False
    # Replies to two users can open alike, so each finished phrase must be in the reply too.
    sentences = text[: max(map(text.rfind, _SENTENCE_ENDS)) + 1]
    return {*phrases_in(sentences), *phrases_in(text)[:-1]}.issubset(reply.phrases)
