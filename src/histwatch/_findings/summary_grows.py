"""Each summary holds the last one, so compacting frees less every time."""

from msgspec import Struct

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.main_call import MainCall
from histwatch._prompt.message import REPLY
from histwatch._state.conversation import LastCall

_MIN_RISES = 3
_MIN_RISE_TOKENS = 50
_MIN_TIMES_FIRST = 2.5  # a summary may grow for a while before it reaches its own limit
_MIN_TOKENS = 500
_MAX_UNMARKED = 256


class _Summaries(Struct, frozen=True, array_like=True, gc=False):
    """A run of compactions, after each of which the summary was larger."""

    first: int  # tokens
    newest: int
    rises: int
    system_tokens: int  # of the system prompt before the first compaction
    unmarked: tuple[int, ...]  # the fingerprints of the messages that were taken for summaries


class SummaryGrows(FindingKind[_Summaries]):
    """Raised when the summary is 50 tokens larger after each of three compactions in a row, has 500 tokens,
    and is 2.5 times its first size.

    The forecast then follows the peaks of the curve.
    """

    code = "summary_grows"
    title = "The summary grows at every compaction"
    past_title = "The summary grew at every compaction"
    templates = {
        "grown": (
            "The summary [has|had] grown from {first:,} to {newest:,} tokens over {compactions} compactions."
        ),
    }
    fix = "Have the summariser rewrite the last summary within a fixed size. Do not add the new one to it."
    urgency = 325
    shown_by = "calls in a row"
    looks_at = ("cut", "edit")
    size_alarm = "rising peaks"

    def check(self, call: MainCall, memory: _Summaries | None, found: list[Evidence]) -> _Summaries | None:
        before = call.before
        if before and not call.provider_holds_history and _messages_have_left(call, before):
            memory = _with_new_summary(call, before, memory)
        if memory is None or memory.rises < _MIN_RISES:
            return memory
        if memory.newest >= max(_MIN_TIMES_FIRST * memory.first, _MIN_TOKENS):
            values: Values = {"first": memory.first, "newest": memory.newest, "compactions": memory.rises + 1}
            found.append(Evidence("grown", values, wasted_tokens=memory.newest - memory.first))
        return memory


def _with_new_summary(call: MainCall, before: LastCall, memory: _Summaries | None) -> _Summaries | None:
    system_tokens = memory.system_tokens if memory else _lasting_instructions(before)
    in_system_prompt = max(call.system.prompt.lasting_tokens - system_tokens, 0)
    unmarked = _likely_summaries(call, before, memory.unmarked if memory else ())
    tokens = in_system_prompt + max(call.snapshot.counts.summary, sum(unmarked.values()))
    if memory and tokens >= memory.newest + _MIN_RISE_TOKENS:
        return _Summaries(
            memory.first, tokens, memory.rises + 1, system_tokens, tuple(unmarked)[:_MAX_UNMARKED]
        )
    is_unchanged = memory is not None and abs(tokens - memory.newest) < _MIN_RISE_TOKENS
    if is_unchanged or not tokens:
        return memory
    return _Summaries(tokens, tokens, 0, system_tokens, tuple(unmarked)[:_MAX_UNMARKED])


def _lasting_instructions(before: LastCall) -> int:
    system = before.system.prompt
    return system.lasting_tokens - system.counts.summary


def _messages_have_left(call: MainCall, before: LastCall) -> bool:
    """Behind fixed examples, a summary that replaces every turn looks like an edit of the first turn."""
    if call.cut:
        return bool(call.cut.messages)
    return call.diff.rewound and 2 * call.snapshot.length <= before.snapshot.length


def _likely_summaries(call: MainCall, before: LastCall, earlier: tuple[int, ...]) -> dict[int, int]:
    """The tokens, by fingerprint, of the largest new message and of those that were taken for summaries."""
    sent_before = set(before.snapshot.fingerprints())
    messages = call.diff.whole or ()
    end = len(messages) - 1  # the last message is the user's
    if call.diff.holds_reply:  # and nothing from the newest reply onwards is a summary
        end = next((place for place in reversed(range(end)) if messages[place].kind == REPLY), end)
    sizes = {each.fingerprint: each.counts.said + each.counts.system for each in messages[:end]}
    new = [fingerprint for fingerprint in sizes if fingerprint not in sent_before]
    if not new:
        return {}
    largest = max(new, key=sizes.__getitem__)
    return {fingerprint: sizes[fingerprint] for fingerprint in (largest, *earlier) if fingerprint in sizes}


KIND = SummaryGrows()
