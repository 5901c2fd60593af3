"""Turns and messages that are in a prompt more than once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from histwatch._hashing import text_hash
from histwatch._prompt.message import DIALOGUE, REPLY, REPLY_SEED, RESULT, USER, USER_SEED
from histwatch._state.snapshot import Messages, Snapshot, count_runs

_MIN_EXCHANGE_TOKENS = 30  # in a question and its answer; "yes" and "OK" may come again with no fault
_MIN_DOUBLED_QUESTIONS = 3  # one is a double click
_MIN_DOUBLED_REPLIES = 2
_MIN_SHARE_OF_TURNS = 0.25
_MAX_OPENING_MESSAGES = 16
_NO_WORDS = {
    USER: text_hash("", USER_SEED),
    REPLY: text_hash("", REPLY_SEED),
}  # keys of messages with no text


class Copies(Struct):
    of: Literal["turn", "message", "user message", "model message", "tool result", "tool message"]
    count: int
    tokens: int
    first: int  # the position of the first copy


def duplicated_turns(snapshot: Snapshot) -> int:
    """How many turns repeat an earlier one. It is 0 if so few do that the user may have repeated them."""
    copies = copies_in(snapshot.messages())
    return copies.count if copies and copies.of in ("turn", "user message") else 0


def may_have_copies(added: Messages, whole: Messages | None) -> bool:
    """A quick test. `whole` is None if the prompt only appends. A usual call adds a reply and a question."""
    keys = [message.key for message in whole or added if message.kind in DIALOGUE]
    if len(set(keys)) < len(keys):
        return True
    return whole is None and count_runs(REPLY, added) > 1


def copies_in(messages: Messages) -> Copies | None:
    """The kind of copy that takes the most tokens, if there are enough copies to show a fault."""
    places = [position for position, message in enumerate(messages) if message.kind in DIALOGUE]
    least_turns = _MIN_SHARE_OF_TURNS * count_runs(USER, messages)
    found = []
    if turns := _repeated_turns(messages, places, least_turns):
        found.append(turns)
    questions = _doubled(messages, places, USER)
    if len(questions) >= max(_MIN_DOUBLED_QUESTIONS, least_turns):
        found.append(Copies("user message", len(questions), _tokens(messages, questions), questions[0]))
    replies = _doubled(messages, places, REPLY)
    if len(replies) >= _MIN_DOUBLED_REPLIES:
        found.append(Copies("model message", len(replies), _tokens(messages, replies), replies[0]))
    results = _doubled_results(messages)
    if len(results) >= _MIN_DOUBLED_REPLIES:
        found.append(Copies("tool result", len(results), _tokens(messages, results), results[0]))
    return max(found, key=lambda copies: copies.tokens, default=None)


def doubled_opening(fingerprints: Sequence[int]) -> int:
    """How many messages open the prompt and then follow once more. 0 if none do."""
    for length in range(1, min(len(fingerprints) // 2, _MAX_OPENING_MESSAGES) + 1):
        if fingerprints[:length] == fingerprints[length : 2 * length]:
            return length
    return 0


def doubled_tool_work(messages: Messages) -> list[int]:
    """Tool calls and results that repeat the round just before them, to the letter and with its ids."""
    doubled = []
    last_round: set[int] = set()
    previous = None
    for position, message in enumerate(messages):
        if message.kind not in DIALOGUE:
            continue
        if not message.counts.tool_blocks:
            last_round = set()
        elif message.fingerprint in last_round:
            doubled.append(position)
        elif message.kind == REPLY and previous == RESULT:
            last_round = {message.fingerprint}
        else:
            last_round.add(message.fingerprint)
        previous = message.kind
    return doubled


def _doubled_results(messages: Messages) -> list[int]:
    """In a format with no call ids, two calls may well get the same short answer."""
    return [
        position
        for position, (first, second) in enumerate(pairwise(messages), 1)
        if second.kind == RESULT
        and first.fingerprint == second.fingerprint
        and second.counts.tokens >= _MIN_EXCHANGE_TOKENS
    ]


def _doubled(messages: Messages, places: Sequence[int], kind: int) -> list[int]:
    """The messages that follow an equal one. Pictures with no text all have the same key."""
    doubled = []
    for before, position in pairwise(places):
        first = messages[before]
        second = messages[position]
        if second.kind != kind or first.key != second.key:
            continue
        if first.fingerprint == second.fingerprint or second.key != _NO_WORDS[kind]:
            doubled.append(position)
    return doubled


def _repeated_turns(messages: Messages, places: Sequence[int], least: float) -> Copies | None:
    seen = set()
    repeated: list[list[int]] = []
    two_in_a_row = False
    last_was_repeated = False
    for turn in _turns(messages, places):
        exchange = tuple([messages[position].key for position in turn])
        if messages[turn[-1]].kind == USER or _tokens(messages, turn) < _MIN_EXCHANGE_TOKENS:
            continue
        is_repeated = exchange in seen
        if is_repeated:
            repeated.append(turn)
            two_in_a_row = two_in_a_row or last_was_repeated
        last_was_repeated = is_repeated
        seen.add(exchange)
    if not repeated or (len(repeated) < least and not two_in_a_row):
        return None
    return Copies("turn", len(repeated), sum(_tokens(messages, turn) for turn in repeated), repeated[0][0])


def _turns(messages: Messages, places: Sequence[int]) -> list[list[int]]:
    """The positions of each user message and of what answers it."""
    turns: list[list[int]] = []
    for position in places:
        if messages[position].kind == USER:
            turns.append([])
        if turns:
            turns[-1].append(position)
    return turns


def _tokens(messages: Messages, positions: Sequence[int]) -> int:
    return sum([messages[position].counts.tokens for position in positions])
