"""Where spans and metrics go: to the app's providers, or else to an OTLP/HTTP address.

The address is from `endpoint=` or OpenTelemetry's standard variables.
"""

import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from opentelemetry import metrics, trace

Signal = Literal["traces", "metrics"]

_DEFAULT_ENDPOINT = "http://localhost:4318"  # from the OTLP exporter's specification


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

    @classmethod
    def of(cls, endpoint: str | None) -> "Urls":
        return cls(url_for("traces", endpoint), url_for("metrics", endpoint))

    @property
    def exist(self) -> bool:
        return bool(self.traces or self.metrics)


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
