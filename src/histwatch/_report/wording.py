"""The plain words that the terminal, the page and the gate share."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from histwatch._findings import KINDS, comes_first
from histwatch._measure.size import room_left_of
from histwatch._model import CallSite
from histwatch._printable import counted, printable, shortened
from histwatch._record import Forecast, Mode, Shape
from histwatch._report.conversations import Conversation
from histwatch._report.parts import has_parts
from histwatch._report.problems import Problem
from histwatch._report.time_trend import TimeTrend, first_token_ms, time_trend, whole_call_ms
from histwatch._report.totals import Group, ToolTotal, Totals
from histwatch._report.what_if import SHARE_OF_LIMIT, WhatIf

Tone = Literal["good", "warn", "bad", "neutral"]

_MAX_PATH = 250
_WARNINGS_SHOWN = 10
_TOOLS_NAMED = 5
_ROUNDING = 0.02  # how far two forecasts may differ and still be the same to a reader
_NOTABLE_SHARE = 0.2
_NO_TEXT = "because the source has token totals but no text."
NO_LABEL = "(no label)"
# In the order in which charts stack them. What keeps its size is at the bottom, so growth shows on top.
PARTS = {
    "system": "system prompt",
    "tool_schemas": "tool schemas",
    "memory": "memory",
    "state": "state",
    "retrieval": "retrieved text",
    "history": "history",
    "current": "new input",
    "other": "other",
}
SHAPES: dict[Shape, str] = {
    "linear": "it grows, and nothing is removed",
    "sawtooth": "it grows, then is compacted",
    "step": "one large message was added",
    "flat": "only the most recent turns are kept",
    "unknown": "too few calls to tell",
}
_MANAGERS: dict[Mode, str] = {
    "A": "a framework or the provider",
    "B": "the app's own code",
    "C": "the vendor, in a session that the app cannot read",
    "unknown": "an unknown owner",
}
_WATERMARK_BASES = {
    "given": "",
    "declared": " (the app's own)",
    "limit": f" ({SHARE_OF_LIMIT:.0%} of the model's limit)",
    "size": " (half of a long history, because the model's limit is not known)",
}
CHAT_LOG_NOTE = (
    "A chat log does not show what the app removed. These numbers assume that each call sent all "
    "the messages before it."
)
REJOINED = "combined from several processes or an incomplete source"


@dataclass(frozen=True)
class Outlook:
    """How far a conversation is from the limit."""

    headline: str  # a few words
    detail: str  # a sentence
    arithmetic: str = ""  # how a forecast follows from the other figures


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    if 0 < dollars < 0.1:
        return f"${dollars:.4f}"
    return f"${dollars:,.2f}"


def share(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def first_warnings(warnings: Sequence[str]) -> list[str]:
    shown = list(warnings[:_WARNINGS_SHOWN])
    if len(warnings) > len(shown):
        shown.append(f"and {len(warnings) - len(shown):,} more")
    return shown


def so_many(number: int, total: int) -> str:
    return f"all {total:,} conversations" if number == total else f"{number:,} of {total:,} conversations"


def label(key: str, value: str) -> str:
    return printable(f"{key}={value}")


def site(site: CallSite) -> str:
    """In the form that editors and terminals open."""
    return f"{shortened(site.file, _MAX_PATH)}:{site.line} in {shortened(site.function)}"


def finding_title(finding: Problem) -> str:
    """As a sentence. It is empty for a code from a later release."""
    return f"{capital(finding.title)}." if finding.code in KINDS else ""


def finding_place(finding: Problem) -> str:
    """Such as "turns 3 to 9, message 7, tool search"."""
    places = []
    first = finding.first_turn
    last = finding.last_turn
    if first is not None and last is not None:
        places.append(f"turn {last:,}" if first == last else f"turns {first:,} to {last:,}")
    if finding.position is not None:
        places.append(f"message {finding.position:,}")
    if finding.tool:
        places.append(f"tool {shortened(finding.tool, 64)}")
    return ", ".join(places)


def waste(tokens: int, dollars: float | None) -> str:
    return counted(tokens, "token") + ("" if dollars is None else f" ({money(dollars)})")


def finding_facts(finding: Problem) -> str:
    """What the problem has wasted, and where it is."""
    facts = []
    if finding.wasted_tokens:
        so_far = "" if finding.stopped else " so far"
        facts.append(f"Wasted{so_far}: {waste(finding.wasted_tokens, finding.cost)}.")
    if place := finding_place(finding):
        facts.append(f"Where: {place}.")
    if finding.site:
        facts.append(f"Called from {site(finding.site)}.")
    return " ".join(facts)


def unused_tools(tools: Sequence[ToolTotal]) -> str:
    """It is empty if every tool was used."""
    unused = [tool for tool in tools if tool.is_unused]
    if not unused:
        return ""
    names = ", ".join(shortened(tool.name, 64) for tool in unused[:_TOOLS_NAMED])
    if len(unused) > _TOOLS_NAMED:
        names += f" and {len(unused) - _TOOLS_NAMED:,} more"
    tokens = sum(tool.schema_tokens for tool in unused)
    return f"Sent but never used: {names}. That took {counted(tokens, 'token')}."


def parts_note(conversation: Conversation) -> str:
    """It is empty if the parts are known."""
    return "" if any(map(has_parts, conversation.calls)) else f"The parts are unknown, {_NO_TEXT}"


def source_notes(totals: Totals) -> list[str]:
    notes = [CHAT_LOG_NOTE] if totals.has_chat_logs else []
    if totals.calls_without_parts:
        notes.append(f"The parts of {counted(totals.calls_without_parts, 'call')} are unknown, {_NO_TEXT}")
    elif totals.parts.other > _NOTABLE_SHARE * totals.input_tokens:
        other = share(totals.parts.other / totals.input_tokens)
        notes.append(
            f'The part "other" is {other} of all input. The provider counted it, but its text is not in the '
            "source or cannot be counted. Logs often leave out the system prompt and the tools."
        )
    return notes


def has_named_manager(conversation: Conversation) -> bool:
    return conversation.last.mode == "A" and conversation.last.owner != "app"


def manager(conversation: Conversation) -> str:
    """Who keeps the history."""
    if has_named_manager(conversation):
        return shortened(conversation.last.owner)
    return _MANAGERS[conversation.last.mode]


def slope(conversation: Conversation) -> str:
    """Such as "+120 tokens a turn". It is empty while the growth is not known."""
    growth = conversation.growth
    if growth.per_turn is not None:
        return f"{round(growth.per_turn):+,} tokens a turn"
    if growth.per_call is not None:
        return f"{round(growth.per_call):+,} tokens a call"
    return ""


def growing_part(conversation: Conversation) -> str | None:
    part = conversation.growth.part
    if not part or parts_note(conversation):
        return None
    return shortened(PARTS.get(part, part))


def share_of_limit(conversation: Conversation) -> str:
    """Such as "42% of the limit of 3,000", for the last call. It is empty if the limit is not known."""
    last = conversation.last
    if not last.window_limit:
        return ""
    return f"{share(last.prompt_size / last.window_limit)} of the limit of {last.window_limit:,}"


def first_token_trend(conversation: Conversation) -> str:
    """It is empty if too few calls were streams."""
    return _trend("The first token", time_trend(conversation.calls, first_token_ms))


def whole_call_trend(conversation: Conversation) -> str:
    return _trend("A call", time_trend(conversation.calls, whole_call_ms))


def _trend(subject: str, trend: TimeTrend | None) -> str:
    if trend is None:
        return ""
    small, large = (f"{each.ms:,.0f} ms at {each.tokens:,} tokens" for each in (trend.small, trend.large))
    return f"{subject} typically took {small}, and {large}."


def how_to_set_limit(conversation: Conversation) -> str:
    if conversation.is_chat_log:
        return "Set HISTWATCH_CONTEXT_LIMITS, or use --model if the log names no model."
    return "Run the app again with context_limits= or HISTWATCH_CONTEXT_LIMITS set."


def outlook(conversation: Conversation) -> Outlook:
    last = conversation.last
    if conversation.refused:
        return Outlook(
            "refused", f"The last call had {last.prompt_size:,} tokens, and was refused as too large."
        )
    if last.forecast:
        return _countdown(conversation, last.forecast)
    if conversation.shape == "sawtooth":
        return Outlook(
            "bounded", f"Compaction has kept the input within {conversation.peak_tokens:,} tokens."
        )
    if conversation.shape == "flat":
        return Outlook("bounded", f"The input has stayed within {conversation.peak_tokens:,} tokens.")
    if last.window_limit is None:
        advice = how_to_set_limit(conversation)
        return Outlook("limit unknown", f"The limit of {shortened(last.model)} is not known. {advice}")
    if conversation.shape == "unknown":
        return Outlook("too early to tell", "A forecast needs a few more calls.")
    if conversation.has_unknown_status:
        return Outlook("unknown", "A later release of histwatch recorded it. Upgrade to read its status.")
    return Outlook("not growing", "At this size it will not reach the limit.")


def _countdown(conversation: Conversation, forecast: Forecast) -> Outlook:
    unit = "call"
    left = forecast.calls_left
    growth = conversation.growth.per_call
    if forecast.turns_left is not None:
        unit = "turn"
        left = forecast.turns_left
        growth = conversation.growth.per_turn
    units_per_call = left / forecast.calls_left if forecast.calls_left else 1  # the range is given in calls
    fewest = int(forecast.calls_left_low * units_per_call)
    most = math.ceil(forecast.calls_left_high * units_per_call)
    detail = f"It will probably reach the limit in {fewest:,} to {counted(most, unit)}"
    if watermark := conversation.last.watermark:
        detail += f", unless it compacts at {watermark:,} tokens"
    arithmetic = _arithmetic(room_left_of(conversation.last), growth, left, unit)
    if conversation.shape == "sawtooth":
        arithmetic = "It is compacted, but each peak is higher than the last. The forecast follows the peaks."
    return Outlook(f"about {counted(left, unit)} left", f"{detail}.", arithmetic)


def _arithmetic(room: int | None, growth: float | None, left: int, unit: str) -> str:
    """How the forecast follows from the room and the growth that the reader sees."""
    if room is None or growth is None or round(growth) < 1:
        return ""
    room = max(room, 0)
    rate = round(growth)
    fit = room // rate
    opening = f"There is room for {counted(room, 'more token')}"
    if fit != left and abs(room // growth - left) <= max(1, fit * _ROUNDING):
        return f"{opening}: about {counted(left, unit)} at {rate:,} tokens a {unit}."
    text = f"{opening}: {counted(fit, unit)} at {rate:,} tokens a {unit}."
    if fit == left:
        return text
    if not left:
        return f"{text} But the forecast expects the next {unit} to add more."
    why = "large jumps seldom repeat" if left > fit else "it expects the growth to speed up"
    return f"{text} The forecast of {left:,} uses {room // left:,} a {unit} instead, because {why}."


def is_urgent(finding: Problem) -> bool:
    """It harms users, and has not stopped."""
    return comes_first(finding.code) and not finding.stopped


def tone(conversation: Conversation) -> Tone:
    if any(curve.at_the_limit for curve in conversation.curves):
        return "bad"
    if any(map(is_urgent, conversation.all_findings)):
        return "bad"
    if conversation.all_findings:
        return "warn"
    if conversation.has_unknown_status:
        return "neutral"
    return "good" if conversation.bounded else "neutral"


def cost_of_group(group: Group) -> str:
    """Such as "$1.20+", where some calls have no price."""
    return money(group.cost) + ("+" if group.cost is not None and group.unpriced_calls else "")


def price_basis(totals: Totals) -> str:
    basis = "at your prices, or else list prices" if totals.has_given_prices else "at list prices"
    if not totals.cached_tokens:
        basis += ", with no cached tokens reported"
    if totals.unpriced_calls:
        basis += (
            f"; this leaves out {counted(totals.unpriced_calls, 'call')} whose price or usage is not known"
        )
    return basis


def how_to_price(totals: Totals) -> str:
    """It is empty if every call has a price."""
    if totals.unpriced_models:
        model = shortened(totals.unpriced_models[0], 60)
        others = len(totals.unpriced_models) - 1
        models = f"{model} and {counted(others, 'other model')}" if others else model
        return (
            f"No price is known for {models}. Give one in US dollars for a million tokens: "
            f"--price {shlex.quote(f'{model}=INPUT,OUTPUT')}."
        )
    if totals.unpriced_calls:
        return 'Some calls reported no usage. For chat streams, set stream_options={"include_usage": True}.'
    return ""


def cache_use(totals: Totals) -> str:
    """It is empty if no call used the provider's cache."""
    if not totals.cached_tokens and not totals.cache_written_tokens:
        return ""
    text = f"{totals.cached_tokens:,} input tokens were read from the provider's cache"
    if totals.cache_written_tokens:
        text += f", and {totals.cache_written_tokens:,} were written to it"
        if totals.cache_write_cost is not None:
            text += f". The writes cost {money(totals.cache_write_cost)}"
    return f"{text}."


def watermarks(what_if: WhatIf) -> str:
    """Such as "a watermark of 90,000 tokens (70% of the model's limit)"."""
    usual = what_if.watermarks[0]
    text = f"a watermark of {usual.tokens:,} tokens{_WATERMARK_BASES[usual.basis]}"
    others = sorted({each.tokens for each in what_if.watermarks} - {usual.tokens})
    if others:
        sizes = f"{others[0]:,}" if len(others) == 1 else f"{others[0]:,} to {others[-1]:,}"
        text += f", or {sizes} for conversations with another model or watermark"
    return text
