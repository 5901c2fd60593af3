"""Remember recent compactions, so that an app that passes its full history does not pay for them again."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from histwatch._model import Message
from histwatch.history._draft import Progress
from histwatch.history._notes import SUMMARY

_MAX_REMEMBERED = 2_000  # the latest compactions, at a few kilobytes each


class Memo:
    def __init__(self) -> None:
        self._progress: OrderedDict[int, Progress] = OrderedDict()
        self._lock = threading.Lock()

    def recall(self, messages: Sequence[Message]) -> Progress:
        """What was done to the longest beginning of this history."""
        hashes = _prefix_hashes(messages)
        with self._lock:
            for key in reversed(hashes):
                if key in self._progress:
                    self._progress.move_to_end(key)
                    return self._progress[key]
        return Progress()

    def remember(self, messages: Sequence[Message], progress: Progress) -> None:
        key = _prefix_hashes(messages)[-1]
        with self._lock:
            self._progress[key] = progress
            if len(self._progress) > _MAX_REMEMBERED:
                self._progress.popitem(last=False)


def _prefix_hashes(messages: Sequence[Message]) -> list[int]:
    """System prompts may change from call to call. No summariser sees them, so their text is left out."""
    hashes = [0]
    for message in messages:
        seen = message.role != "system" or SUMMARY.is_in(message)
        hashes.append(hash((hashes[-1], message if seen else None)))
    return hashes
