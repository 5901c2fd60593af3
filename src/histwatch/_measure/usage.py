"""What the provider's count of a call's input means. It is not always the size of the prompt."""

from typing import Literal

from histwatch._follow.compare import ComparedCall
from histwatch._prompt.message import REPLY

Meaning = Literal[
    "absent",
    "prompt",
    "truncated prompt",
    "all passes",  # a hosted tool made the model read the prompt several times
    "without cached tokens",  # which it reports beside the count
    "only what is new",  # and it does not say how much it had cached
]

# A count below this share of ours is not of the whole prompt. No other vocabulary explains it.
_LOW_SHARE_OWN_VOCABULARY = 0.8
_LOW_SHARE_OTHER_VOCABULARY = 0.55
_MIN_MISSING_TOKENS = 256

# Two counts of the same text agree this well, beside the tokens that frame a request.
_AGREEMENT_OWN_VOCABULARY = 0.1
_AGREEMENT_OTHER_VOCABULARY = 0.25
_FRAMING_TOKENS = 24


def meaning_of_usage(call: ComparedCall, sent: int, schemas: int, ratio: float) -> Meaning:
    """`sent` and `schemas` add up to our calibrated count, and `ratio` is its calibration."""
    reported = call.reply.input_tokens
    if not reported:
        return "absent"
    if call.reply.input_is_sum:
        return "all passes"
    if reported >= sent or not can_show_truncation(call):
        return "prompt"

    is_low = _is_far_below(call, reported, sent)
    cached = call.reply.cached_tokens
    if (
        cached
        and (is_low or _did_not_rise(call, reported))
        and _agree(call, reported + cached, sent + schemas)
    ):
        return "without cached tokens"
    limit = call.prompt.request.limit
    if limit and reported <= limit < sent and not _agree(call, sent, limit):
        return "truncated prompt"  # it cannot have fitted into the window that the request itself sets
    if not cached and (is_low or _did_not_rise(call, reported)) and _is_only_new(call, reported, sent, ratio):
        return "only what is new"
    return "truncated prompt" if is_low else "prompt"


def can_show_truncation(call: ComparedCall) -> bool:
    """Whether the provider's count should be at least ours."""
    if call.prompt.request.provider_may_trim or call.reply.shortened or call.provider_holds_history:
        return False
    return not (call.system.prompt.counts.uncountable or call.snapshot.counts.uncountable)


def _is_far_below(call: ComparedCall, reported: int, sent: int) -> bool:
    share = _LOW_SHARE_OWN_VOCABULARY if call.prompt.counter.exact else _LOW_SHARE_OTHER_VOCABULARY
    return reported < min(share * sent, sent - _MIN_MISSING_TOKENS)


def _did_not_rise(call: ComparedCall, reported: int) -> bool:
    """The prompt only grew, and its count is below the last prompt's size."""
    if call.before is None or call.diff.whole is not None or call.system_changed:
        return False
    earlier = call.before.size
    return reported < earlier.total and bool(call.diff.added)


def _is_only_new(call: ComparedCall, reported: int, sent: int, ratio: float) -> bool:
    """Whether the count is that of the prompt's end, from a place up to which a server may have it cached."""
    if _agree(call, reported, sent):  # it could as well be the count of the whole prompt
        return False
    added = call.diff.added
    new = sum([message.counts.tokens for message in added])
    own_reply = added[0].counts.tokens if added and added[0].kind == REPLY else 0
    ends = (new, new - own_reply, new + call.diff.uncached_tokens, call.snapshot.counts.tokens)
    # The start before such a place must also be large enough to explain what the count lacks.
    largest_end = sent - (sent - reported) / 2
    return any(_agree(call, reported, round(ratio * end)) for end in ends if 0 < ratio * end <= largest_end)


def _agree(call: ComparedCall, first: int, second: int) -> bool:
    share = _AGREEMENT_OWN_VOCABULARY if call.prompt.counter.exact else _AGREEMENT_OTHER_VOCABULARY
    return abs(first - second) <= share * second + _FRAMING_TOKENS
