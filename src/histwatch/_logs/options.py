"""What the caller asks of a reading."""

from collections.abc import Callable
from dataclasses import dataclass, field

from histwatch._logs.filters import Filters
from histwatch._model import Request
from histwatch._record import CallRecord

Warn = Callable[[str], None]
OnRequest = Callable[[CallRecord, Request], None]


@dataclass(frozen=True)
class Options:
    filters: Filters = field(default_factory=Filters)
    model: str | None = None  # for logs that name none
    # Gets each call that a source has the text of. A record holds no text.
    on_request: OnRequest | None = None
