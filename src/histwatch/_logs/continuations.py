"""Finds the log that another one continues, as each request of a chat continues the one before."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from histwatch._formats.logged_messages import is_reply
from histwatch._model import Message

_MAX_CANDIDATES = 8  # of the latest logs that end alike; many chats have the same opening
_MAX_MISSED_REPLIES = 32  # between two logs, as when an app saves its messages only after a long tool loop


@dataclass(frozen=True, slots=True)
class ReplyRun:
    """The messages of one reply."""

    start: int
    messages: tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Link:
    earlier: int  # the position of the log that is continued
    reply: ReplyRun  # in the later log, the reply to the earlier one's request


class Dialogue:
    """A log's messages. Apps often change the system prompt and the newest input, but seldom a reply."""

    def __init__(self, messages: Sequence[Message], has_response: bool) -> None:
        self.messages = messages
        self.is_answered = is_reply(messages[-1]) and len(messages) > 1 and not has_response

    @property
    def answers(self) -> list[ReplyRun]:
        """A greeting that opens the log answers no call."""
        runs = []
        start = 0
        for position, message in enumerate([*self.messages, Message("user")]):
            if not is_reply(message):
                if 0 < start < position:
                    runs.append(ReplyRun(start, tuple(self.messages[start:position])))
                start = position + 1
        return runs

    @cached_property
    def has_history(self) -> bool:
        return len(self.answers) > self.is_answered


@dataclass(frozen=True, slots=True, eq=False)
class _Request:
    """Hashes of what a log shows was sent."""

    position: int
    replies: Sequence[int]
    last_input: int
    answer: int | None  # if the log has the reply too


def links_between(dialogues: Sequence[Dialogue], ids: Sequence[str | None]) -> dict[int, Link]:
    """By the position of each log that continues an earlier one. A log is continued only once."""
    links = {}
    # By id and by last reply. Also by last input, because a window may drop every earlier reply.
    waiting: defaultdict[tuple[str | None, int], list[_Request]] = defaultdict(list)

    for position, (dialogue, id) in enumerate(zip(dialogues, ids, strict=True)):
        answers = dialogue.answers
        replies = [hash(answer.messages) for answer in answers]
        own_answer = replies.pop() if dialogue.is_answered and replies else None

        for count in reversed(range(len(replies))[-_MAX_MISSED_REPLIES:]):
            last_input = hash(dialogue.messages[answers[count].start - 1])
            wanted = _Request(position, replies[:count], last_input, replies[count])
            if earlier := _best_match(wanted, waiting[id, _endings(wanted)[0]][-_MAX_CANDIDATES:]):
                links[position] = Link(earlier.position, answers[count])
                for ending in _endings(earlier):
                    waiting[id, ending].remove(earlier)
                break

        end = len(dialogue.messages) if own_answer is None else answers[-1].start
        request = _Request(position, replies, hash(dialogue.messages[end - 1]), own_answer)
        for ending in _endings(request):
            waiting[id, ending].append(request)
    return links


def _endings(request: _Request) -> list[int]:
    return [*request.replies[-1:], request.last_input]


def _best_match(wanted: _Request, candidates: Sequence[_Request]) -> _Request | None:
    """`wanted` is a request as a later log shows it: some of its messages may be gone."""
    matches = []
    for candidate in candidates:
        if _is_left_of(wanted.replies, candidate.replies) and candidate.answer in (None, wanted.answer):
            matches.append(candidate)
    if same_input := [match for match in matches if match.last_input == wanted.last_input]:
        return same_input[-1]
    return matches[0] if len(matches) == 1 else None  # many users may have got the same fixed replies


def _is_left_of(kept: Sequence[int], whole: Sequence[int]) -> bool:
    """Whether dropping some of `whole` gives `kept`. A window may keep the start as well as the end."""
    rest = iter(whole)
    return all(reply in rest for reply in kept)
