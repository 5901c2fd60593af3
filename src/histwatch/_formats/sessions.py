"""How a format finds the calls in the frames of one long connection, such as a WebSocket."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from histwatch._model import Reply, Request

HEAD_CHARS = 200  # of a frame's head or tail: enough to show its type, even after an event's id


@dataclass(slots=True)
class Began:
    """A call began in a session. `key` tells it from the other calls that are open there."""

    key: str
    request: Request
    side: bool = False  # the call adds nothing to the conversation
    reply_so_far: Callable[[], Reply] = Reply  # read if the connection closes before the call ends
    is_certain: bool = True  # the path or the events so far can only be a model's


@dataclass(slots=True)
class FirstContent:
    key: str


@dataclass(slots=True)
class Ended:
    key: str
    reply: Reply


Step = Began | FirstContent | Ended


class Session(Protocol):
    """Most frames are audio. One is decoded only if the session wants it, judged by its two ends."""

    def wants_sent(self, head: str) -> bool: ...

    def wants_received(self, head: str, tail: str) -> bool: ...

    def sent(self, event: object) -> Sequence[Step]:
        """Take the app's next event, and say what happened with it."""

    def received(self, event: object) -> Sequence[Step]:
        """Take the server's next event, and say what happened with it."""
