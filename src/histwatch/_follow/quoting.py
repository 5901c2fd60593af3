"""What a request holds of a conversation's replies: in a transcript, a summary or a task."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from msgspec import Struct

from histwatch._follow import common_text
from histwatch._follow.summaries import OPENING_MESSAGES, opening_phrases, phrases_under_summary_headings
from histwatch._prompt.message import DIALOGUE, REPLY, USER
from histwatch._prompt.phrases import is_held, phrases_and_ends, phrases_in, phrases_of_reply
from histwatch._prompt.pieces import joined, pieces_of
from histwatch._prompt.prompt import Prompt, system_digest
from histwatch._prompt.system_prompt import whole_text
from histwatch._state.conversation import Conversation, Exchange, Exchanges, LastCall
from histwatch._state.profile import Profile, Profiles
from histwatch._state.snapshot import count_runs

_NEWEST_MESSAGES = 8
_MIN_SUMMARISED_TURNS = 3  # the request for a summary counts as one


class Phrases(Struct):
    """Of the places in a prompt where a quote can stand."""

    all: set[int]
    neighbours: set[tuple[int, int]]


def phrases_of(prompt: Prompt) -> Phrases:
    phrases = opening_phrases(prompt)
    length = len(prompt.items)
    for position in range(length):
        if OPENING_MESSAGES <= position < length - _NEWEST_MESSAGES:
            continue
        message = prompt.message(position)
        if message.tool_calls:
            phrases += phrases_of_reply([message])
        elif position >= OPENING_MESSAGES:
            phrases += phrases_in(message.text)
    return Phrases(set(phrases), set(pairwise(phrases)))


def strength(conversation: Conversation, profiles: Profiles, prompt: Prompt, phrases: Phrases) -> int:
    """How much of a conversation the prompt quotes. It is 0 if that is too little to join them."""
    last = conversation.last
    side_replies = [side.reply for side in conversation.side.replies]
    summaries = sum(is_held(reply.phrases, phrases.all) for reply in side_replies)
    known = last.links.exchanges if last else ()
    quoted = [exchange for exchange in known if _is_quoted(exchange.phrases, phrases)]
    if not summaries and not (last and _shows_the_chat(last, profiles[last.caller], quoted, prompt, phrases)):
        return 0

    in_order = sum(phrases.neighbours.issuperset(pairwise(exchange.phrases)) for exchange in quoted)
    with_question = sum(exchange.question in phrases.all for exchange in quoted)
    opening = {parsed.key for parsed in prompt.opening(OPENING_MESSAGES)}
    whole_summaries = sum(reply.keys[-1] in opening for reply in side_replies)
    return 1 + len(quoted) + in_order + with_question + 2 * (summaries + whole_summaries)


def _is_quoted(reply: Sequence[int], phrases: Phrases) -> bool:
    """All its sentences are there, and follow each other. Other replies may have used most of them."""
    neighbours = list(pairwise(reply))
    in_order = sum(pair in phrases.neighbours for pair in neighbours)
    return phrases.all.issuperset(reply) and 2 * in_order >= len(neighbours)


def _shows_the_chat(
    last: LastCall, caller: Profile, quoted: Sequence[Exchange], prompt: Prompt, phrases: Phrases
) -> bool:
    if any(exchange.question in phrases.all for exchange in quoted):
        return True  # A fixed reply can answer many questions, but here is its question too.
    if common_text.are_one_chats(quoted) or is_delegated(prompt, last):
        return True
    if _last_reply_is_a_summary(last, caller, prompt, phrases):
        return True
    # It may be a transcript or a summary with all the little that the model has written so far.
    if len(quoted) < len(last.links.exchanges) or common_text.could_be_anybodys(quoted):
        return False
    if _holds_an_answered_question(prompt):
        return False
    # A model often repeats a line of its instructions or documents, which other users' prompts hold too.
    return prompt.system_digest != last.system.prompt.digest or not _is_opening(prompt)


def _last_reply_is_a_summary(last: LastCall, caller: Profile, prompt: Prompt, phrases: Phrases) -> bool:
    """The last call replayed the chat, and we took it for a turn. A model may also repeat a document."""
    if not last.has_history or not is_held(last.reply.phrases, phrases.all):
        return False
    if common_text.has_a_stock_reply(last):
        return False
    if not caller.answers and not _holds_an_answered_question(prompt, last.reply.keys):
        return True
    if _has_a_message_more(prompt, last) or _moved_into_the_system_prompt(prompt, last):
        return True
    return is_held(last.reply.phrases, phrases_under_summary_headings(prompt))


def _moved_into_the_system_prompt(prompt: Prompt, last: LastCall) -> bool:
    """The dialogue is gone, and the chat's system prompt has gained the whole reply."""
    if prompt.has_reply() or not last.question or prompt.system_digest == last.system.prompt.digest:
        return False
    sent_before = set(last.system.prompt.line_hashes)
    pieces = pieces_of(whole_text(prompt.system))
    if not pieces or pieces[0].key not in sent_before:
        return False
    gained = joined([piece for piece in pieces if piece.key not in sent_before])
    return len(last.reply.phrases) > 1 and set(phrases_in(gained)).issuperset(last.reply.phrases)


def _has_a_message_more(prompt: Prompt, last: LastCall) -> bool:
    """The reply has a message of its own, and the chat had no message in which a document could stand."""
    if len(prompt.items) > OPENING_MESSAGES or not last.question:
        return False
    messages = last.snapshot.messages()
    turns = count_runs(USER, messages)
    others = [message for message in messages if message.kind != REPLY and not message.counts.summary]
    if turns < _MIN_SUMMARISED_TURNS or len(others) > turns:
        return False
    texts = []
    if prompt.system_digest == last.system.prompt.digest:
        before_input = [prompt.at(position) for position in range(len(prompt.items) - 1)]
        texts = [parsed.message.text for parsed in before_input if parsed.kind != REPLY]
    elif system_digest(prompt.system[:-1]) == last.system.prompt.digest:
        texts = [prompt.system[-1].text]
    return any(is_held(last.reply.phrases, phrases_in(text)) for text in texts)


def is_delegated(prompt: Prompt, last: LastCall) -> bool:
    if not last.reply.calls_tools or not prompt.items:
        return False
    task = phrases_in(prompt.at(0).message.text)
    is_the_users_question = task[-1:] == [last.question]
    return is_held(task, set(last.reply.phrases)) and not is_the_users_question


def _holds_an_answered_question(prompt: Prompt, replies: Collection[int] = ()) -> bool:
    """Whether the prompt opens as a chat of its own does. With `replies`, the answer must be one of them."""
    opening = prompt.opening(OPENING_MESSAGES)
    for question, answer in pairwise(opening):
        if question.kind == USER and answer.kind == REPLY and (not replies or answer.key in replies):
            return True
    return False


def _is_opening(prompt: Prompt) -> bool:
    return len(prompt.items) == 1 and "\n" not in prompt.at(0).message.text


class QuotedReplies(Struct, frozen=True):
    """Earlier replies that the newest user message quotes."""

    count: int = 0
    text_after: str = ""  # what the message says after the last of them


NONE_QUOTED = QuotedReplies()


def quoted_replies(prompt: Prompt, exchanges: Exchanges) -> QuotedReplies:
    position = len(prompt.items) - 1
    while position > 0 and prompt.at(position).kind not in DIALOGUE:
        position -= 1
    if position < 0 or not exchanges:
        return NONE_QUOTED
    newest = prompt.at(position)
    text = newest.message.text[newest.result_chars :]
    if newest.kind != USER or "\n" not in text:
        return NONE_QUOTED
    ends = dict(phrases_and_ends(text))
    quoted = {tuple(exchange.phrases) for exchange in exchanges if is_held(exchange.phrases, ends)}
    if not quoted:
        return NONE_QUOTED
    end = max(ends.get(phrase, 0) for phrases in quoted for phrase in phrases)
    return QuotedReplies(len(quoted), text[end:].partition("\n")[2])
