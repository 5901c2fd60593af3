"""A call as a span's attributes and events, and back. The names are published."""

import functools
import json
import re
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from histwatch._findings import KINDS, evidence_of, urgency
from histwatch._guard import ours
from histwatch._record import PART_NAMES, Block, CallRecord, Finding
from histwatch._record.codec import encodable, from_values

FINDING_EVENT = "histwatch.finding"

# The attributes that metrics and readers also refer to.
CONVERSATION_ID = "histwatch.conversation.id"
KIND = "histwatch.call.kind"
INPUT_TOKENS = "histwatch.tokens.input"
REQUEST_MODEL = "gen_ai.request.model"
PROVIDER = "gen_ai.provider.name"
SHAPE = "histwatch.growth.shape"
LABEL_PREFIX = "histwatch.label."
WINDOW_USED = "histwatch.window.used"

_GENAI_CONVERSATION_ID = "gen_ai.conversation.id"
_FINDING_PREFIX = "histwatch.finding."
_CURVE = "histwatch.growth.curve"
_LARGEST = "histwatch.message.largest"
# Logfire hides any value with a word such as "session" in it, but not the conventions' conversation id.
_SCRUBBED = "[Scrubbed due to "

_BARS = "▁▂▃▄▅▆▇█"
_BLOCK = re.compile(r"#(\d{1,18}) ([\w.-]{1,40})(?:\((.{0,200}?)\))? (\d{1,18})(?:; |$)")

_Attributes = dict[str, Any]


class _Names:
    """The attribute of each of a record's fields. A field that is None has none."""

    def __init__(self, **attribute_of: str) -> None:
        self._attribute_of = attribute_of
        self._attributes = tuple(attribute_of.values())
        self._values_of = attrgetter(*attribute_of)

    def write(self, record: object, attributes: _Attributes) -> None:
        for attribute, value in zip(self._attributes, self._values_of(record), strict=True):
            if value is None:
                continue
            if type(value) is str and not value.isascii():
                attributes[attribute] = encodable(value)
            else:
                attributes[attribute] = value

    def read(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        return {name: attributes[key] for name, key in self._attribute_of.items() if key in attributes}


# A span has its own start and duration.
_CALL = _Names(
    conversation_id=CONVERSATION_ID,
    conversation_source="histwatch.conversation.source",
    turn="histwatch.turn.index",
    call="histwatch.call.index",
    kind=KIND,
    message_count="histwatch.message.count",
    input_tokens=INPUT_TOKENS,
    token_source="histwatch.tokens.source",
    model=REQUEST_MODEL,
    provider=PROVIDER,
    api="histwatch.call.api",
    response_model="gen_ai.response.model",
    error="error.type",
    output_tokens="histwatch.tokens.output",
    cached_tokens="histwatch.tokens.cached",
    tool_result_tokens="histwatch.history.tool_result_tokens",
    summary_tokens="histwatch.history.summary_tokens",
    server_tokens="histwatch.history.server_tokens",
    mode="histwatch.history.mode",
    owner="histwatch.history.owner",
    basis="histwatch.breakdown.basis",
    window_limit="histwatch.window.limit",
    window_used=WINDOW_USED,
    watermark="histwatch.window.watermark",
    status="histwatch.status",
    trimmed_tokens="histwatch.tokens.trimmed",
    room_left="histwatch.window.room_left",
    passing_tokens="histwatch.tokens.passing",
    system_prompt_tokens="histwatch.tokens.system_prompt",
    curve="histwatch.conversation.curve",
    turn_basis="histwatch.turn.basis",
    opens_turn="histwatch.turn.opens",
    caller="histwatch.call.caller",
    first_token_ms="histwatch.call.first_token_ms",
    cache_written_tokens="histwatch.tokens.cache_written",
    billed_input_tokens="histwatch.tokens.billed",
    billed_cached_tokens="histwatch.tokens.billed_cached",
    prompt_tokens="histwatch.tokens.prompt",
    facts="histwatch.facts.in_prompt",
    host="histwatch.call.host",
    reasoning_tokens="histwatch.tokens.reasoning",
    counted_output_tokens="histwatch.tokens.counted_output",
)

# The fields of a call that are records themselves.
_INNER = {
    "parts": _Names(**{part: f"histwatch.tokens.part.{part}" for part in PART_NAMES}),
    "growth": _Names(
        shape=SHAPE,
        per_call="histwatch.growth.per_call",
        per_turn="histwatch.growth.per_turn",
        part="histwatch.growth.part",
        unbounded="histwatch.growth.unbounded",
    ),
    "forecast": _Names(
        turns_left="histwatch.forecast.turns_left",
        calls_left="histwatch.forecast.calls_left",
        calls_left_low="histwatch.forecast.calls_left_low",
        calls_left_high="histwatch.forecast.calls_left_high",
    ),
    "compaction": _Names(
        tokens_before="histwatch.compaction.tokens_before",
        messages_dropped="histwatch.compaction.messages_dropped",
    ),
    "billing": _Names(
        tier="histwatch.billing.tier",
        input_audio_tokens="histwatch.billing.input_audio_tokens",
        cached_audio_tokens="histwatch.billing.cached_audio_tokens",
        hour_written_tokens="histwatch.billing.hour_written_tokens",
        output_audio_tokens="histwatch.billing.output_audio_tokens",
        output_image_tokens="histwatch.billing.output_image_tokens",
        searches="histwatch.billing.searches",
    ),
    "site": _Names(file="code.file.path", line="code.line.number", function="code.function.name"),
    "tools": _Names(
        schemas="histwatch.tools.schema_tokens",
        results="histwatch.tools.result_tokens",
        called="histwatch.tools.called",
    ),
}
# A backend may drop attributes. Without all of these, the inner record is left out.
_NEEDED = {
    "forecast": {"calls_left", "calls_left_low", "calls_left_high"},
    "compaction": {"tokens_before"},
    "site": {"file", "line", "function"},
}

# These are on the finding's span event, not on the span.
_FINDING = _Names(
    code="code",
    evidence="evidence",
    fix="fix",
    first="first",
    topic="topic",
    position="position",
    tool="tool",
    wasted_tokens="wasted_tokens",
    wasted_so_far="wasted_so_far",
    template="template",
    values="values",
)

_LEFT_OUT_IF_EMPTY = (
    "gen_ai.response.model",
    "histwatch.history.tool_result_tokens",
    "histwatch.history.summary_tokens",
    "histwatch.history.server_tokens",
    "histwatch.growth.unbounded",
)
_ROUNDED_TO_ONE_IN = {
    "histwatch.growth.per_call": 10,
    "histwatch.growth.per_turn": 10,
    "histwatch.call.first_token_ms": 10,
    WINDOW_USED: 10_000,
}
# Each is one string of JSON, so that the app's names do not become attribute names.
_COUNTS_BY_NAME = (
    "histwatch.tools.schema_tokens",
    "histwatch.tools.result_tokens",
    "histwatch.tools.called",
    "histwatch.facts.in_prompt",
)
_to_json_text = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_attributes(record: CallRecord) -> _Attributes:
    attributes: _Attributes = {}
    _CALL.write(record, attributes)
    for name, names in _INNER.items():
        if (inner := getattr(record, name)) is not None:
            names.write(inner, attributes)
    _shorten(attributes)
    if len(record.growth.curve) > 1:
        attributes[_CURVE] = _sparkline(record.growth.curve)
    if record.largest:
        attributes[_LARGEST] = _describe(record.largest)
    for finding in record.findings:
        attributes[_FINDING_PREFIX + finding.code] = True
    if record.labels:
        for key, value in record.labels.items():
            attributes[LABEL_PREFIX + encodable(key)] = encodable(str(value))
    if record.conversation_source != "inferred":  # the GenAI conventions forbid inventing an id
        attributes[_GENAI_CONVERSATION_ID] = attributes[CONVERSATION_ID]
    return attributes


def _shorten(attributes: _Attributes) -> None:
    for name in _LEFT_OUT_IF_EMPTY:
        if name in attributes and not attributes[name]:
            del attributes[name]
    for name, scale in _ROUNDED_TO_ONE_IN.items():
        if name in attributes:
            attributes[name] = round(attributes[name] * scale) / scale  # round(value, 1) can give -0.0
    for name in _COUNTS_BY_NAME:
        if name in attributes:
            attributes[name] = _counts_as_json(tuple(attributes[name].items()))


@functools.lru_cache(maxsize=64)  # most calls offer the same tools
def _counts_as_json(counts: tuple[tuple[str, int], ...]) -> str:
    return _to_json_text(dict(counts))


def _sparkline(sizes: tuple[int, ...]) -> str:
    """Scaled from zero, so that a flat curve looks flat. It is only a picture, and is not read back."""
    scale = (len(_BARS) - 0.01) / (max(sizes) or 1)  # the 0.01 keeps the largest size inside the last bar
    return "".join([_BARS[int(size * scale)] for size in sizes])


def _describe(blocks: tuple[Block, ...]) -> str:
    """Such as "#5 tool(search) 1200; #2 user 300"."""
    descriptions = []
    for block in blocks:
        tool = f"({block.tool})" if block.tool else ""
        descriptions.append(f"#{block.position} {block.role}{tool} {block.tokens}")
    return encodable("; ".join(descriptions))


def to_event(finding: Finding) -> _Attributes:
    """The attributes of a finding's span event."""
    attributes: _Attributes = {}
    _FINDING.write(finding, attributes)
    attributes["evidence"] = encodable(evidence_of(finding))
    if finding.values is not None:
        attributes["values"] = _to_json_text(finding.values)
    return attributes


def from_attributes(
    attributes: Mapping[str, Any],
    started_ns: int,
    duration_ns: int,
    events: Iterable[Mapping[str, Any]] = (),
) -> CallRecord:
    """The call that a span describes, without its curve. A ValueError names what is wrong with it.

    `events` holds the attributes of each of the span's events. Any value may be text, as over Zipkin.
    """
    attributes = _with_json_parsed(attributes, _COUNTS_BY_NAME)
    values = _CALL.read(attributes)
    for name, names in _INNER.items():
        inner = names.read(attributes)
        if inner and inner.keys() >= _NEEDED.get(name, set()):
            values[name] = inner
    if _GENAI_CONVERSATION_ID in attributes and str(values.get("conversation_id")).startswith(_SCRUBBED):
        values["conversation_id"] = attributes[_GENAI_CONVERSATION_ID]
    if str(values.get("conversation_source")).startswith(_SCRUBBED):
        values["conversation_source"] = "session"
    values.setdefault("model", "")  # some backends drop an attribute whose text is empty
    values["started_ns"] = started_ns
    values["duration_ns"] = duration_ns
    values["largest"] = _read_blocks(str(attributes.get(_LARGEST, "")))
    values["findings"] = _read_findings(_with_prefix(_FINDING_PREFIX, attributes), events)
    if labels := _with_prefix(LABEL_PREFIX, attributes):
        values["labels"] = {key: str(value) for key, value in labels.items()}
    return from_values(values, strict=False)


def _with_json_parsed(attributes: Mapping[str, Any], names: Iterable[str]) -> _Attributes:
    parsed = {name: value for name, value in attributes.items() if value is not None}
    for name in names:
        if isinstance(parsed.get(name), str):
            try:
                parsed[name] = json.loads(parsed[name])
            except ours(ValueError, RecursionError):  # a backend may have cut the text short
                del parsed[name]
    return parsed


def _with_prefix(prefix: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in attributes.items() if name.startswith(prefix)}


def _read_blocks(description: str) -> list[dict[str, Any]]:
    return [
        {"tokens": int(tokens), "position": int(position), "role": role, "tool": tool or None}
        for position, role, tool, tokens in _BLOCK.findall(description)
    ]


def _read_findings(flags: Mapping[str, Any], events: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Only the codes are attributes. The rest of each finding is in a span event."""
    codes = [code for code, flag in flags.items() if flag in (True, "true", "True")]
    unpacked = [_with_json_parsed(_unpack(event), ["values"]) for event in events]
    findings = []
    for code in sorted(codes, key=urgency):  # Jaeger sorts attributes by name, which loses their order
        bare = {"code": code, "evidence": "", "fix": KINDS[code].fix if code in KINDS else ""}
        told = [_FINDING.read(event) for event in unpacked if event.get("code") == code]
        findings += [bare | values for values in told] or [bare]  # some backends drop events
    return findings


def _unpack(event: Mapping[str, Any]) -> Mapping[str, Any]:
    """Over Zipkin an event becomes one string of JSON, which Jaeger stores under `event`."""
    packed = event.get("event")
    if not isinstance(packed, str) or not packed.startswith(f'{{"{FINDING_EVENT}": {{'):
        return event
    try:
        return dict(json.loads(packed)[FINDING_EVENT])
    except ours(ValueError, TypeError, RecursionError):  # a backend may have cut the string short
        return event
