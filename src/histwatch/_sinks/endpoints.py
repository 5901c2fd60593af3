"""The OTLP/HTTP address of each signal, from `endpoint=` or OpenTelemetry's standard variables."""

import os
from typing import Literal

Signal = Literal["traces", "metrics"]


def url_for(signal: Signal, endpoint: str | None) -> str | None:
    if switched_off(signal):
        return None
    if endpoint:
        return f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}"
    if wants_grpc(signal):
        return None
    if exact := _variable(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"):
        return exact
    base = _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    return f"{base.rstrip('/')}/v1/{signal}" if base else None


def switched_off(signal: Signal) -> bool:
    return (
        _variable("OTEL_SDK_DISABLED").lower() == "true"
        or _variable(f"OTEL_{signal}_EXPORTER").lower() == "none"
    )


def wants_grpc(signal: Signal) -> bool:
    protocol = _variable(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or _variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    return protocol == "grpc"


def _variable(name: str) -> str:
    return os.environ.get(name.upper(), "").strip()
