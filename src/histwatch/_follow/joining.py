"""Decide whether a request continues a conversation with which it shares some dialogue.

    last call:  Q1 A1 Q2 (A2)      the reply is in brackets
    request:          Q2  A2  Q3   they share Q2 and A2, so the request has the reply

Shared text must be too long for two users to have by chance. Where the messages before it differ, something
that apps do must also explain the difference. In doubt they stay apart, so that no two users are mixed.
"""

from collections.abc import Sequence

from msgspec import Struct

from histwatch._follow import common_text
from histwatch._follow.alignment import Alignment, align
from histwatch._prompt.message import REPLY, USER, ParsedMessage, english_length
from histwatch._prompt.phrases import one_holds_the_other, phrases_of_reply
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.reply import ReplySnapshot, as_stored, is_json
from histwatch._state.conversation import LastCall
from histwatch._state.profile import Profile
from histwatch._state.snapshot import Messages, MessageSnapshot, dialogue_of

COMPARED_MESSAGES = 24  # before the place where a request and a conversation meet

# Text that both have, in characters of English.
_MIN_SHARED_CHARS = 40
_LONG_REPLY_CHARS = 200  # longer than the fixed replies of apps are

_RANDOM_ID_CHARS = 20  # a provider's ids are random; local servers count from "call_0"
_LONG_RUN = 4  # equal messages in a row, which two users do not have by chance
_RUN_THAT_HIDES_DIFFERENCE = COMPARED_MESSAGES // 2  # what differs before so many equal ones does not matter
_FEWEST_CHARS_A_TOKEN = 2.5  # in a whole reply
_WRAPPER_TOKENS = 12  # the least that documents add to a question


class Strength(Struct, order=True):
    """Of two conversations that could be joined, the one with the greater strength is."""

    follows_exactly: bool
    equal_messages: int
    same_system_prompt: bool


def match_strength(
    last: LastCall, caller: Profile, new: Sequence[ParsedMessage], prompt: Prompt
) -> Strength | None:
    """How well a dialogue continues a call, which `caller` made. None if the evidence is too weak."""
    old = dialogue_of(last.snapshot.last(2 * COMPARED_MESSAGES))
    reply = as_stored(last.reply, reversed(new), may_be_another_user=True)
    alignment = align(old, reply, [parsed.key for parsed in new], may_be_asked_again=True)
    if alignment is None:
        return None
    match = _Match(last, caller, reply, alignment, new)
    match.same_system_prompt = prompt.system_digest == last.system.prompt.digest
    match.lacks_last_messages = len(alignment.old) < len(old)
    is_enough = _is_enough_with_reply(match, prompt) if match.has_reply else _is_enough_without_reply(match)
    if not is_enough:
        return None
    return Strength(
        follows_exactly=match.has_reply and not match.differs_earlier,
        equal_messages=match.length,
        same_system_prompt=match.same_system_prompt,
    )


class _Match:
    """How a request's dialogue lines up with a conversation's last call."""

    def __init__(
        self,
        last: LastCall,
        caller: Profile,
        reply: ReplySnapshot,
        alignment: Alignment,
        new: Sequence[ParsedMessage],
    ) -> None:
        self.last = last
        self.caller = caller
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
        self.equal_from_start = self.old_before < 0 and self.new_before < 0
        both_go_further_back = self.old_before >= 0 and self.new_before >= 0
        self.differs_earlier = both_go_further_back and self.length < _RUN_THAT_HIDES_DIFFERENCE

        shared = new[self.new_before + 1 : alignment.new_end]
        # Greetings and examples that the app wrote are in every user's prompt, so they are no evidence.
        replies = [m for m in shared if m.kind == REPLY and (self.has_reply or self._model_wrote(m))]
        if not replies and caller.has_opened_a_chat and sum(m.kind == REPLY for m in shared) > 1:
            # This app sends no examples, so the replies that other workers got are evidence too.
            replies = [m for m in shared[1:] if m.kind == REPLY]
        questions = _questions_for(replies, shared) if replies else [m for m in shared[-1:] if m.kind == USER]
        self.shared_replies = len(replies)
        self.longest_call_id = max((len(c.id) for m in replies for c in m.message.tool_calls), default=0)
        self.reply_chars = sum(map(_characters, replies))
        self.question_chars = sum(map(_characters, questions))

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


def _is_enough_with_reply(match: _Match, prompt: Prompt) -> bool:
    if _shares_only_a_stock_reply(match) and not common_text.has_the_same_memory(match.last, prompt):
        return False
    if match.equal_from_start and all(parsed.kind != REPLY for parsed in match.after):
        return True  # It is the very next call, so even short texts will do.
    if not match.differs_earlier:  # A window has removed the start, or another worker served some calls.
        return match.reply_chars + match.question_chars >= _MIN_SHARED_CHARS
    if match.reply_chars < _MIN_SHARED_CHARS or match.old_before >= len(match.old):
        return False
    return match.length >= _LONG_RUN or _difference_is_explained(match)


def _shares_only_a_stock_reply(match: _Match) -> bool:
    if not common_text.has_a_stock_reply(match.last) or match.length > 2 or match.equal_from_start:
        return False
    if not match.old or match.old[-1].kind != USER:
        return False
    return not (match.differs_earlier and match.old_before < len(match.old) and _only_one_differs(match))


def _difference_is_explained(match: _Match) -> bool:
    """Whether an app's own edit explains why the messages before the shared ones differ."""
    old = match.old[match.old_before]
    new = match.new[match.new_before]
    if match.new_before == 0 and match.old_before > 0:
        return True  # A summary stands where several messages were.
    if match.new_before == match.old_before and _was_clipped(old, new):
        return True  # Old messages are shortened where they stand.
    if old.kind == new.kind == REPLY:  # The app keeps the first messages and the last ones.
        return match.new_before < match.old_before and match.old[match.new_before].key == new.key
    if old.kind != new.kind:
        return True  # Tool work was removed. The different questions of two users are of one kind.
    if old.counts.tokens > english_length(new.message.text) // 2 + _WRAPPER_TOKENS:
        return True  # The question was sent inside documents, and stored bare.
    if match.reply_chars >= _LONG_REPLY_CHARS or match.longest_call_id >= _RANDOM_ID_CHARS:
        return True  # Whatever the edit was, no other user has this reply.
    return _only_one_differs(match)


def _was_clipped(old: MessageSnapshot, new: ParsedMessage) -> bool:
    """It is shorter than it was, and it stops inside a sentence. Another user's reply would not."""
    text = new.message.text.rstrip()
    is_shorter = english_length(text) < _FEWEST_CHARS_A_TOKEN * old.counts.tokens
    stops_early = text.endswith(("...", "…", "]", ",", "，")) or text[-1:].isalnum()
    return old.kind == new.kind == REPLY and is_shorter and stops_early and not new.message.tool_calls


def _only_one_differs(match: _Match) -> bool:
    """The message before the differing one is equal again. A turn's user messages count as one."""
    old = _before_run(match.old, match.old_before)
    new = _before_run(match.new, match.new_before)
    return old >= 0 and new >= 0 and match.old[old].key == match.new[new].key


def _before_run(dialogue: Messages | Sequence[ParsedMessage], position: int) -> int:
    while position > 0 and dialogue[position].kind == dialogue[position - 1].kind == USER:
        position -= 1
    return position - 1


def _is_enough_without_reply(match: _Match) -> bool:
    if match.differs_earlier and match.length < _LONG_RUN:
        return False
    shares_an_earlier_reply = match.reply_chars >= _MIN_SHARED_CHARS
    if match.has_whole_prompt and match.after and match.after[0].kind == REPLY:
        return shares_an_earlier_reply or _stands_for_the_reply(match)
    if match.has_whole_prompt and match.last.reply.failed:
        is_only_its_start = match.lacks_last_messages and len(match.new) == 1  # which may be anybody's "Hi"
        return shares_an_earlier_reply or (match.same_system_prompt and not is_only_its_start)
    # It goes back, as an edit or a fork does. A greeting and its reply are not enough for that.
    has_more = match.shared_replies > 1 or match.question_chars >= _MIN_SHARED_CHARS // 2
    return shares_an_earlier_reply and has_more


def _stands_for_the_reply(match: _Match) -> bool:
    """The request has the last prompt, and then a reply that we did not see the model write."""
    if match.question_chars < _MIN_SHARED_CHARS:
        return False
    if not match.last.reply.keys:
        return True  # We saw no reply. If we had seen another one, many users might send this question.
    if match.caller.answers or match.differs_earlier or match.lacks_last_messages:
        return False
    if not match.same_system_prompt or any(parsed.kind == REPLY for parsed in match.after[1:]):
        return False
    stored = match.after[0].message
    if not (stored.text.strip() or stored.tool_calls):
        return True  # The app stores empty replies, so nothing speaks for another user.
    if match.last.reply.is_json and not stored.tool_calls and not is_json(stored.text):
        return True  # The model answered with data, and the app has stored its own words for that.
    return sum(message.kind == USER for message in match.old) > 1  # Two users do not also go on alike.
