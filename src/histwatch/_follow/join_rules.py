"""Decide whether a request continues a conversation with which it shares some dialogue.

`_situation` says how the two line up. Each situation has its rules in RULES, and one rule is enough to join.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from histwatch._follow.alignment import Alignment, align
from histwatch._follow.last_call import LastCall
from histwatch._follow.quotes import one_holds_the_other, phrases_of_reply
from histwatch._follow.snapshot import MessageSnapshot, dialogue_of
from histwatch._follow.stored_reply import ReplySnapshot, as_stored, is_json
from histwatch._prompt.message import REPLY, USER, ParsedMessage, english_length

COMPARED_MESSAGES = 24  # before the place where a request and a conversation meet

# Text that both have, in characters of English.
_MIN_SHARED_CHARS = 40
_STOCK_REPLY_CHARS = 100  # the usual answer to "thanks" is shorter
_LONG_REPLY_CHARS = 200  # longer than the fixed replies of apps are

_RANDOM_ID_CHARS = 20

_LONG_RUN = 4  # equal messages in a row
_RUN_THAT_HIDES_DIFFERENCE = COMPARED_MESSAGES // 2  # what differs before so many equal ones does not matter
_WRAPPER_TOKENS = 12  # the least that documents add to a question


@dataclass(order=True, slots=True)
class Strength:
    """Of two conversations that could be joined, the one with the greater strength is."""

    follows_exactly: bool
    equal_messages: int
    same_system_prompt: bool


class Match:
    """How a request's dialogue lines up with a conversation's last call."""

    def __init__(
        self, last: LastCall, reply: ReplySnapshot, alignment: Alignment, new: Sequence[ParsedMessage]
    ) -> None:
        self.last = last
        self.old = alignment.old
        self.new = new
        self.length = alignment.length
        self.same_system_prompt = False
        self.lacks_last_messages = False  # they may have lasted one call

        self.has_whole_prompt = alignment.old_end == len(self.old)
        self.has_reply = bool(reply.keys) and alignment.old_end == len(self.old) + len(reply.keys)
        self.after = new[alignment.new_end :]  # the request's messages after the shared ones

        # The positions just before the shared messages. One is -1 if that dialogue starts with them.
        self.old_before = alignment.old_end - alignment.length - 1
        self.new_before = alignment.new_end - alignment.length - 1

        shared = new[self.new_before + 1 : alignment.new_end]
        # Greetings and examples that the app wrote are in every user's prompt, so they are no evidence.
        replies = [m for m in shared if m.kind == REPLY and (self.has_reply or self._model_wrote(m))]
        if not replies and last.caller.has_opened_a_chat and sum(m.kind == REPLY for m in shared) > 1:
            # This app sends no examples, so the replies that other workers got are evidence too.
            replies = [m for m in shared[1:] if m.kind == REPLY]
        questions = _questions_for(replies, shared) if replies else [m for m in shared[-1:] if m.kind == USER]
        self.shared_replies = len(replies)
        self.longest_call_id = max((len(c.id) for m in replies for c in m.message.tool_calls), default=0)
        self.reply_chars = sum(map(_characters, replies))
        self.question_chars = sum(map(_characters, questions))

    @property
    def differs_earlier(self) -> bool:
        both_go_further_back = self.old_before >= 0 and self.new_before >= 0
        return both_go_further_back and self.length < _RUN_THAT_HIDES_DIFFERENCE

    @property
    def old_differing(self) -> MessageSnapshot:
        return self.old[self.old_before]

    @property
    def new_differing(self) -> ParsedMessage:
        return self.new[self.new_before]

    def _model_wrote(self, parsed: ParsedMessage) -> bool:
        if parsed.message.tool_calls:
            return True
        phrases = phrases_of_reply([parsed.message])
        return any(one_holds_the_other(each.phrases, phrases) for each in self.last.links.exchanges)


def _questions_for(replies: Sequence[ParsedMessage], shared: Sequence[ParsedMessage]) -> list[ParsedMessage]:
    """From the question of the first of these replies. What comes before it may be the app's examples."""
    start = next(position for position, parsed in enumerate(shared) if parsed is replies[0])
    return [parsed for parsed in shared[max(start - 1, 0) :] if parsed.kind == USER]


def _characters(parsed: ParsedMessage) -> int:
    """A tool call's id is random, so it counts double."""
    calls = sum([2 * len(call.id) + len(call.arguments) for call in parsed.message.tool_calls])
    return english_length(parsed.message.text) + calls


def match_strength(last: LastCall, new: Sequence[ParsedMessage], system_digest: int) -> Strength | None:
    """How well a dialogue continues a conversation. None if the evidence is too weak to join them."""
    old = dialogue_of(last.snapshot.last(2 * COMPARED_MESSAGES))
    reply = as_stored(last.reply, reversed(new), may_be_another_user=True)
    alignment = align(old, reply, [parsed.key for parsed in new], first_turn=True)
    if alignment is None:
        return None
    match = Match(last, reply, alignment, new)
    match.same_system_prompt = system_digest == last.system_digest
    match.lacks_last_messages = len(alignment.old) < len(old)
    if not any(rule(match) for rule in RULES[_situation(match)]):
        return None
    return Strength(
        follows_exactly=match.has_reply and not match.differs_earlier,
        equal_messages=match.length,
        same_system_prompt=match.same_system_prompt,
    )


class Situation(Enum):
    HAS_REPLY = auto()  # the request holds the last reply, and nothing before it differs
    OTHER_PAST = auto()  # it holds the last reply, but a message soon before it differs
    OTHER_EARLIER_REPLY = auto()  # as OTHER_PAST, and both of the differing messages are replies
    OTHER_REPLY = auto()  # it holds the last prompt, and then a reply that the model did not write like that
    RETRY = auto()  # it holds the last prompt, whose call failed
    GOES_BACK = auto()  # it shares only earlier messages: an edit, a regeneration or a fork
    TOO_LITTLE = auto()


def _situation(match: Match) -> Situation:
    if match.has_reply:
        return _situation_with_reply(match)
    if match.differs_earlier and match.length < _LONG_RUN:
        return Situation.TOO_LITTLE
    if match.has_whole_prompt and match.after and match.after[0].kind == REPLY:
        return Situation.OTHER_REPLY
    if match.has_whole_prompt and match.last.reply.failed:
        return Situation.RETRY
    return Situation.GOES_BACK


def _situation_with_reply(match: Match) -> Situation:
    if _may_be_a_stock_reply(match):
        return Situation.TOO_LITTLE
    if not match.differs_earlier:
        return Situation.HAS_REPLY
    if match.reply_chars < _MIN_SHARED_CHARS:
        return Situation.TOO_LITTLE  # two users can get the same short reply
    if match.old_before >= len(match.old):
        return Situation.TOO_LITTLE  # it holds only the end of a reply of several messages
    if match.old_differing.kind == match.new_differing.kind == REPLY:
        return Situation.OTHER_EARLIER_REPLY
    return Situation.OTHER_PAST


def _may_be_a_stock_reply(match: Match) -> bool:
    """Many users say "thanks" and get the same sentence. That shows nothing if their pasts differ."""
    if match.last.question or match.length > 2 or match.longest_call_id:
        return False
    if not match.old or match.old[-1].kind != USER:
        return False
    equal_from_start = match.old_before < 0 and match.new_before < 0
    return not equal_from_start and match.reply_chars < _STOCK_REPLY_CHARS and not _past_is_equal(match)


def _past_is_equal(match: Match) -> bool:
    return match.differs_earlier and match.old_before < len(match.old) and one_message_was_rewritten(match)


def is_next_call(match: Match) -> bool:
    """Both dialogues are equal from their start, and no other call came between. Short texts are enough."""
    equal_from_start = match.old_before < 0 and match.new_before < 0
    return equal_from_start and all(parsed.kind != REPLY for parsed in match.after)


def shares_enough_text(match: Match) -> bool:
    """A window has removed the start, or another worker served some calls."""
    return match.reply_chars + match.question_chars >= _MIN_SHARED_CHARS


def shares_many_messages(match: Match) -> bool:
    """Two users do not have several equal messages in a row by chance, whatever came before."""
    return match.length >= _LONG_RUN


def summary_replaced_the_start(match: Match) -> bool:
    """One new first message stands where several old ones were."""
    return match.new_before == 0 and match.old_before > 0


def middle_was_removed(match: Match) -> bool:
    """The app keeps the first messages and the last ones."""
    if match.new_before >= match.old_before:
        return False
    return match.old[match.new_before].key == match.new_differing.key


def question_lost_its_documents(match: Match) -> bool:
    """The question was sent inside documents, and stored bare. A token is at least two characters."""
    bare_tokens = english_length(match.new_differing.message.text) // 2
    return match.old_differing.counts.tokens > bare_tokens + _WRAPPER_TOKENS


def one_message_was_rewritten(match: Match) -> bool:
    """The message before the differing one is equal again. A turn's user messages count as one."""
    old = _before_run(match.old, match.old_before)
    new = _before_run(match.new, match.new_before)
    return old >= 0 and new >= 0 and match.old[old].key == match.new[new].key


def _before_run(dialogue: Sequence[MessageSnapshot] | Sequence[ParsedMessage], position: int) -> int:
    while position > 0 and dialogue[position].kind == dialogue[position - 1].kind == USER:
        position -= 1
    return position - 1


def tool_work_was_removed(match: Match) -> bool:
    """Another kind of message now comes before the reply. Two users' different questions are of one kind."""
    return match.old_differing.kind != match.new_differing.kind


def shares_long_reply(match: Match) -> bool:
    """An app's fixed replies are short, so a long one was written for one user."""
    return match.reply_chars >= _LONG_REPLY_CHARS


def shares_a_tool_call(match: Match) -> bool:
    """A provider's ids are random. Local servers count from "call_0", which shows nothing."""
    return match.longest_call_id >= _RANDOM_ID_CHARS


def shares_earlier_reply(match: Match) -> bool:
    """The model wrote it for this conversation."""
    return match.reply_chars >= _MIN_SHARED_CHARS


def shares_long_question(match: Match) -> bool:
    """Only if we did not see the reply. If we saw another one, many users may send this question."""
    return not match.last.reply.keys and match.question_chars >= _MIN_SHARED_CHARS


def reply_was_data(match: Match) -> bool:
    """The model answered in JSON, and the app has stored its own words for that."""
    stored = match.after[0].message
    if not match.last.reply.is_json or stored.tool_calls or is_json(stored.text):
        return False
    return _extends_a_chat_that_keeps_no_replies(match)


def shares_several_turns(match: Match) -> bool:
    """Two users may open with the same question. They do not also go on alike."""
    return sum(message.kind == USER for message in match.old) > 1 and (
        _extends_a_chat_that_keeps_no_replies(match)
    )


def _extends_a_chat_that_keeps_no_replies(match: Match) -> bool:
    if match.last.caller.answers or match.differs_earlier or not match.same_system_prompt:
        return False
    if match.lacks_last_messages:
        return False
    is_next = all(parsed.kind != REPLY for parsed in match.after[1:])
    return is_next and match.question_chars >= _MIN_SHARED_CHARS


def repeats_the_failed_call(match: Match) -> bool:
    """A failed call is usually sent again as it was. Its first message alone may be anybody's "Hi"."""
    is_only_its_start = match.lacks_last_messages and len(match.new) == 1
    return match.same_system_prompt and not is_only_its_start


def shares_more_than_a_greeting(match: Match) -> bool:
    """Many users share "Hi" and its reply, so a second reply or a real question is needed too."""
    if not shares_earlier_reply(match):
        return False
    return match.shared_replies > 1 or match.question_chars >= _MIN_SHARED_CHARS // 2


RULES: dict[Situation, tuple[Callable[[Match], bool], ...]] = {
    Situation.HAS_REPLY: (is_next_call, shares_enough_text),
    Situation.OTHER_PAST: (
        shares_many_messages,
        summary_replaced_the_start,
        question_lost_its_documents,
        one_message_was_rewritten,
        tool_work_was_removed,
        shares_long_reply,
        shares_a_tool_call,
    ),
    Situation.OTHER_EARLIER_REPLY: (shares_many_messages, summary_replaced_the_start, middle_was_removed),
    Situation.OTHER_REPLY: (
        shares_earlier_reply,
        shares_long_question,
        reply_was_data,
        shares_several_turns,
    ),
    Situation.RETRY: (repeats_the_failed_call, shares_earlier_reply),
    Situation.GOES_BACK: (shares_more_than_a_greeting,),
    Situation.TOO_LITTLE: (),
}
