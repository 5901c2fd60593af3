"""What a report says of one curve. The terminal, the page and `watch` all draw these words."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from statistics import median_high

from histwatch._measure.room import room_left_of
from histwatch._printable import counted, shortened
from histwatch._record import CallRecord, Forecast, Mode
from histwatch._report import wording
from histwatch._report.conversations import Conversation

Timer = Callable[[CallRecord], float | None]  # milliseconds

_ROUNDING = 0.02  # how far two forecasts may differ and still be the same to a reader
_LARGER_TIMES = 1.2  # calls that differ less in size differ in time only by chance
_FEWEST_TIMED_CALLS = 6
_FAR = 300  # turns, which few chats ever reach
_MANAGERS: dict[Mode, str] = {
    "A": "a framework or the provider",
    "B": "the app's own code",
    "C": "the vendor, in a session that the app cannot read",
    "unknown": "an unknown owner",
}
_REJOINED = "combined from several processes or an incomplete source"


@dataclass(frozen=True)
class Outlook:
    """How far a conversation is from the limit."""

    headline: str  # a few words
    detail: str  # a sentence
    arithmetic: str = ""  # how a forecast follows from the other figures


@dataclass(frozen=True)
class Description:
    """A text is empty where there is nothing to say, or it is not known."""

    curve: Conversation
    agent: str = ""  # tells the curve from others of its conversation

    @property
    def model(self) -> str:
        return shortened(self.curve.last.model)

    @property
    def site(self) -> str:
        return wording.site(self.curve.last.site) if self.curve.last.site else ""

    @property
    def calls(self) -> list[str]:
        """Such as "9 calls" and "2 side calls"."""
        side = [counted(len(self.curve.side_calls), "side call")] if self.curve.side_calls else []
        return [counted(len(self.curve.calls), "call"), *side]

    @property
    def rejoined(self) -> str:
        return _REJOINED if self.curve.rejoined else ""

    @property
    def has_named_manager(self) -> bool:
        return self.curve.last.mode == "A" and self.curve.last.owner != "app"

    @property
    def manager(self) -> str:
        """Who keeps the history. A chat log does not show it."""
        if self.curve.is_chat_log:
            return ""
        return shortened(self.curve.last.owner) if self.has_named_manager else _MANAGERS[self.curve.last.mode]

    @property
    def shape(self) -> str:
        shape = self.curve.shape
        times = f" ({counted(self.curve.compactions, 'time')})" if shape == "sawtooth" else ""
        return f"{shape}: {wording.SHAPES[shape]}{times}"

    @property
    def rate(self) -> float | None:
        """In tokens a turn, or a call where there are no turns to count."""
        growth = self.curve.growth
        return growth.per_call if growth.per_turn is None else growth.per_turn

    @property
    def slope(self) -> str:
        """Such as "+120 tokens a turn"."""
        unit = "call" if self.curve.growth.per_turn is None else "turn"
        return "" if self.rate is None else f"{round(self.rate):+,} tokens a {unit}"

    @property
    def growth_per_turn(self) -> int | None:
        if self.rate is None:
            return None
        tokens = round(self.rate)
        return None if tokens and self.curve.growth.per_turn is None else tokens  # zero is zero in any unit

    @property
    def growing_part(self) -> str:
        part = self.curve.growth.part
        return shortened(wording.PARTS.get(part, part)) if part and self.curve.has_parts else ""

    @property
    def story(self) -> str:
        """The shape and the growth, in sentences."""
        shape = self.curve.shape
        sentence = f"{wording.capital(wording.SHAPES[shape])}."
        largest = self.curve.largest[0] if shape == "step" and self.curve.largest else None
        if largest and largest.call_index and largest.turn is not None:
            sentence = f"One large message was added at turn {largest.turn:,}."
        if not self.growing_part and (round(self.rate or 0) < 1 or shape == "flat"):
            return sentence
        when = " between compactions" if shape == "sawtooth" else ""
        what = f", mostly {self.growing_part}" if self.growing_part else ""
        return f"{sentence} The growth is {self.slope.removeprefix('+')}{when}{what}."

    @property
    def parts_note(self) -> str:
        return "" if self.curve.has_parts else f"The parts are unknown, {wording.NO_TEXT}"

    @property
    def share_of_limit(self) -> str:
        """Such as "42% of the limit of 3,000", for the last call."""
        last = self.curve.last
        if not last.window_limit:
            return ""
        return f"{wording.share(last.prompt_size / last.window_limit)} of the limit of {last.window_limit:,}"

    @property
    def last_size(self) -> str:
        last = self.curve.last
        text = f"{last.prompt_size:,} tokens ({last.token_source})"
        if last.message_count:
            text += f" in {counted(last.message_count, 'message')}"
        return f"{text}, {self.share_of_limit}" if self.share_of_limit else text

    @property
    def outlook(self) -> Outlook:
        return outlook_of(self.curve)

    @property
    def first_token_trend(self) -> str:
        return self._trend("The first token", first_token_ms)

    @property
    def whole_call_trend(self) -> str:
        return self._trend("A call", whole_call_ms)

    def _trend(self, subject: str, timer: Timer) -> str:
        """The smallest third of the calls against the largest. One slow call would tilt a fitted line."""
        timed = [(call.prompt_size, ms) for call in self.curve.calls if (ms := timer(call)) is not None]
        if len(timed) < _FEWEST_TIMED_CALLS:
            return ""
        timed.sort(key=lambda pair: pair[0])
        third = len(timed) // 3
        typical_small_size, _ = timed[third // 2]
        typical_large_size, _ = timed[-1 - third // 2]
        if typical_large_size < _LARGER_TIMES * typical_small_size:
            return f"{subject} typically took {_typical(timed)}."
        return f"{subject} typically took {_typical(timed[:third])}, and {_typical(timed[-third:])}."


def describe(conversation: Conversation) -> list[Description]:
    """Each of its curves, the worst first."""
    return [Description(curve, conversation.name_of(curve)) for curve in conversation.curves_worst_first]


def first_token_ms(call: CallRecord) -> float | None:
    return call.first_token_ms


def whole_call_ms(call: CallRecord) -> float | None:
    return None if call.error or not call.duration_ns else call.duration_ns / 1e6


def _typical(timed: list[tuple[int, float]]) -> str:
    tokens, times = zip(*timed, strict=True)
    return f"{median_high(times):,.0f} ms at {median_high(tokens):,} tokens"


def how_to_set_limit(conversation: Conversation) -> str:
    if conversation.is_chat_log:
        return "Set HISTWATCH_CONTEXT_LIMITS, or use --model if the log names no model."
    return "Run the app again with context_limits= or HISTWATCH_CONTEXT_LIMITS set."


def outlook_of(conversation: Conversation) -> Outlook:
    last = conversation.last
    if conversation.refused:
        return Outlook(
            "refused", f"The last call had {last.prompt_size:,} tokens, and was refused as too large."
        )
    if conversation.is_over_limit:
        return _over_the_limit(conversation)
    if is_far_from_limit(conversation):
        return Outlook("far from the limit", "")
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


def is_far_from_limit(conversation: Conversation) -> bool:
    """So far that a number of turns would claim more than a short curve can tell."""
    return _FAR <= conversation.distance_to_limit < math.inf and not conversation.is_at_risk


def _over_the_limit(conversation: Conversation) -> Outlook:
    limit = conversation.last.window_limit or 0
    *_, first = takewhile(lambda call: call.prompt_size > limit, reversed(list(conversation.calls)))
    since = "" if first.turn is None else f" since turn {first.turn:,}"
    return Outlook(f"over the limit{since}", "Trim or summarise the history before each call.")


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
    if not most:
        return Outlook("at the limit", f"The next {unit} will probably not fit.")
    span = counted(most, unit) if fewest == most else f"{fewest:,} to {counted(most, unit)}"
    detail = f"It will probably reach the limit in {span}"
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
