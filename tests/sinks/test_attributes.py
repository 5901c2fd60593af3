import json

import pytest

from histwatch._findings import KINDS
from histwatch._record import Block, Growth
from histwatch._sinks.attributes import from_attributes, to_attributes, to_event
from support.changed import replace
from support.sink_inputs import BARE, FULL


def read_back(record, convert=lambda value: value):
    def converted(values):
        return {name: convert(value) for name, value in sorted(values.items())}  # as Jaeger does

    events = [converted(to_event(finding)) for finding in record.findings]
    return from_attributes(converted(to_attributes(record)), record.started_ns, record.duration_ns, events)


@pytest.mark.parametrize("convert", [lambda value: value, str], ids=["typed", "as text"])
@pytest.mark.parametrize("record", [BARE, FULL, replace(BARE, conversation_id="42")])
def test_a_span_gives_back_the_whole_record_but_its_curve(record, convert):
    assert read_back(record, convert) == replace(record, growth=replace(record.growth, curve=()))


def test_a_span_that_logfire_has_scrubbed_keeps_its_conversation():
    attributes = to_attributes(replace(BARE, conversation_id="session-7", conversation_source="session"))
    for name in ("histwatch.conversation.id", "histwatch.conversation.source"):
        attributes[name] = "[Scrubbed due to 'session']"
    record = from_attributes(attributes, 1, 1)
    assert (record.conversation_id, record.conversation_source) == ("session-7", "session")


def test_what_is_unknown_is_left_out_but_every_part_is_set():
    attributes = {name.removeprefix("histwatch."): value for name, value in to_attributes(BARE).items()}
    assert {name: value for name, value in attributes.items() if not isinstance(value, str)} == {
        "message.count": 2,
        "tokens.input": 30,
        "tokens.part.system": 10,
        "tokens.part.history": 0,
        "tokens.part.state": 0,
        "tokens.part.memory": 0,
        "tokens.part.retrieval": 0,
        "tokens.part.tool_schemas": 0,
        "tokens.part.current": 20,
        "tokens.part.other": 0,
    }


def test_an_inferred_id_is_not_given_as_the_genai_conversation():
    assert "gen_ai.conversation.id" not in to_attributes(BARE)
    assert to_attributes(FULL)["gen_ai.conversation.id"] == FULL.conversation_id


def test_fractions_are_rounded():
    attributes = to_attributes(replace(BARE, growth=Growth("flat", -0.01, 200 / 3), window_used=1 / 3))
    names = ("growth.per_call", "growth.per_turn", "window.used")
    assert [str(attributes[f"histwatch.{name}"]) for name in names] == ["0.0", "66.7", "0.3333"]


@pytest.mark.parametrize(
    ("curve", "line"), [((100, 400, 800, 200), "▁▄█▂"), ((1000, 1010, 990), "███"), ((0, 0), "▁▁")]
)
def test_the_sparkline_is_scaled_from_zero(curve, line):
    assert to_attributes(replace(BARE, growth=Growth(curve=curve)))["histwatch.growth.curve"] == line


def test_the_largest_messages_read_as_one_line():
    assert to_attributes(FULL)["histwatch.message.largest"] == "#5 tool(search) 1200; #2 user 300"


def test_a_tool_name_with_punctuation_survives():
    largest = (Block(900, 3, "tool", "db.find (v2); 查询"), Block(80, 1, "system"))
    assert read_back(replace(BARE, largest=largest)).largest == largest


def test_no_name_is_the_prefix_of_another():
    names = to_attributes(FULL)
    assert not [(short, long) for short in names for long in names if long.startswith(f"{short}.")]


def test_a_finding_whose_event_was_dropped_still_has_its_fix():
    finding = from_attributes(to_attributes(FULL), 0, 0).findings[0]
    assert (finding.code, finding.fix) == ("large_block", KINDS["large_block"].fix)


def test_events_that_came_over_zipkin_keep_their_evidence():
    events = [{"event": json.dumps({"histwatch.finding": to_event(finding)})} for finding in FULL.findings]
    events.append({"event": events[0]["event"][:40]})
    assert from_attributes(to_attributes(FULL), 0, 0, events).findings == FULL.findings


@pytest.mark.parametrize("value", ["many", "nan", "inf", -1, 1.5, True, None, [1]])
def test_a_wrong_count_is_refused_by_name(value):
    with pytest.raises(ValueError, match="input_tokens must be a whole number"):
        from_attributes(to_attributes(BARE) | {"histwatch.tokens.input": value}, 0, 0)
