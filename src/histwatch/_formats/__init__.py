"""A file per wire format: a body becomes a Request; a reply, its events or an error become a Reply.

Nothing here raises on a malformed body. What cannot be read is left out, or marked opaque.
"""

from typing import Protocol

from histwatch._model import Reply


class Events(Protocol):
    """Builds a Reply from a stream, keeping none of the stream's own objects."""

    def feed(self, event: object) -> bool:
        """Take the next event, as plain data or a client's model. True when it is known to be the last."""

    def reply(self) -> Reply:
        """The reply so far."""
