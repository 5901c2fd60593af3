"""What the sources of one report share. A conversation can go on in any later file, of any kind."""

from collections.abc import Iterator

from histwatch._logs.analysis import Analysis
from histwatch._logs.chat_logs import ChatLogs
from histwatch._logs.options import Options, Warn
from histwatch._logs.spans import Spans
from histwatch._logs.traces import Traces
from histwatch._record import CallRecord


class Reading:
    def __init__(self, options: Options) -> None:
        self.analysis = Analysis(options)
        self.chat_logs = ChatLogs(self.analysis, options)
        self.spans = Spans(options.filters.service)
        self.traces = Traces()  # of tools that keep traces in a form of their own

    def finish(self, warn: Warn) -> Iterator[CallRecord]:
        """The calls that had to wait until all files were read."""
        yield from self.chat_logs.calls(warn)
        traced = [*self.spans.other_calls(warn), *(call for _, call in self.traces.calls())]
        yield from self.analysis.of_traced(traced, warn)
