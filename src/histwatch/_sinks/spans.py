"""One span for each call. It is made when the call has ended, with the call's own start time."""

import time

from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode, TracerProvider

from histwatch._model import Reply, Request
from histwatch._record import CallRecord
from histwatch._record.codec import encodable
from histwatch._sinks import SCOPE, genai
from histwatch._sinks.attributes import FINDING_EVENT, to_attributes, to_event


class SpanSink:
    def __init__(self, provider: TracerProvider, genai_spans: bool) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer(SCOPE)
        self._genai_spans = genai_spans

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        started_ns = record.started_ns or time.time_ns()
        model = encodable(record.model)
        is_genai = self._genai_spans and not genai.is_inside_client_span(parent, self._provider)
        if is_genai:
            name = f"{genai.OPERATION} {model}".rstrip()
            span = self._tracer.start_span(
                name, parent, SpanKind.CLIENT, genai.for_sampler(record, request), start_time=started_ns
            )
        else:
            span = self._tracer.start_span(f"histwatch {model}".rstrip(), parent, start_time=started_ns)
        ended_ns = started_ns + record.duration_ns
        try:
            if not span.is_recording():
                return
            span.set_attributes(to_attributes(record))
            if is_genai:
                span.set_attributes(genai.details(request, reply))
            for finding in record.findings:
                span.add_event(FINDING_EVENT, to_event(finding), ended_ns)
            if record.error:
                span.set_status(StatusCode.ERROR)  # no description: the error may quote a prompt
        finally:
            span.end(ended_ns)
