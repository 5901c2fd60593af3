"""Find a conversation by the words that its model wrote, wherever a request holds them."""

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from histwatch._follow.last_call import LastCall
from histwatch._follow.quotes import is_held, phrases_in, phrases_of_reply
from histwatch._follow.snapshot import count_runs
from histwatch._follow.store import Conversation, Store
from histwatch._follow.summaries import (
    OPENING_MESSAGES,
    opening_phrases,
    phrases_under_summary_headings,
)
from histwatch._prompt.message import REPLY, USER
from histwatch._prompt.prompt import Prompt

_NEWEST_MESSAGES = 8
_MIN_SUMMARISED_TURNS = 3  # the request for a summary counts as one
_STOCK_REPLY_PHRASES = 2  # the usual answer to "thanks" has at most this many
_STOCK_EXCHANGES = 2  # "Hi" and "thanks", with their answers, are in the chats of many users


class Quotes:
    """What a request holds of one conversation."""

    def __init__(
        self, conversation: Conversation, prompt: Prompt, phrases: set[int], pairs: set[tuple[int, int]]
    ) -> None:
        self.phrases = phrases
        self.prompt = prompt
        self.last = conversation.last
        self.known = self.last.links.exchanges if self.last else ()
        self.held = [exchange for exchange in self.known if _is_quoted(exchange.phrases, phrases, pairs)]
        self.in_order = sum(pairs.issuperset(pairwise(exchange.phrases)) for exchange in self.held)
        # Many users get the same reply to "Hi" or to "thanks".
        self.answers = {exchange.phrases[-1] for exchange in self.held if exchange.question}
        self.with_question = sum(exchange.question in phrases for exchange in self.held)
        self.summaries = sum(is_held(side.reply.phrases, phrases) for side in conversation.side_replies)
        opening = {prompt.at(at).key for at in range(min(len(prompt.items), OPENING_MESSAGES))}
        self.whole_summaries = sum(side.reply.keys[-1] in opening for side in conversation.side_replies)

    @property
    def strength(self) -> int:
        return (
            len(self.held) + self.in_order + self.with_question + 2 * (self.summaries + self.whole_summaries)
        )


def _is_quoted(reply: Sequence[int], phrases: set[int], pairs: set[tuple[int, int]]) -> bool:
    """All its sentences are there, and follow each other. Other replies may have used most of them."""
    neighbours = list(pairwise(reply))
    return phrases.issuperset(reply) and 2 * sum(pair in pairs for pair in neighbours) >= len(neighbours)


def holds_a_summary(quotes: Quotes) -> bool:
    return quotes.summaries > 0


def holds_the_last_reply_as_a_summary(quotes: Quotes) -> bool:
    """The last call replayed the chat, and we took it for a turn. A model may also repeat a document."""
    last = quotes.last
    if last is None or not last.has_history or not is_held(last.reply.phrases, quotes.phrases):
        return False
    if not last.question and len(last.reply.phrases) <= _STOCK_REPLY_PHRASES:
        return False  # many users say "thanks" and get the same short answer
    if not last.caller.answers and not _holds_an_answered_question(quotes.prompt, last.reply.keys):
        return True
    if _has_a_message_more(quotes.prompt, last):
        return True
    return is_held(last.reply.phrases, phrases_under_summary_headings(quotes.prompt))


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
    if prompt.system_digest == last.system_digest:
        before_input = [prompt.at(position) for position in range(len(prompt.items) - 1)]
        texts = [parsed.message.text for parsed in before_input if parsed.kind != REPLY]
    elif hash(tuple([message.text for message in prompt.system[:-1]])) == last.system_digest:
        texts = [prompt.system[-1].text]
    return any(is_held(last.reply.phrases, phrases_in(text)) for text in texts)


def is_given_the_last_reply(quotes: Quotes) -> bool:
    """A guard or a translator gets the reply and nothing else."""
    last = quotes.last
    if last is None or not last.question or len(quotes.prompt.items) != 1:
        return False
    if last.reply.calls_tools or quotes.prompt.system_digest == last.system_digest:
        return False
    given = phrases_in(quotes.prompt.at(0).message.text)
    return is_held(given, last.reply.phrases) and is_held(last.reply.phrases, given)


def holds_an_exchange(quotes: Quotes) -> bool:
    """A fixed reply can answer many questions, so its question must be there too."""
    return quotes.with_question > 0


def holds_two_answers(quotes: Quotes) -> bool:
    return len(quotes.answers) > 1


def quotes_the_whole_chat(quotes: Quotes) -> bool:
    """A transcript or a summary that has all the little that the model has written so far."""
    if len(quotes.held) < len(quotes.known) or quotes.last is None:
        return False
    if not quotes.answers and len(quotes.held) <= _STOCK_EXCHANGES:
        return False  # a few replies to short questions could be anybody's
    if _holds_an_answered_question(quotes.prompt):
        return False
    # A model often repeats a line of its instructions or documents, which other users' prompts hold too.
    return quotes.prompt.system_digest != quotes.last.system_digest or not _is_opening(quotes.prompt)


def is_a_delegated_task(quotes: Quotes) -> bool:
    """Its input is an argument of the tool call that the model has just made."""
    return quotes.last is not None and is_delegated(quotes.prompt, quotes.last)


def is_delegated(prompt: Prompt, last: LastCall) -> bool:
    if not last.reply.calls_tools or not prompt.items:
        return False
    task = phrases_in(prompt.at(0).message.text)
    is_the_users_question = task[-1:] == [last.question]
    return is_held(task, set(last.reply.phrases)) and not is_the_users_question


QUOTE_RULES: tuple[Callable[[Quotes], bool], ...] = (
    holds_a_summary,
    holds_the_last_reply_as_a_summary,
    is_given_the_last_reply,
    holds_an_exchange,
    holds_two_answers,
    quotes_the_whole_chat,
    is_a_delegated_task,
)


def find_by_quotes(store: Store, prompt: Prompt) -> Conversation | None:
    """The conversation with the most evidence. In a tie it is none."""
    in_order = _phrases_of(prompt)
    phrases = set(in_order)
    pairs = set(pairwise(in_order))
    candidates = {conversation for phrase in phrases for conversation in store.linked(phrase)}
    strengths = {}
    for conversation in candidates:
        quotes = Quotes(conversation, prompt, phrases, pairs)
        if any(rule(quotes) for rule in QUOTE_RULES):
            strengths[conversation] = quotes.strength
    most = max(strengths.values(), default=0)
    leaders = [conversation for conversation, strength in strengths.items() if strength == most]
    return leaders[0] if len(leaders) == 1 else None


def _phrases_of(prompt: Prompt) -> list[int]:
    phrases = opening_phrases(prompt)
    length = len(prompt.items)
    for position in range(length):
        if OPENING_MESSAGES <= position < length - _NEWEST_MESSAGES:
            continue
        message = prompt.at(position).message
        if message.tool_calls:
            phrases += phrases_of_reply([message])
        elif position >= OPENING_MESSAGES:
            phrases += phrases_in(message.text)
    return phrases


def _holds_an_answered_question(prompt: Prompt, replies: Collection[int] = ()) -> bool:
    """Then it is a chat of its own, which the rules for dialogue have not joined. `replies` narrows it."""
    opening = [prompt.at(position) for position in range(min(len(prompt.items), OPENING_MESSAGES))]
    for question, answer in pairwise(opening):
        if question.kind == USER and answer.kind == REPLY and (not replies or answer.key in replies):
            return True
    return False


def _is_opening(prompt: Prompt) -> bool:
    return len(prompt.items) == 1 and "\n" not in prompt.at(0).message.text
