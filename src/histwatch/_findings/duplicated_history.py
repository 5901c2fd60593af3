"""Two places add the same history to the prompt."""

from collections.abc import Iterator
from dataclasses import dataclass

from histwatch._findings._echoes import Echo, echo_in
from histwatch._findings._kind import Evidence, FindingKind, counted
from histwatch._follow.duplicates import (
    Copies,
    copies_in,
    doubled_opening,
    doubled_tool_work,
    may_have_copies,
)
from histwatch._follow.last_call import LastCall
from histwatch._follow.quotes import is_held, phrases_in_system_prompt
from histwatch._follow.snapshot import count_runs, dialogue_of
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.largest import number_of
from histwatch._prompt.message import DIALOGUE, REPLY, USER, is_call_id

_MIN_ECHOED_TURNS = 3  # one is a double click
_MIN_DOUBLED_CALLS = 2
_MIN_QUOTED_REPLIES = 2
_ONLY_NEW = "The provider already has the history. Send only the new messages, or stop naming its last reply."


@dataclass(slots=True)
class _Seen:
    copies: Copies | None
    opening: Copies | None  # of the first messages, which the app has put in front again
    echoed_turns: int  # in a row, whose newest message was sent twice
    echo: Echo | None  # in this call


class DuplicatedHistory(FindingKind[_Seen]):
    code = "duplicated_history"
    title = "History is sent twice"
    raised_when = (
        "A quarter of the turns, or two in a row, are in the prompt twice; the first messages are put in "
        "front again; two replies, two tool results, two tool calls with their results or three user "
        "messages are each followed by a copy; the newest message or reply is sent twice on three turns in a "
        "row; the newest message or the system prompt quotes replies that are also in the history; or a "
        "request resends history that the provider holds."
    )
    fix = "Add the history in one place only: your code or the framework, not both."
    urgency = 300

    def remember(self, call: MainCall, memory: _Seen | None) -> _Seen | None:
        copies = None
        if (memory and memory.copies) or may_have_copies(call.diff.added, call.diff.whole):
            copies = copies_in(call.diff.whole or call.snapshot.messages())
            copies = copies or _tool_work_twice(call, is_known=bool(memory and memory.copies))
        echoed = memory.echoed_turns if memory else 0
        echo = echo_in(call.prompt) if echoed or call.position.new_turns else None
        if call.position.new_turns:
            echoed = echoed + 1 if echo else 0
        opening = _opening_in_front_again(call, memory.opening if memory else None)
        return _Seen(copies, opening, echoed, echo) if copies or opening or echoed else None

    def check(self, call: MainCall, memory: _Seen | None) -> Iterator[Evidence]:
        evidence = _in_prompt(call, memory) if memory else None
        if evidence is None and call.before:
            evidence = (
                _held_by_provider(call, call.before) or _quoted(call) or _in_system_prompt(call, call.before)
            )
        if evidence is None:
            return
        if evidence.fix is None and call.scope.owner:
            evidence.fix = (
                f"{self.fix} If {call.scope.owner} keeps the history, give it only the new message."
            )
        yield evidence


def _opening_in_front_again(call: MainCall, known: Copies | None) -> Copies | None:
    """One copy is enough here, because a user cannot add a message at the start of the history."""
    messages = call.diff.whole
    if messages is None:
        return known
    if call.before is None or call.provider_holds_history:
        return None
    end = len(messages) - len(call.diff.added)
    length = doubled_opening([message.fingerprint for message in messages[:end]])
    if not length or messages[0].kind not in DIALOGUE:
        return None
    if known is None and (call.diff.removed or doubled_opening(call.before.snapshot.fingerprints())):
        return None  # the user had said it twice
    return Copies("message", length, sum(message.counts.tokens for message in messages[:length]), length)


def _in_prompt(call: MainCall, seen: _Seen) -> Evidence | None:
    if copies := seen.copies or seen.opening:
        number = number_of(call.prompt, copies.first)
        return Evidence(
            f"The prompt has a second copy of {counted(copies.count, copies.of)} ({copies.tokens:,} tokens). "
            f"The first copy is message {number}.",
            position=number,
            wasted_tokens=copies.tokens,
        )
    if seen.echoed_turns < _MIN_ECHOED_TURNS or seen.echo is None:
        return None
    return Evidence(
        f"{seen.echo.subject} was sent twice on {seen.echoed_turns} turns in a row.",
        position=number_of(call.prompt, seen.echo.position),
        wasted_tokens=seen.echo.tokens,
    )


def _tool_work_twice(call: MainCall, is_known: bool) -> Copies | None:
    """A model may repeat its call. But the call then has a new id, no id, or the one id of all calls."""
    if not call.snapshot.counts.tool_blocks or not (is_known or count_runs(REPLY, call.diff.added) > 1):
        return None
    messages = call.diff.whole or call.snapshot.messages()
    places = doubled_tool_work(messages)
    calls = [each for place in places for each in call.prompt.at(place).message.tool_calls]
    if len({each.id for each in calls if is_call_id(each.id)}) < _MIN_DOUBLED_CALLS:
        return None
    tokens = sum(messages[place].counts.tokens for place in places)
    return Copies("tool message", len(places), tokens, places[0])


def _held_by_provider(call: MainCall, before: LastCall) -> Evidence | None:
    """A chained request has the last call's question and an answer again."""
    if call.prompt.request.history != "chained" or before.reply.failed or not call.position.follows_last:
        return None
    sent = dialogue_of(call.diff.added)
    replies = [place for place, message in enumerate(sent) if message.kind == REPLY]
    questions = [message.key for message in before.snapshot.messages() if message.kind == USER]
    if not replies or not questions:
        return None
    again = sent[: replies[-1] + 1]
    if all(message.key != questions[-1] for message in again):
        return None
    tokens = sum(message.counts.tokens for message in again)
    return Evidence(
        f"The request has {counted(len(again), 'message')} ({tokens:,} tokens) that the provider holds too.",
        position=number_of(call.prompt, 0),
        wasted_tokens=tokens,
        fix=_ONLY_NEW,
    )


def _quoted(call: MainCall) -> Evidence | None:
    """A user may quote one reply. Several, in a prompt that still has its history, come from the app."""
    if call.quoted.count < _MIN_QUOTED_REPLIES or call.provider_holds_history:
        return None
    if not call.diff.related or call.diff.removed:
        return None
    tokens = call.size.parts.current
    return Evidence(
        f"The newest message ({tokens:,} tokens) quotes {call.quoted.count} or more "
        "replies that are also in the history.",
        position=number_of(call.prompt, len(call.prompt.items) - 1),
        wasted_tokens=max(tokens - call.prompt.counter.text(call.quoted.text_after), 0),
    )


def _in_system_prompt(call: MainCall, before: LastCall) -> Evidence | None:
    """The app writes the chat into the system prompt, and sends it as messages too."""
    if not call.system_changed or call.provider_holds_history or call.diff.removed:
        return None
    system = call.system.prompt.counts
    if not call.diff.holds_reply or system.tokens - before.system.prompt.counts.tokens < before.size.output:
        return None
    phrases = set(phrases_in_system_prompt(call.prompt))
    newest = list(before.links.exchanges)[-_MIN_QUOTED_REPLIES:]
    if sum(is_held(exchange.phrases, phrases) for exchange in newest) < _MIN_QUOTED_REPLIES:
        return None
    beside_instructions = system.tokens - system.system + call.system.changing_tokens
    return Evidence(
        f"The system prompt ({system.tokens:,} tokens) quotes the newest replies, "
        "which are also in the history.",
        position=1,
        wasted_tokens=min(beside_instructions, before.snapshot.counts.tokens + before.size.output),
        fix="Send the history as messages or in the system prompt, not as both.",
    )


KIND = DuplicatedHistory()
