"""Reads the values of a log, which each exporter writes in its own way."""

import math
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from histwatch._formats.values import count, fields, name
from histwatch._logs import json_values

# A number of seconds, milliseconds or microseconds since the epoch is below this until the year 5138.
_MAX_SECONDS = 10**11
_MICROSECOND_DIGITS = 6
_USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata", "token_usage")


def first(holder: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        value = holder.get(key)
        if value is not None and value != "":
            return value
    return None


def decoded(value: Any) -> Any:
    """The JSON that a text holds, even if it was encoded twice. Anything else is left as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"[')):
        try:
            value = json_values.parse(value)
        except ValueError:
            break
    return value


def tokens(value: object) -> int | None:
    """OTLP and Zipkin write whole numbers as text."""
    return count(int(value) if isinstance(value, str) and value.isdecimal() else value)


def whole_number(holder: Mapping[str, Any], key: str) -> int:
    try:
        return int(holder[key])
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f'"{key}" must be a whole number, not {str(holder[key])[:40]!r}') from None


def with_counts(holder: Any) -> dict[str, Any]:
    """A copy in which the token counts are numbers, even if an export wrote them as text."""
    return {key: _counts(value) if key in _USAGE_KEYS else value for key, value in fields(holder).items()}


def _counts(usage: Any) -> Any:
    if isinstance(usage, dict):
        return {key: _counts(value) for key, value in usage.items()}
    return tokens(usage) if isinstance(usage, str) and usage.isdecimal() else usage


def identifier(value: object) -> str | None:
    return name(str(value)) if isinstance(value, str | int) else None


def time_ns(value: object) -> int:
    """From an ISO time, in UTC if it has no zone, or from a number since the epoch. 0 if there is none."""
    if value is None or value == "":
        return 0
    if isinstance(value, str) and value.replace(".", "", 1).isdecimal():
        value = float(value) if "." in value else int(value)
    if isinstance(value, int | float) and 0 <= value < math.inf:
        for scale in (10**9, 10**6, 10**3, 1):
            if value * scale < _MAX_SECONDS * 10**9:
                return round(value * scale)
    try:
        time = datetime.fromisoformat(_for_python_3_10(str(value)))
        return round(time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp() * 10**6) * 1000
    except (ValueError, OverflowError):
        raise ValueError(f"{str(value)[:40]!r} is not a time such as 2026-03-01T09:30:00Z") from None


def _for_python_3_10(time: str) -> str:
    """It reads no "Z", and a fraction of a second only with three or six digits."""
    seconds, dot, rest = time.replace("Z", "+00:00").partition(".")
    zone = rest.lstrip("0123456789")
    fraction = rest.removesuffix(zone).ljust(_MICROSECOND_DIGITS, "0")[:_MICROSECOND_DIGITS]
    return f"{seconds}.{fraction}{zone}" if dot else seconds
