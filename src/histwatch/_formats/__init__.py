"""A file for each wire format. A body becomes a Request. A reply, its events or an error become a Reply.

To add a format, add a file here that sets `FORMAT` to an instance of a `Format` subclass.
"""

from histwatch._formats.protocol import (
    Began,
    Ended,
    FirstContent,
    Format,
    NoteStyle,
    Session,
    UnknownMessages,
)
from histwatch._formats.readers import Events, Reader
from histwatch._formats.registry import (
    all_formats,
    detect,
    for_call,
    for_path,
    for_socket,
    holds_history,
    named,
    of,
    read_history,
)

__all__ = [
    "Began",
    "Ended",
    "Events",
    "FirstContent",
    "Format",
    "NoteStyle",
    "Reader",
    "Session",
    "UnknownMessages",
    "all_formats",
    "detect",
    "for_call",
    "for_path",
    "for_socket",
    "holds_history",
    "named",
    "of",
    "read_history",
]

all_formats()  # Import the format files now, so that no import runs inside the app's first call.
