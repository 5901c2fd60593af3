"""Logs each finding once in a conversation, and at most a few lines a minute."""

import time
from collections import Counter

from opentelemetry.context import Context

from histwatch._findings import evidence_of
from histwatch._guard import logger
from histwatch._model import Reply, Request
from histwatch._printable import printable
from histwatch._record import CallRecord, Finding

_LINES_A_MINUTE = 3  # for each code, so that a common finding cannot hide a rare one


class LogSink:
    """It takes no lock, because a race can at worst log one line too many."""

    def __init__(self) -> None:
        self._minute_ends = 0.0
        self._logged: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        for finding in record.findings:
            if finding.first:
                self._log(finding, record)

    def _log(self, finding: Finding, record: CallRecord) -> None:
        if (now := time.monotonic()) >= self._minute_ends:
            self._minute_ends = now + 60
            self._logged.clear()
        if self._logged[finding.code] >= _LINES_A_MINUTE:
            self._skipped[finding.code] += 1
            return
        self._logged[finding.code] += 1
        skipped = self._skipped.pop(finding.code, 0)
        logger.warning(
            "histwatch found %s in conversation %r: %s %s%s%s",
            finding.code,
            record.conversation_id,
            # The evidence can name a tool, whose name must not start a line of its own.
            printable(evidence_of(finding)),
            finding.fix,
            _where(record),
            f" (Also found, and not logged, in {skipped:,} more.)" if skipped else "",
        )


def _where(record: CallRecord) -> str:
    places = []
    if record.turn:
        places.append(f"at turn {record.turn}")
    if record.site:
        places.append(printable(f"in the call at {record.site.file}:{record.site.line}"))
    return f" Seen {', '.join(places)}." if places else ""
