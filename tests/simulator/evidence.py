"""What a watcher could know at each call, from the calls that it has seen. Nothing here asks the product."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

# Once could be a handoff, or a turn that was edited. Twice is a habit of the caller.
_TIMES_TO_KNOW_A_CALLER = 2


@dataclass(frozen=True)
class Clue:
    holds: bool  # the wire holds the evidence for the true value
    why: str


@dataclass(frozen=True)
class Evidence:
    conversation: Clue
    kind: Clue
    turn: Clue | None = None  # None for a side call, like the next two
    compaction: Clue | None = None
    shape: Clue | None = None
    continues: int | None = None  # the index of an earlier call that the wire ties this one to
    cut_since_seen: bool = False  # history has left since this watcher's last look


@dataclass
class _Seen:
    """What one watcher has seen of one conversation."""

    main_calls: int = 0
    last_number: int = 0  # the place of the last one among all the conversation's main calls
    compactions: int = 0
    knows_turn: bool = False
    unbroken: bool = True  # every main call so far was seen, and could be tied to the one before
    pending_callers: set = field(default_factory=set)


def model_texts(call):
    """The texts and ids in a request that a model wrote for this conversation alone."""
    texts = [text for item in call.prompt.items for text in item.by_model]
    return [*texts, call.prompt.previous_id] if call.prompt.previous_id else texts


def is_anonymous(call):
    """Whether another user could have made the very same call, and had the same reply."""
    if call.conversation_id or call.prompt.previous_id:
        return False
    items = [*call.prompt.items, call.reply] if call.reply else call.prompt.items
    return not any(item.by_model or item.by_person for item in items)


class Watcher:
    def __init__(self):
        self._conversations = defaultdict(_Seen)
        self._last_main_with = {}  # a model's text -> the index of the last main call that led to it
        self._texts_of_known_turn = {}
        self._ignored_replies = Counter()  # by caller: how often the chat went on without its reply
        self._agents = set()
        self._fewest_turns_after_cut = math.inf  # a prompt with as many turns may look whole and not be
        self._canned_in = set()
        self._greeted_in = set()
        self._saw_greeting_written = False

    def knows_caller(self, agent):
        return self._ignored_replies[agent] >= _TIMES_TO_KNOW_A_CALLER

    def see(self, index, call, number, live=None):
        """`number` counts the main calls of the conversation so far, seen or not.

        `live` is the evidence of the worker that made the call, if this watcher is a report.
        """
        texts = model_texts(call)
        continues = max((self._last_main_with[t] for t in texts if t in self._last_main_with), default=None)
        conversation = _conversation(call, continues, number)
        seen = self._conversations[call.truth.conversation]
        written = [*call.reply.by_model, call.reply_id] if call.reply else []
        written = [text for text in written if text]
        if call.truth.kind == "side":
            if conversation.holds or not _replays_chat(call):
                seen.pending_callers.add(call.truth.agent)
            if continues is not None:
                self._last_main_with.update(dict.fromkeys(written, continues))
            return Evidence(conversation, self._side(call, continues), continues=continues)

        follows = conversation.holds and number == seen.last_number + 1
        turn = self._turn(call, follows and seen.knows_turn)
        if live and _needs_text(call, live):
            turn = live.turn
        cut = call.truth.compactions > seen.compactions
        seen.unbroken = seen.unbroken and (follows or call.truth.turn <= 2) and number == seen.main_calls + 1
        evidence = Evidence(
            conversation=conversation,
            kind=self._main(call),
            turn=turn,
            compaction=_compaction(call, cut, follows),
            shape=Clue(seen.unbroken, "saw every call" if seen.unbroken else "missed some calls"),
            continues=continues,
            cut_since_seen=cut,
        )
        self._last_main_with.update(dict.fromkeys(texts + written, index))
        if turn.holds:
            self._texts_of_known_turn.update(dict.fromkeys(written, call.truth.turn))
            for item in call.prompt.items:
                if item.turn:
                    self._texts_of_known_turn.update(dict.fromkeys(item.by_model, item.turn))
        if continues is not None:  # until a reply comes back, the chat and its router look alike
            self._ignored_replies.update(seen.pending_callers)
        self._agents.add(call.truth.agent)
        seen.pending_callers.clear()
        seen.main_calls += 1
        seen.last_number = number
        seen.knows_turn = turn.holds
        if call.reply:
            seen.compactions = call.truth.compactions
        return evidence

    def _main(self, call):
        if call.truth.agent not in self._agents and self._agents:
            return Clue(False, "a handoff looks like a side call that replays the chat")
        return Clue(True, "the chat's own call")

    def _side(self, call, continues):
        if self.knows_caller(call.truth.agent):
            return Clue(True, "the chat has twice gone on without this caller's reply")
        if _replays_chat(call):
            return Clue(False, "replays the chat, like a turn or a handoff")
        if continues is not None and call.prompt.items[1].by_model:
            return Clue(True, "quotes the chat under other instructions")
        return Clue(False, "looks like any first message")

    def _turn(self, call, follows_known_turn):
        items = call.prompt.items
        turn = call.truth.turn
        if any(item.kind == "canned" for item in items) or _block_and_greeting_make_a_pair(call):
            self._canned_in.add(call.truth.conversation)
            if len(self._canned_in) < 2:
                return Clue(False, "canned pairs look like turns until a second chat has them")
        if call.reply and _is_greeting(call.reply):
            self._saw_greeting_written = True
        if any(map(_is_greeting, items)) and not self._saw_greeting_written:
            self._greeted_in.add(call.truth.conversation)
            if len(self._greeted_in) >= 2:
                return Clue(False, "a shared greeting, never seen written, looks like a canned pair")
        inputs = {item.turn for item in items if item.kind == "input"}
        if call.truth.compactions:
            self._fewest_turns_after_cut = min(len(inputs), self._fewest_turns_after_cut)
        if len(inputs) == turn and turn < max(self._fewest_turns_after_cut, 2):
            return Clue(True, "every turn is in the prompt")
        known = max((self._texts_of_known_turn.get(text, 0) for text in model_texts(call)), default=0)
        if known and inputs.issuperset(range(known + 1, turn + 1)):
            return Clue(True, "counts on from a reply whose turn is known")
        if follows_known_turn:
            return Clue(True, "follows a call whose turn is known")
        if call.prompt.previous_id:
            return Clue(False, "part of the chain was not seen")
        if any(item.kind == "summary" for item in items):
            return Clue(False, "a summary stands for turns that were not counted")
        return Clue(False, "turns were cut unseen, and the prompt may look whole")


def _needs_text(call, live):
    """A report has no text, so it cannot see a canned pair, or a tool call that was written as text."""
    last = call.prompt.items[-1]
    answers_unseen_call = call.prompt.previous_id and live.continues is None and last.kind == "result"
    return "canned" in live.turn.why or (answers_unseen_call and last.role == "user")


def _replays_chat(call):
    return any(item.role == "assistant" and item.turn for item in call.prompt.items)


def _block_and_greeting_make_a_pair(call):
    """The Messages API has one system prompt, so a second one is sent in the user's role."""
    roles = [item.role for item in call.prompt.items[1:3]]
    return call.wire == "messages" and roles == ["system", "assistant"] and _is_greeting_by_the_app(call)


def _is_greeting_by_the_app(call):
    return call.prompt.items[2].kind == "app"


def _is_greeting(item):
    return item.kind == "reply" and item.turn == 1 and not item.by_model


def _conversation(call, continues, number):
    if call.conversation_id:
        return Clue(True, "has an id")
    if continues is not None:
        return Clue(True, "carries a model's text that was seen")
    if call.truth.kind == "main" and number == 1:
        return Clue(True, "is the first call")
    return Clue(False, "carries no model's text that was seen in this chat alone")


def _compaction(call, cut, follows):
    if not cut:
        return Clue(True, "nothing has left since the last look")
    if follows and call.truth.compaction and call.reply:
        return Clue(True, "the call before was seen")
    return Clue(False, "the call before was not seen, or one of the two failed")


def for_workers(calls):
    """The evidence of each call, for the worker that made it, at that moment."""
    watchers = defaultdict(Watcher)
    return [watchers[call.worker].see(index, call, number) for index, call, number in _numbered(calls)]


def for_one_worker(calls):
    """The evidence of each call, if one worker had made them all."""
    watcher = Watcher()
    return [watcher.see(index, call, number) for index, call, number in _numbered(calls)]


def for_report(calls, live):
    """A report has every worker's records, but no text. Only an id lets it know more than they did."""
    if not calls[0].conversation_id:
        return live
    watcher = Watcher()
    return [watcher.see(index, call, number, live[index]) for index, call, number in _numbered(calls)]


def _numbered(calls):
    main_calls = Counter()
    for index, call in enumerate(calls):
        main_calls[call.truth.conversation] += call.truth.kind == "main"
        yield index, call, main_calls[call.truth.conversation]
