"""Two places add the same history to the prompt."""

from collections.abc import Sequence

from msgspec import Struct

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._follow.duplicates import (
    Copies,
    copies_in,
    doubled_opening,
    doubled_tool_work,
    may_have_copies,
)
from histwatch._measure.blocks import number_of
from histwatch._measure.main_call import MainCall
from histwatch._prompt.message import DIALOGUE, REPLY, USER, ParsedMessage, english_length, is_call_id
from histwatch._prompt.phrases import is_held, phrases_in_system_prompt
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import LastCall
from histwatch._state.snapshot import MessageSnapshot, count_runs, dialogue_of

_MIN_ECHOED_TURNS = 3  # one is a double click
_MIN_ECHO_CHARS = 16  # people do say "no no" and "好的好的"
_MAX_LABEL_CHARS = 80  # of a time or a speaker's name, before one of the copies
_MIN_DOUBLED_CALLS = 2
_MIN_QUOTED_REPLIES = 2
_ONLY_NEW = "The provider already has the history. Send only the new messages, or stop naming its last reply."


class _Seen(Struct, frozen=True, array_like=True, gc=False):
    has_copies: bool
    opening: Copies | None  # of the first messages, which the app has put in front again
    echoed_turns: int  # in a row, whose newest message was sent twice


_NOTHING = _Seen(has_copies=False, opening=None, echoed_turns=0)


class _Echo(Struct):
    """The newest user message or the last reply, sent twice."""

    template: str
    position: int
    tokens: int  # of the copy


class DuplicatedHistory(FindingKind[_Seen]):
    """Raised when a quarter of the turns, or two in a row, are in the prompt twice; the first messages are
    put in front again; two replies, two tool results, two tool calls with their results or three user
    messages are each followed by a copy; the newest message or reply is sent twice on three turns in a row;
    the newest message or the system prompt quotes replies that are also in the history; or a request
    resends history that the provider holds.
    """

    code = "duplicated_history"
    title = "History is sent twice"
    past_title = "History was sent twice"
    templates = {
        "copies": (
            "The prompt [has|had] a second copy of {copies:,} {of}(s) ({tokens:,} tokens). "
            "The first copy [is|was] message {position}."
        ),
        "newest twice": "The newest message was sent twice on {turns} turns in a row.",
        "reply twice": "The last reply was sent twice on {turns} turns in a row.",
        "held": (
            "The request [has|had] {messages:,} message(s) ({tokens:,} tokens) "
            "that the provider [holds|held] too."
        ),
        "quoted": (
            "The newest message ({tokens:,} tokens) [quotes|quoted] {replies} or more replies "
            "that [are|were] also in the history."
        ),
        "in system prompt": (
            "The system prompt ({tokens:,} tokens) [quotes|quoted] the newest replies, "
            "which [are|were] also in the history."
        ),
    }
    fix = "Add the history in one place only: your code or the framework, not both."
    urgency = 300

    def check(self, call: MainCall, memory: _Seen | None, found: list[Evidence]) -> _Seen | None:
        if memory is None and _is_a_plain_turn(call):
            return None
        before = memory or _NOTHING
        copies = None
        if before.has_copies or may_have_copies(call.diff.added, call.diff.whole):
            copies = copies_in(call.diff.whole or call.snapshot.messages())
            copies = copies or _tool_work_twice(call, is_known=before.has_copies)
        opening = before.opening
        if call.diff.whole is not None:
            opening = _opening_in_front_again(call, call.diff.whole, opening)
        echoed = before.echoed_turns
        echo = _echo_in(call.prompt) if echoed or call.position.new_turns else None
        if call.position.new_turns:
            echoed = echoed + 1 if echo else 0

        if shown := copies or opening:
            evidence: Evidence | None = _copied(call, shown)
        elif echo and echoed >= _MIN_ECHOED_TURNS:
            position = number_of(call.prompt, echo.position)
            evidence = Evidence(
                echo.template, {"turns": echoed}, position=position, wasted_tokens=echo.tokens
            )
        else:
            evidence = _in_another_form(call)
        if evidence:
            if evidence.fix is None and call.scope.owner:
                evidence.fix = (
                    f"{self.fix} If {call.scope.owner} keeps the history, give it only the new message."
                )
            found.append(evidence)
        return _Seen(copies is not None, opening, echoed) if copies or opening or echoed else None


def _is_a_plain_turn(call: MainCall) -> bool:
    """It only adds one reply and one question, and neither holds other text of the chat."""
    added = call.diff.added
    if call.diff.whole is not None or call.system_changed or call.quoted.count or len(added) != 2:
        return False
    if added[0].kind != REPLY or added[1].kind != USER:
        return False
    prompt = call.prompt
    last = len(prompt.items) - 1
    return not (_doubled_half(prompt.message(last - 1).text) or _doubled_half(prompt.message(last).text))


def _opening_in_front_again(
    call: MainCall, messages: Sequence[MessageSnapshot], known: Copies | None
) -> Copies | None:
    """One copy is enough here, because a user cannot add a message at the start of the history."""
    if call.before is None or call.provider_holds_history:
        return None
    end = len(messages) - len(call.diff.added)
    length = doubled_opening([message.fingerprint for message in messages[:end]])
    if not length or messages[0].kind not in DIALOGUE:
        return None
    if known is None and (call.diff.removed or doubled_opening(call.before.snapshot.fingerprints())):
        return None  # the user had said it twice
    return Copies("message", length, sum(message.counts.tokens for message in messages[:length]), length)


def _copied(call: MainCall, copies: Copies) -> Evidence:
    number = number_of(call.prompt, copies.first)
    values: Values = {"copies": copies.count, "of": copies.of, "tokens": copies.tokens, "position": number}
    return Evidence("copies", values, position=number, wasted_tokens=copies.tokens)


def _echo_in(prompt: Prompt) -> _Echo | None:
    later = None  # the position of the user message after this one
    for position in reversed(range(len(prompt.items))):
        parsed = prompt.at(position)
        if parsed.kind not in (USER, REPLY):
            continue
        if half := _doubled_half(parsed.message.text):
            template = "newest twice" if parsed.kind == USER else "reply twice"
            return _Echo(template, position, prompt.counter.text(half))
        if parsed.kind == REPLY:
            break
        if not parsed.message.text:
            continue
        if later is not None:
            if not _say_the_same(parsed, prompt.at(later)):
                break
            return _Echo("newest twice", later, prompt.counter.message(prompt.at(later).message))
        later = position
    return None


def _doubled_half(text: str) -> str | None:
    """Clients join two messages of one role into one."""
    middle = len(text) // 2
    if text[:4] not in text[middle : middle + 6]:  # this spares most texts a copy
        return None
    half = text[:middle].strip()
    return half if half == text[middle:].strip() and english_length(half) >= _MIN_ECHO_CHARS else None


def _say_the_same(first: ParsedMessage, second: ParsedMessage) -> bool:
    if first.key == second.key:
        return True
    bare, labelled = sorted((first.message.text, second.message.text), key=len)
    has_short_label = len(labelled) - len(bare) <= _MAX_LABEL_CHARS
    return has_short_label and english_length(bare) >= _MIN_ECHO_CHARS and labelled.endswith(bare)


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


def _in_another_form(call: MainCall) -> Evidence | None:
    """The other copy is with the provider, in the newest message or in the system prompt."""
    if call.before is None:
        return None
    if call.provider_holds_history:
        return _held_by_provider(call, call.before)
    if call.diff.removed:
        return None
    # A user may quote one reply. Several, in a prompt that still has its history, come from the app.
    if call.quoted.count >= _MIN_QUOTED_REPLIES and call.diff.related:
        return _quoted(call)
    return _in_system_prompt(call, call.before) if call.system_changed else None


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
        "held",
        {"messages": len(again), "tokens": tokens},
        position=number_of(call.prompt, 0),
        wasted_tokens=tokens,
        fix=_ONLY_NEW,
    )


def _quoted(call: MainCall) -> Evidence:
    tokens = call.size.parts.current
    return Evidence(
        "quoted",
        {"tokens": tokens, "replies": call.quoted.count},
        position=number_of(call.prompt, len(call.prompt.items) - 1),
        wasted_tokens=max(tokens - call.prompt.counter.text(call.quoted.text_after), 0),
    )


def _in_system_prompt(call: MainCall, before: LastCall) -> Evidence | None:
    """The app writes the chat into the system prompt, and sends it as messages too."""
    system = call.system.prompt.counts
    if not call.diff.holds_reply or system.tokens - before.system.prompt.counts.tokens < before.size.output:
        return None
    phrases = set(phrases_in_system_prompt(call.prompt))
    newest = list(before.links.exchanges)[-_MIN_QUOTED_REPLIES:]
    if sum(is_held(exchange.phrases, phrases) for exchange in newest) < _MIN_QUOTED_REPLIES:
        return None
    beside_instructions = system.tokens - system.system + call.system.inferred.tokens
    return Evidence(
        "in system prompt",
        {"tokens": system.tokens},
        position=1,
        wasted_tokens=min(beside_instructions, before.snapshot.counts.tokens + before.size.output),
        fix="Send the history as messages or in the system prompt, not as both.",
    )


KIND = DuplicatedHistory()
