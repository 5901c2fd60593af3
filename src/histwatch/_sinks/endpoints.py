"""Where spans and metrics go: to the app's providers, and to an OTLP/HTTP address.

An address from `endpoint=` is used beside the global providers. One from OpenTelemetry's variables is used
only in their place, because they read the same variables.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from opentelemetry import metrics, trace

from histwatch._guard import Guard

Signal = Literal["traces", "metrics"]

_DEFAULT_ENDPOINT = "http://localhost:4318"  # from the OTLP exporter's specification
_PORTS = {"http": 80, "https": 443}
_GRPC_AND_HTTP_PORTS = {4317, 4318}  # a receiver listens on both
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
# The classes of the objects that lie between a provider and its exporters, in the SDK and around it.
_PIPELINE = re.compile("Provider|Processor|Exporter|Reader|SdkConfiguration")

_INSPECTING = Guard("finding where a provider exports")


@dataclass(slots=True)
class Providers:
    tracer: trace.TracerProvider | None = None
    meter: metrics.MeterProvider | None = None

    @property
    def exist(self) -> bool:
        return self.tracer is not None or self.meter is not None

    def updated(
        self, tracer: trace.TracerProvider | None, meter: metrics.MeterProvider | None
    ) -> "Providers":
        """None keeps the earlier one."""
        return Providers(tracer or self.tracer, meter or self.meter)

    def service_name(self) -> str:
        from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector

        resource = getattr(self.tracer, "resource", None) or OTELResourceDetector().detect()
        return str(resource.attributes.get(SERVICE_NAME, ""))

    def or_global(self) -> "Providers":
        """The app can set the global ones at any time."""
        if self.tracer and self.meter:
            return self
        return Providers(self.tracer or _global_tracer_provider(), self.meter or _global_meter_provider())


def _global_tracer_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider) else provider


def _global_meter_provider() -> metrics.MeterProvider | None:
    provider = metrics.get_meter_provider()
    return None if type(provider).__name__ == "_ProxyMeterProvider" else provider  # the API hides the class


@dataclass(frozen=True, slots=True)
class Urls:
    """Where histwatch's own exporters would send."""

    traces: str | None
    metrics: str | None
    is_named: bool = False  # by `endpoint=` or HISTWATCH_ENDPOINT

    @classmethod
    def of(cls, endpoint: str | None) -> "Urls":
        return cls(url_for("traces", endpoint), url_for("metrics", endpoint), is_named=bool(endpoint))

    @property
    def exist(self) -> bool:
        return bool(self.traces or self.metrics)

    def beside(self, given: Providers, app: Providers) -> "Urls":
        """Those that need an exporter of ours. `app` is `given` with the global providers filled in."""
        traces = None if app.tracer else self.traces
        metrics = None if app.meter else self.metrics
        if self.is_named and app.tracer and not given.tracer and not exports_to(app.tracer, self.traces):
            # A tool such as Logfire has set the providers for itself, so the metrics do not arrive either.
            # A meter provider that stands alone is the app's choice, and a copy might be counted twice.
            traces = self.traces
            if not given.meter and not exports_to(app.meter, self.metrics):
                metrics = self.metrics
        return Urls(traces, metrics, self.is_named)


def exports_to(provider: object, url: str | None) -> bool:
    """OpenTelemetry has no way to ask this, so it reads the address that each OTLP exporter keeps."""
    with _INSPECTING:
        addresses = _addresses_in(provider, seen=set())
        return url is not None and any(_is_same_receiver(address, url) for address in addresses)
    return False


def _addresses_in(part: object, seen: set[int]) -> Iterator[str]:
    if id(part) in seen:
        return
    seen.add(id(part))
    if isinstance(part, list | tuple):
        inner = list(part)
    elif any(_PIPELINE.search(kind.__name__) for kind in type(part).__mro__):
        values = getattr(part, "__dict__", {})
        if isinstance(address := values.get("_endpoint"), str):
            yield address
        inner = list(values.values())
    else:
        return
    for value in inner:
        yield from _addresses_in(value, seen)


def _is_same_receiver(address: str, url: str) -> bool:
    """A gRPC exporter keeps only "host:port"."""
    theirs = urlsplit(address if "://" in address else f"//{address}")
    ours = urlsplit(url)
    hosts = {"localhost" if one.hostname in _LOOPBACK else one.hostname for one in (theirs, ours)}
    ports = {one.port or _PORTS.get(one.scheme, 443) for one in (theirs, ours)}
    if len(hosts) > 1:
        return False
    if theirs.path.strip("/"):
        return len(ports) == 1 and theirs.path.rstrip("/") == ours.path
    return len(ports) == 1 or ports == _GRPC_AND_HTTP_PORTS


def url_for(signal: Signal, endpoint: str | None) -> str | None:
    if switched_off(signal):
        return None
    if endpoint:
        return _with_path(endpoint, signal)
    if wants_grpc(signal) or not wants_otlp(signal):
        return None
    if exact := _variable(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"):
        return exact
    if base := _variable("OTEL_EXPORTER_OTLP_ENDPOINT"):
        return _with_path(base, signal)
    # With no variable at all, a library should not start to send by itself.
    return _with_path(_DEFAULT_ENDPOINT, signal) if _exporters(signal) else None


def _with_path(base: str, signal: Signal) -> str:
    url = urlsplit(base)
    path = url.path.rstrip("/").removesuffix("/v1/traces")
    return url._replace(path=f"{path}/v1/{signal}").geturl()


def switched_off(signal: Signal) -> bool:
    return _variable("OTEL_SDK_DISABLED").lower() == "true" or "none" in _exporters(signal)


def wants_otlp(signal: Signal) -> bool:
    """False if the variable names only other exporters, such as console or prometheus."""
    names = _exporters(signal)
    return not names or "otlp" in names or "otlp_proto_http" in names


def wants_grpc(signal: Signal) -> bool:
    if "otlp_proto_grpc" in _exporters(signal):
        return True
    protocol = _variable(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or _variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    return protocol.lower() == "grpc"


def _exporters(signal: Signal) -> list[str]:
    """The variable holds names with commas between them, in any case."""
    return _variable(f"OTEL_{signal}_EXPORTER").lower().replace(",", " ").split()


def _variable(name: str) -> str:
    return os.environ.get(name.upper(), "").strip()
