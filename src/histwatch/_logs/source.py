"""What every kind of source provides, and what they share. Each kind is one file in `sources/`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from histwatch._logs.analysis import Analysis
from histwatch._logs.chat_logs import ChatLogs
from histwatch._logs.options import Options, Warn
from histwatch._logs.traces import Spans, Traces
from histwatch._record import CallRecord


class Reading:
    """What the sources of one report share. A conversation can go on in any later file, of any kind."""

    def __init__(self, options: Options) -> None:
        self.analysis = Analysis(options)
        self.chat_logs = ChatLogs(self.analysis, options)
        self.traces = Traces()  # of spans, and of tools that keep traces in a form of their own
        self.spans = Spans(options.filters.service, self.traces)

    def finish(self, warn: Warn) -> Iterator[CallRecord]:
        """The calls that had to wait until all files were read."""
        yield from self.chat_logs.calls(warn)
        yield from self.analysis.of_traced(self.spans.other_calls(warn), warn)


class Source(ABC):
    """One kind of JSON that holds calls. One object reads all the files of a report, so it can keep state."""

    description: ClassVar[str]  # for messages, such as "a chat log"
    has_services: ClassVar[bool] = False
    has_times: ClassVar[bool] = True
    # If two sources recognise a value, the lower number reads it. Raise it if the sign is a common key.
    order: ClassVar[int] = 50

    def __init__(self, reading: Reading) -> None:
        self.reading = reading

    @abstractmethod
    def recognises(self, value: Any) -> bool:
        """`value` is any JSON. If no source recognises a list, each of its items is offered in turn."""

    def goes_on_with(self, value: Any) -> bool:
        """Whether a value that follows one of this source's is this source's too, whoever recognises it."""
        return False

    @abstractmethod
    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        """The calls in recognised values that follow each other in one file. A call may span many values.

        Calls that can be analysed only with those of later files go to `self.reading` instead.
        A ValueError says what is wrong with the latest value. The reader adds the file and the line.
        """
