"""A call as a span's attributes and events, and back. The names are in `_record/table.py`."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from histwatch._findings import KINDS, urgency
from histwatch._record import CallRecord, Finding, table

FINDING_EVENT = "histwatch.finding"
_GENAI_CONVERSATION_ID = "gen_ai.conversation.id"


def to_attributes(record: CallRecord) -> dict[str, Any]:
    attributes = table.CALL.to_attributes(record)
    if record.conversation_source != "inferred":  # the GenAI conventions forbid inventing an id
        attributes[_GENAI_CONVERSATION_ID] = attributes[table.CONVERSATION_ID]
    return attributes


def to_event(finding: Finding) -> dict[str, Any]:
    """The attributes of a finding's span event."""
    return table.FINDING.to_attributes(finding)


def from_attributes(
    attributes: Mapping[str, Any],
    started_ns: int,
    duration_ns: int,
    events: Iterable[Mapping[str, Any]] = (),
) -> CallRecord:
    """The call that a span describes, without its curve. A ValueError names what is wrong with it.

    `events` holds the attributes of each of the span's events. Any value may be text, as over Zipkin.
    """
    values = table.CALL.attributes_to_json(attributes)
    values["started_ns"] = started_ns
    values["duration_ns"] = duration_ns
    values.setdefault("model", "")  # some backends drop an attribute whose text is empty
    codes = [finding["code"] for finding in values["findings"]]
    values["findings"] = _read_findings(codes, events)
    return table.read_call(values)


def _read_findings(codes: list[str], events: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    unpacked = list(map(_unpack, events))
    findings = []
    for code in sorted(codes, key=urgency):  # Jaeger sorts attributes by name, which loses their order
        bare = {"code": code, "evidence": "", "fix": KINDS[code].fix if code in KINDS else ""}
        told = [table.FINDING.attributes_to_json(event) for event in unpacked if event.get("code") == code]
        findings += [bare | values for values in told] or [bare]  # some backends drop events
    return findings


def _unpack(event: Mapping[str, Any]) -> Mapping[str, Any]:
    """Over Zipkin an event becomes one string of JSON, which Jaeger stores under `event`."""
    packed = event.get("event")
    if not isinstance(packed, str) or not packed.startswith(f'{{"{FINDING_EVENT}": {{'):
        return event
    try:
        return dict(json.loads(packed)[FINDING_EVENT])
    except (ValueError, TypeError, RecursionError):  # a backend may have cut the string short
        return event
