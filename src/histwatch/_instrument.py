"""instrument, uninstrument, and the entry point for opentelemetry-instrument."""

import contextlib
import importlib
import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from histwatch import _capture, _guard
from histwatch._capture import call, site
from histwatch._engine import runtime as _runtime
from histwatch._model import MarkKind
from histwatch._settings import Settings

_lock = threading.RLock()


def instrument(
    *,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    endpoint: str | None = None,
    record: str | os.PathLike[str] | None = None,
    context_limits: Mapping[str, int] | None = None,
    watermark: int | float | None = None,
    markers: Mapping[MarkKind, Sequence[str]] | None = None,
    tokenizer: Literal["auto", "estimate"] | None = None,
    genai_spans: bool | None = None,
    auto_trim: bool | None = None,
    max_conversations: int | None = None,
    labels: Mapping[str, str | int | float] | None = None,
    metric_labels: Collection[str] | None = None,
    prompts: str | os.PathLike[str] | None = None,
    background: bool | None = None,
    disable: Collection[str] | None = None,
    store: str | os.PathLike[str] | None = None,
) -> None:
    """Watch every model call that this process makes from now on.

    A setting left as None keeps its value from an earlier call, else from its HISTWATCH_* variable.

    Args:
        tracer_provider: Where spans go. By default the global provider, even one that is set later.
        meter_provider: Where metrics go, likewise.
        endpoint: An OTLP/HTTP address. It gets spans and metrics even beside a global tracer provider,
            unless that exports there already. A provider that is given here takes its place.
        record: A JSON Lines file to append the calls to. It holds no prompt text.
        context_limits: Context windows in tokens, by model or deployment name.
        watermark: The input size at which the app should compact: tokens, or a share of the limit.
        markers: The app's own headings or tags, such as `{"memory": ["## Notes", "<facts>"]}`.
        tokenizer: "auto" (the default) loads tiktoken's vocabulary; "estimate" loads none.
        genai_spans: Make each span a full GenAI client span, usage included. Off by default.
        auto_trim: Trim a request that would pass its budget. Off by default: it alters calls.
        max_conversations: How many conversations to remember; 10,000 by default.
        labels: Labels for every call of this process, such as `{"release": "41"}`.
        metric_labels: The label keys that the metrics carry too.
        prompts: A local file that keeps prompt text, for `histwatch show`. Off by default.
        background: Analyse calls on another thread. By default, only if histwatch's own exporter is the
            sole output.
        disable: Integrations to leave out, by the names that `histwatch doctor` lists.
        store: Where conversations are kept: "memory", a file, or a redis:// address. By default, the
            workers of one server share a temporary file, and a lone process uses memory.

    Raises:
        ValueError: A setting is wrong. Nothing has been changed.
    """
    _check_provider("tracer_provider", tracer_provider, "get_tracer")
    _check_provider("meter_provider", meter_provider, "get_meter")
    with _lock:
        runtime = _runtime.current()
        earlier = runtime.settings if runtime.running else Settings.from_environment()
        settings = earlier.updated(
            endpoint=endpoint,
            record=record,
            context_limits=context_limits,
            watermark=watermark,
            markers=markers,
            tokenizer=tokenizer,
            genai_spans=genai_spans,
            auto_trim=auto_trim,
            max_conversations=max_conversations,
            labels=labels,
            metric_labels=metric_labels,
            prompts=prompts,
            background=background,
            disable=disable,
            store=store,
        )
        check_disabled(settings.disable)
        runtime.finish_open_calls = call.finish_open_calls
        runtime.finish_ended_calls = call.finish_ended_calls
        with _guard.Guard("finding the app's code"):
            site.note_the_app()
        _capture.install(settings.disable)
        if settings.auto_trim:
            importlib.import_module("histwatch._capture.auto_trim")  # too slow to import inside a call
        runtime.start(settings, tracer_provider, meter_provider)  # last: its threads would slow the rest


def flush(timeout: float = 10.0) -> bool:
    """Finish the analysis of calls that have ended, and send all that is waiting. Conversations are kept.

    Args:
        timeout: The longest that it waits, in seconds.

    Returns:
        False if the time ran out, the receiver refused, or calls have been lost since the last flush.
    """
    return _runtime.current().flush(timeout)


def check_disabled(names: Collection[str]) -> None:
    """A name that an earlier release knew must not stop the app, so this only warns."""
    known = sorted({integration.name for integration in _capture.integrations()})
    for name in names:
        if name not in known:
            _guard.say_once(
                ("disable", name),
                "disable (or HISTWATCH_DISABLE) has the unknown name %r, which is ignored. The names are: %s",
                name,
                ", ".join(known),
            )


def _check_provider(name: str, provider: object, method: str) -> None:
    if provider is not None and not hasattr(provider, method):
        raise ValueError(f"{name} must be an OpenTelemetry provider, not {provider!r}")


def uninstrument() -> None:
    """Remove histwatch's own patches, flush what it exports itself, and forget conversations and marks."""
    with _lock:
        _capture.uninstall()
        call.finish_waiting_calls()
        _runtime.current().stop()
        _guard.reset()


@contextlib.contextmanager
def isolated(listener: _runtime.Listener) -> Iterator[None]:
    """Instrument for one block, which starts with no conversations. Then put the process back as it was."""
    was_running = _runtime.current().running
    try:
        with _runtime.isolated() as runtime, runtime.listening(listener):
            if not was_running:
                instrument()
            try:
                yield
            finally:
                call.finish_ended_calls()
    finally:
        if was_running:
            # The block may have called uninstrument().
            _capture.install(_runtime.current().settings.disable)
        else:
            uninstrument()


class Instrumentor:
    """What `opentelemetry-instrument` loads."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def instrument(self, **options: Any) -> None:
        instrument(
            tracer_provider=options.get("tracer_provider"), meter_provider=options.get("meter_provider")
        )

    def uninstrument(self, **_: Any) -> None:
        uninstrument()
