"""The size of one call's input."""

from dataclasses import dataclass

from histwatch._model import Shortening
from histwatch._record import Parts, TokenSource, ToolUse


@dataclass(slots=True)
class Size:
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
