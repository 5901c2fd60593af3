"""What is wrong with a conversation, the numbers that show it, and what to do."""

from collections.abc import Iterator
from typing import NamedTuple

from histwatch._analysis.largest import block_at
from histwatch._analysis.observation import Observation, Tokens
from histwatch._analysis.progress import Progress
from histwatch._analysis.repetition import pile
from histwatch._analysis.track import Streaks, Track
from histwatch._model import Forecast, Limit

FIXES = {
    "silent_truncation": "Raise the server's context size, or trim before sending so that you choose what goes.",
    "broken_tool_pair": "Cut history between turns, and answer or remove the calls of an interrupted run.",
    "duplicated_history": "Add history in one place only: your code or the framework, not both.",
    "output_squeezed": "Compact earlier, or ask for fewer output tokens.",
    "near_limit": "Compact now, and set a watermark at 60 to 80% of the window.",
    "compaction_missing": "Check that compaction is wired into the path that makes this call, "
    "and that its trigger counts tools and system text too.",
    "repeated_content": "Inject it for one turn instead of appending it.",
    "large_block": "Store it outside the prompt, and send a reference or an extract.",
    "unbounded": "Trim or summarise history at a watermark, and declare it with watermark=.",
    "compaction_late": "Lower the watermark to 60 to 80% of the limit, so that one long turn still fits.",
    "compaction_thrash": "Compact seldom and deep: to half the watermark or less, so that many turns fit.",
    "dropped_facts": "Keep key facts in state, or have the summary carry them word for word.",
    "system_swapped": "Keep one stable system prompt, and put each stage's instructions after it.",
    "cache_busting": "Put what changes at the end of the prompt, and drop history seldom and deep.",
}

BOUNDED = ("sawtooth", "flat")
NEAR_LIMIT = 0.8
_LATE = 0.9
_UNBOUNDED_CALLS = 50
_CACHEABLE = 1_024  # the shortest prefix that providers cache
_LARGE_BLOCK = 2_000
_LARGE_TIMES_USUAL = 10
_LARGE_PROMPT = 500
# An app may compact only between turns, after seeing the usage. A new turn adds 3 to this, any other call 1.
_OVER_WATERMARK = 7


class Window(NamedTuple):
    limit: Limit | None
    used: float | None
    watermark: int | None
    forecast: Forecast | None


def follow_streaks(seen: Observation, tokens: Tokens, moved: Progress, watermark: int | None) -> Streaks:
    before = seen.before
    if before is None:
        return Streaks()
    over, uncached, plateau, summaries, swaps, swap_tokens, head_age = before.streaks
    size, trend = tokens.size, before.trend
    passed = watermark and size.total > watermark and not (moved.drop and moved.trend.shape in BOUNDED)
    over = over + (3 if moved.new_turns else 1) if passed else 0
    if _uncached(seen) > _CACHEABLE:
        uncached += 1
    elif moved.new_turns:  # a tool loop between two edits does not clear them
        uncached = 0
    stalled = (
        size.total <= before.size.total < 0.9 * tokens.sent
        and tokens.source == "reported"
        and seen.change.whole is None
        and not seen.ledger.tally.uncountable
        and sum(size.counted) > sum(before.size.counted) + 50
    )
    if moved.drop and moved.drop.summarised and moved.drop.messages:
        soon = trend.bound and trend.turns_since_drop + moved.new_turns <= 1 and trend.calls_since_drop < 4
        summaries = summaries + 1 if soon else max(summaries - 1, 1) if trend.calls_since_drop < 2 else 1
    edit = seen.head_change
    # What changes on every call under the same opening is documents, not stages.
    if edit.swapped and (edit.foreign or head_age) and seen.head.head.tally.system >= _LARGE_PROMPT:
        swaps, swap_tokens = swaps + 1, swap_tokens + size.total - tokens.parts.current
    head_age = 0 if edit.swapped else head_age + (moved.new_turns > 0)
    return Streaks(over, uncached, plateau + 1 if stalled else 0, summaries, swaps, swap_tokens, head_age)


def compaction_is_missing(streaks: Streaks) -> bool:
    return streaks.over_watermark >= _OVER_WATERMARK


def detect(
    seen: Observation, tokens: Tokens, moved: Progress, window: Window, streaks: Streaks, lost_facts: int
) -> list[tuple[str, str]]:
    """Each finding's code and evidence."""
    found = [
        *_of_the_window(seen, tokens, moved, window, streaks),
        *_of_the_content(seen, tokens, moved),
        *_of_the_edits(seen, moved, streaks),
    ]
    if lost_facts:
        evidence = f"Codes, addresses or numbers that the user gave have left the prompt: {lost_facts}."
        found.append(("dropped_facts", evidence))
    return found


def _of_the_window(
    seen: Observation, tokens: Tokens, moved: Progress, window: Window, streaks: Streaks
) -> Iterator[tuple[str, str]]:
    total, (limit, used, watermark, forecast) = tokens.size.total, window
    if tokens.truncated or streaks.plateau >= 3:
        yield (
            "silent_truncation",
            f"About {tokens.sent:,} tokens were sent, and the provider counted {total:,}.",
        )
    if compaction_is_missing(streaks):
        yield (
            "compaction_missing",
            (f"The input is {total:,} tokens and still climbs past the watermark of {watermark:,}."),
        )
    if limit is None or used is None:
        return
    cap, reserved = limit.input_cap, seen.prompt.request.max_output or 0
    if used >= NEAR_LIMIT:
        output = f" and {reserved:,} reserved for output" if reserved else ""
        yield "near_limit", f"{total:,} input tokens{output} take {used:.0%} of the {cap:,}-token window."
    if reserved and total + reserved > limit.window:
        yield (
            "output_squeezed",
            (
                f"{total:,} input tokens and {reserved:,} requested for output "
                f"exceed the window of {limit.window:,}."
            ),
        )
    trend = moved.trend
    if forecast and forecast.calls_left <= _UNBOUNDED_CALLS and trend.shape != "unknown" and not watermark:
        part = f", mostly {trend.part.replace('_', ' ')}" if trend.part else ""
        yield (
            "unbounded",
            (
                f"Nothing bounds the input. It grows by {trend.per_call:,.0f} tokens a call{part}, "
                f"and about {forecast.calls_left} more calls fit in {cap:,} tokens."
            ),
        )
    if moved.drop and moved.drop.tokens_before > _LATE * cap:
        before = moved.drop.tokens_before
        yield (
            "compaction_late",
            f"History was dropped only at {before:,} tokens, {before / cap:.0%} of the limit.",
        )
    elif watermark and watermark > _LATE * cap and seen.before:
        yield (
            "compaction_late",
            f"The watermark of {watermark:,} tokens is {watermark / cap:.0%} of the limit.",
        )


def _of_the_content(seen: Observation, tokens: Tokens, moved: Progress) -> Iterator[tuple[str, str]]:
    added, body, edit = seen.change.added, seen.ledger.tally, seen.head_change
    if body.pairing and not seen.held:
        yield (
            "broken_tool_pair",
            (f"The {body.tool_blocks} tool calls and results in the prompt do not all pair up by id."),
        )
    if moved.duplicates:
        yield "duplicated_history", f"Turns that are in the prompt a second time: {moved.duplicates}."
    elif tokens.quoted_replies > 1 and seen.change.related and not seen.held and not seen.change.dropped:
        yield (
            "duplicated_history",
            (
                f"The newest message ({tokens.parts.current:,} tokens) quotes {tokens.quoted_replies} or more "
                "replies that are in the history too."
            ),
        )
    if piled := pile(seen.ledger, added):
        share = min(piled.tokens / max(body.tokens, 1), 1)
        yield (
            "repeated_content",
            (
                f"{piled.what} is in the prompt {piled.copies} times ({piled.tokens:,} tokens, {share:.0%} of growth)."
            ),
        )
    elif edit.piled_copies >= 3:
        yield (
            "repeated_content",
            (
                f"One sentence has been added to the system prompt {edit.piled_copies} times "
                f"({edit.piled_tokens:,} tokens)."
            ),
        )
    if (
        seen.before
        and added
        and body.tokens >= _LARGE_BLOCK
        and (evidence := _large_block(seen, seen.before))
    ):
        yield "large_block", evidence


def _large_block(seen: Observation, before: Track) -> str | None:
    change, start = seen.change, len(seen.prompt.body) - len(seen.change.added)
    size, position = max([(e.tally.tokens - e.tally.retrieval, i) for i, e in enumerate(change.added, start)])
    if size < _LARGE_BLOCK or change.rewrote_tail or not change.related:
        return None
    steps = sorted(before.trend.steps)
    usual = steps[len(steps) // 2] if steps and not before.trend.sliding else 0
    usual = max(usual, 2 * before.ledger.tally.tokens // max(before.ledger.length, 1), 1)
    if size < _LARGE_TIMES_USUAL * usual:
        return None
    block = block_at(seen.prompt, position, size)
    whose = f"{block.role}, {block.tool}" if block.tool else block.role
    return f"Message {block.position} ({whose}) has {size:,} tokens, where a call usually adds {usual:,}."


def _of_the_edits(seen: Observation, moved: Progress, streaks: Streaks) -> Iterator[tuple[str, str]]:
    if streaks.summaries >= 4 and moved.drop:
        yield (
            "compaction_thrash",
            f"The summary was rewritten {streaks.summaries} times in about as many turns.",
        )
    if streaks.uncached >= 3 and (uncached := _uncached(seen)) > _CACHEABLE:
        where = "the system prompt" if seen.head.head.digest != _digest_before(seen) else "early history"
        yield (
            "cache_busting",
            (
                f"On {streaks.uncached} calls running, a change to {where} put repeated tokens "
                f"out of the cache's reach: {uncached:,} this time."
            ),
        )
    if streaks.swaps >= 2 and seen.head_change.swapped:
        yield (
            "system_swapped",
            (
                f"The system prompt (now {seen.head.head.tally.tokens:,} tokens) was replaced {streaks.swaps} times. "
                f"Those calls sent {streaks.swap_tokens:,} tokens that no cache could serve."
            ),
        )


def _digest_before(seen: Observation) -> int | None:
    return seen.before.head.head.digest if seen.before else None


def _uncached(seen: Observation) -> int:
    """Tokens that were sent before, and now follow an edit."""
    if seen.held or seen.head.head.digest == _digest_before(seen):
        return seen.change.uncached
    resent = seen.ledger.tally.tokens - sum([entry.tally.tokens for entry in seen.change.added])
    return seen.head_change.uncached + resent
