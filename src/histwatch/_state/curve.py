"""What is kept of a conversation's curve: the size of its last call, and its trend."""

from msgspec import field

from histwatch._model import Shortening
from histwatch._record import Compaction, Parts, Shape, TokenSource, ToolUse
from histwatch._values import NO_INTEGERS, Integers, Value

CURVE_KEPT = 16

# Healthy teeth vary with the turns that are kept, so a few of them rise by chance.
_MIN_RISES = 3
_MIN_RISE_SHARE = 0.5  # of the first floor
_SURE_RISES = 6

# An app may compact only between turns, after it has seen the usage. So we wait 3 turns, or 7 calls.
_WAIT_POINTS = 7
POINTS_FOR_A_TURN = 3


class Size(Value):
    """The size of one call's input."""

    total: int
    source: TokenSource
    parts: Parts  # they add up to the total

    counted: Parts  # our own count, before calibration
    comparable: bool  # the provider reported the total, and it is the size of the prompt
    passing: int = 0  # counted tokens that the next turn replaces: tool schemas and this turn's documents
    ratio: float = 1.0  # the model's tokens for each counted token

    tools: ToolUse | None = None
    system_messages: int = 0  # that open the prompt
    other_passes: int | None = None  # if the provider added up several passes, its count beyond the total

    sent: int = 0  # our calibrated count, without the tool schemas
    truncated: bool = False  # the provider reported far less than was sent
    shortened: Shortening | None = None  # what the provider says that it did to the history
    unexplained: int = 0  # how far the last reported total was above our calibrated count

    # These matter where the provider holds the history.
    server: int = 0  # the history that it holds
    output: int = 0  # what the reply adds to that
    reasoning: int = 0  # reasoning that it sends to the model again, and will discard at some later turn

    @property
    def tool_names(self) -> tuple[str, ...]:
        """In the order in which they were sent."""
        return tuple(self.tools.schemas or ()) if self.tools else ()


class Cut(Value):
    """A compaction, with what the engine needs to tell a sliding window from a deep cut."""

    tokens_before: int
    share: float  # of the history that left
    messages: int | None = None  # how many left; None if that cannot be seen
    messages_before: int = 0
    steady: bool = False  # about as much left as came in
    summarised: bool = False
    is_assumed: bool = False  # the first prompt that we saw had a summary

    def as_compaction(self) -> Compaction:
        return Compaction(tokens_before=self.tokens_before, messages_dropped=self.messages)


class Teeth(Value):
    """A run of compactions with rising floors. A peak is the input just before one, a floor just after."""

    first_peak: int
    first_floor: int
    peak: int
    floor: int
    rises: int = 0
    calls: int = 0  # from the first compaction to the newest
    turns: int = 0

    @property
    def climb(self) -> bool:
        """Rising floors under level peaks are still bounded."""
        rise = self.floor - self.first_floor
        if self.rises < _MIN_RISES or 2 * (self.peak - self.first_peak) < rise:
            return False
        return rise >= _MIN_RISE_SHARE * self.first_floor or self.rises >= _SURE_RISES


class Trend(Value):
    """The shape and slope of the curve."""

    shape: Shape = "unknown"
    per_call: float | None = None
    fastest_part: str | None = None
    curve: Integers = NO_INTEGERS  # recent totals, oldest first
    turn_starts: int = 0  # a bit for each of those calls, set if it began a turn; the newest is the lowest
    left_out: Integers = NO_INTEGERS  # of each one's rise, what `steps` lack; newest first, and empty if none
    calls_since_gap: int = CURVE_KEPT  # since a total that held the growth of calls that were not seen

    # Since the last compaction. The newest step is first.
    steps: tuple[int, ...] = ()
    began_turn: bytes = b""  # 1 or 0 for each step
    earlier_steps: tuple[int, ...] = ()  # from before that compaction, until there are enough new ones
    pending: int = 0  # what a retry or an edit has added since the newest step; it belongs to the next one
    total_growth: int = 0
    largest_step: int = 0
    start: Parts = field(default_factory=Parts)  # the counted parts before these steps

    # What bounds the curve, if anything.
    cut: Cut | None = None  # the last compaction, or the first cut of a sliding window
    sliding: bool = False
    calls_since_cut: int = 0
    turns_since_cut: int = 0
    window_length: int = 0  # at a sliding window's last cut
    window_rises: int = 0
    outgrew_window: bool = False  # the totals went on rising under what seemed to be a sliding window
    system_rises: int = 0
    points_over_watermark: int = 0
    teeth: Teeth | None = None

    @property
    def is_held(self) -> bool:
        return self.shape in ("flat", "sawtooth")

    @property
    def climbs(self) -> bool:
        return self.shape in ("linear", "step") and (self.per_call or 0) >= 1

    @property
    def ignores_watermark(self) -> bool:
        """The input has stayed above the declared watermark for longer than an app needs to compact."""
        return self.points_over_watermark >= _WAIT_POINTS
