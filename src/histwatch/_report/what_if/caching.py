"""Bill a simulated call as the recorded ones were billed, so that all costs are on one basis."""

from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._findings import MIN_CACHED_TOKENS
from histwatch._record import CallRecord
from histwatch._report import prices
from histwatch._report.what_if.policies import SimulatedCall


@dataclass(frozen=True)
class CacheUse:
    """How one conversation used the provider's cache."""

    read_share: float  # of the tokens that could be read from it
    written_share: float  # of the tokens that were not read from it

    def usage(self, call: SimulatedCall) -> prices.Usage:
        cached = round(self.read_share * _readable(call.unchanged_tokens, call.input_tokens))
        written = round(self.written_share * (call.input_tokens - cached))
        # A hosted search is billed for its further passes under every policy.
        passes = prices.usage_of(call.record).input - call.record.prompt_size
        return prices.Usage(
            input=call.input_tokens + passes, cached=cached, written=written, output=call.output_tokens
        )


def cache_use(calls: Sequence[CallRecord]) -> CacheUse:
    readable = 0
    tokens_before = 0
    for call in calls:
        unchanged = tokens_before
        if call.compaction:  # only what stands before the history is as it was
            unchanged = min(unchanged, call.prompt_size - call.parts.history - call.parts.current)
        readable += _readable(unchanged, call.prompt_size)
        tokens_before = call.prompt_size
    read = sum(call.cached_tokens or 0 for call in calls)
    written = sum(call.cache_written_tokens or 0 for call in calls)
    not_read = sum(call.prompt_size for call in calls) - read
    return CacheUse(read_share=_share(read, readable), written_share=_share(written, not_read))


def _readable(unchanged_tokens: int, input_tokens: int) -> int:
    return min(unchanged_tokens, input_tokens) if unchanged_tokens >= MIN_CACHED_TOKENS else 0


def _share(part: int, whole: int) -> float:
    return min(part / whole, 1.0) if whole > 0 else 0.0
