"""What the page says and draws, cut down so that it stays under 10 MB, of which plotly.js is half."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from histwatch._report import drawing, wording
from histwatch._report.conversations import Conversation, Conversations
from histwatch._report.rejoin import room_after
from histwatch._report.totals import Totals

MAX_CONVERSATIONS = 500
_MAX_POINTS = 25_000  # in all
_MAX_POINTS_EACH = 600
_MAX_EVIDENCE = 400  # characters
_FINDINGS_EACH = 5
_SPARK_POINTS = 24


class Tile(NamedTuple):
    label: str
    value: str
    note: str


class Verdict(NamedTuple):
    tone: wording.Tone
    headline: str
    tiles: list[Tile]
    unjudged: list[Conversation]  # they climb towards an unknown limit


def verdict(conversations: Conversations, totals: Totals) -> Verdict:
    """The top of the page. Each tile gives what is most common, but the turns left give the worst."""
    several = len(conversations) > 1

    def among(number: int) -> str:
        some = "all" if number == len(conversations) else f"{number:,} of"
        return f" In {some} {len(conversations):,} conversations." if several else ""

    (manager, mode), managed = Counter((wording.manager(c), c.last.mode) for c in conversations).most_common(
        1
    )[0]
    shapes = Counter(c.shape for c in conversations if c.shape != "unknown") or totals.shapes
    shape, shaped = shapes.most_common(1)[0]
    parts = Counter(filter(None, map(wording.growing_part, conversations)))
    if parts:
        part, number = parts.most_common(1)[0]
        growing = sorted((c for c in conversations if wording.growing_part(c) == part), key=_pace)
        typical = f"{'Typically ' if number > 1 else ''}{wording.slope(growing[len(growing) // 2])}."
        grows = Tile("The part that grows", _capital(part), typical + among(number))
    else:
        grows = Tile("The part that grows", "None so far", "No conversation is climbing.")
    nearest = min(conversations, key=lambda c: c.nearness)
    unjudged = [c for c in conversations if c.growth.unbounded and c.last.window_limit is None]
    if unjudged and nearest.calls_left is None:
        nearest = unjudged[0]
    left, why = wording.outlook(nearest)
    if several:
        why += f" Worst case: {wording.name(nearest.id, 40)}."
    if unjudged and nearest is not unjudged[0]:
        why += f" Left out: {wording.count(len(unjudged), 'conversation')} with no known limit."
    tiles = [
        Tile(
            "Who manages the history",
            manager if mode == "A" and " " not in manager else _capital(manager),
            f"Mode {mode}.{among(managed)}",
        ),
        Tile("The shape", _capital(shape), f"{_capital(wording.SHAPES[shape])}.{among(shaped)}"),
        grows,
        Tile("Turns left", _capital(left.removesuffix(" left")), why),
    ]
    return Verdict(*_headline(conversations), tiles, unjudged)


def _headline(conversations: Conversations) -> tuple[wording.Tone, str]:
    def say(number: int, singular: str, plural: str) -> str:
        if number == len(conversations):
            return (
                f"This conversation {singular}." if number == 1 else f"All {number:,} conversations {plural}."
            )
        return f"{number:,} of {len(conversations):,} conversations {singular if number == 1 else plural}."

    if number := sum(any(call.status == "overflow" for call in c.calls) for c in conversations):
        return "bad", say(number, "has hit the model's limit", "have hit the model's limit")
    if number := sum(c.last.status == "near_limit" for c in conversations):
        return "bad", say(number, "is close to the model's limit", "are close to the model's limit")
    if number := sum(c.growth.unbounded for c in conversations):
        return "warn", say(number, "grows with nothing to stop it", "grow with nothing to stop them")
    if number := sum(bool(c.findings) for c in conversations):
        return "warn", say(number, "has something to fix", "have something to fix")
    if number := sum(c.bounded for c in conversations):
        return "good", say(number, "keeps its history bounded", "keep their history bounded")
    return "neutral", "Nothing is wrong so far, but no history has been trimmed or compacted yet."


def details(conversations: Conversations) -> list[dict[str, Any]]:
    shown = conversations[:MAX_CONVERSATIONS]
    most = _points_each([len(c.calls) for c in shown])
    return [_detail(conversation, most) for conversation in shown]


def _points_each(lengths: Sequence[int]) -> int:
    most = _MAX_POINTS_EACH
    while sum(min(length, most) for length in lengths) > _MAX_POINTS:
        most = most * 9 // 10
    return most


def _detail(c: Conversation, most_points: int) -> dict[str, Any]:
    last, indexes = c.last, drawing.peaks(c.calls, most_points)
    calls = [c.calls[i] for i in indexes]
    # Sampling or a time filter may have left calls out; they keep their place on the axis.
    places = [c.calls[0].call or 1]
    for call in c.calls[1:]:
        places.append(max(places[-1] + 1, call.call or 0))
    compactions = [i for i, call in enumerate(c.calls) if call.compaction]
    big = [(i, block) for i, block in c.largest if i and block.tokens >= _big_block(c)]
    left, why = wording.outlook(c)
    spark = [c.calls[i].input_tokens for i in drawing.peaks(c.calls, _SPARK_POINTS)]
    return {
        "id": wording.name(c.id),
        "model": wording.name(last.model),
        "tone": wording.tone(c),
        "shape": c.shape,
        "manager": f"{wording.manager(c)} (mode {last.mode})",
        "slope": wording.slope(c),
        "pace": round(_pace(c)) if c.growth.per_call is not None else None,
        "part": wording.growing_part(c),
        "left": _capital(left),
        "why": why,
        "calls": len(c.calls),
        "sideCalls": len(c.side_calls),
        "rejoined": c.rejoined,
        "limit": last.window_limit,
        "watermark": last.watermark,
        "forecast": _forecast(c),
        "spark": " ".join(
            f"{96 * i // max(len(spark) - 1, 1)},{22 - 20 * size // max(*spark, 1)}"
            for i, size in enumerate(spark)
        ),
        "x": [places[i] for i in indexes],
        "turn": [call.turn for call in calls],
        "total": [call.input_tokens for call in calls],
        "source": "".join(call.token_source[0] for call in calls),
        "ms": [
            round(call.duration_ns / 1e6, 1) if call.duration_ns and not call.error else None
            for call in calls
        ],
        "refused": [i for i, call in enumerate(calls) if call.status == "overflow"],
        "parts": {
            part: sizes
            for part in wording.PARTS
            if any(sizes := [getattr(call.parts, part) for call in calls])
        },
        # A window drops something on every call, and marking each would say nothing.
        "compactions": [
            [places[i], c.calls[i].input_tokens, c.calls[max(i - 1, 0)].input_tokens]
            for i in (compactions[:1] if c.shape == "flat" else compactions[-most_points // 4 :])
        ],
        "blocks": [
            [places[i], c.calls[i].input_tokens, block.tokens, _who(block.role, block.tool)]
            for i, block in big
        ],
        "largest": [
            [block.position, block.role, wording.name(block.tool or "", 64), c.calls[i].turn, block.tokens]
            for i, block in c.largest
        ],
        "findings": [
            [wording.name(f.code), wording.name(f.evidence, _MAX_EVIDENCE)]
            for f in c.findings[:_FINDINGS_EACH]
        ],
        "moreFindings": [wording.name(f.code) for f in c.findings[_FINDINGS_EACH:]],
    }


def _forecast(c: Conversation) -> dict[str, int | None] | None:
    last = c.last
    if not last.forecast or not last.window_limit or last.status == "overflow":
        return None
    turns, calls, low, high = last.forecast
    wall = last.input_tokens + room_after(last)
    return {"turns": turns, "calls": calls, "low": low, "high": high, "wall": wall}


def _big_block(c: Conversation) -> float:
    """The size from which a message stands out on this curve, if the analysis found any that does."""
    if c.shape == "step" or any(finding.code == "large_block" for finding in c.findings):
        return max((block.tokens for index, block in c.largest if index), default=0) / 2
    return float("inf")


def _who(role: str, tool: str | None) -> str:
    return f"result of {wording.name(tool, 40)}" if tool and role == "tool" else f"{role} message"


def _pace(c: Conversation) -> float:
    return c.growth.per_turn if c.growth.per_turn is not None else c.growth.per_call or 0


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
