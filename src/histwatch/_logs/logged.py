"""A call as another tool logged it, before it is analysed."""

from dataclasses import dataclass, field

from histwatch._model import Reply, Request


@dataclass(slots=True, eq=False)
class LoggedCall:
    request: Request | None  # None if the log does not hold all the messages
    reply: Reply = field(default_factory=Reply)
    model: str | None = None  # for a call with no request
    provider: str | None = None
    conversation: str | None = None  # None leaves it to the text
    follows: "LoggedCall | None" = None  # an earlier call that is known to be of the same conversation
    started_ns: int = 0
    duration_ns: int = 0
    agent: str | None = None
    side: bool | None = None  # None leaves it to the text
    trace: str | None = None  # joins calls that have neither text nor a conversation
