import json

import pytest

from histwatch._record import Block, Finding, Parts
from histwatch._record.codec import from_json, from_line, to_json, to_line
from histwatch._sinks.attributes import from_attributes, to_attributes, to_event
from support.changed import replace
from support.sink_inputs import BARE, FULL


def through_a_recording(record):
    return from_line(to_line(record))


def through_a_span(record):
    events = [to_event(finding) for finding in record.findings]
    return from_attributes(to_attributes(record), record.started_ns, record.duration_ns, events)


both_ways = pytest.mark.parametrize("read_back", [through_a_recording, through_a_span])


def test_the_full_example_sets_every_field():
    assert set(to_json(FULL)) == {"histwatch", *FULL.__struct_fields__}


def test_a_line_has_no_nulls_and_keeps_the_defaults():
    line = to_line(replace(BARE, findings=(Finding("unbounded", "", ""),)))
    assert line.startswith(b'{"histwatch":1,') and b'"status":"ok"' in line and b"null" not in line


def test_a_null_reads_as_a_missing_field():
    assert from_line(json.dumps(to_json(BARE) | {"status": None, "growth": None})) == BARE


@both_ways
def test_a_lone_surrogate_is_replaced_wherever_it_stands(read_back):
    def named(name):
        largest = (Block(9, 1, "tool", name),)
        return replace(BARE, conversation_id=name, labels={name: name}, facts={name: 1}, largest=largest)

    assert read_back(named("订\ud83d")) == named("订?")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (to_line(BARE).replace(b'"histwatch":1,', b""), "no format version"),
        (to_line(BARE).replace(b'"histwatch":1', b'"histwatch":0'), "no format version"),
        (to_line(BARE).replace(b'"histwatch":1', b'"histwatch":2'), "format version 2"),
        (to_line(BARE)[:-9], "not JSON"),
        (b"\xff" + to_line(BARE), "not JSON"),
        (json.dumps(to_json(BARE) | {"turn": "secret"}), "^turn must be a whole number, 0 or more$"),
        (json.dumps(to_json(BARE) | {"facts": {"secret": -1}}), "^facts must be a whole number, 0 or more$"),
        (json.dumps(to_json(BARE) | {"site": {"file": "secret"}}), "^site.line must be a whole number"),
    ],
)
def test_a_wrong_line_is_refused_and_not_quoted(line, message):
    with pytest.raises(ValueError, match=message):
        from_line(line)


@both_ways
@pytest.mark.parametrize("name", ["conversation_source", "kind", "token_source", "mode", "basis", "status"])
def test_a_later_word_is_unknown_and_the_rest_is_kept(read_back, name):
    assert read_back(replace(FULL, **{name: "later"})) == replace(read_back(FULL), **{name: "unknown"})


@both_ways
def test_a_later_shape_or_growing_part_is_not_guessed(read_back):
    growth = read_back(replace(FULL, growth=replace(FULL.growth, shape="spiral", part="audio"))).growth
    assert (growth.shape, growth.part, growth.per_call) == ("unknown", None, 410.5)


@both_ways
def test_a_later_role_keeps_its_message(read_back):
    call = read_back(replace(BARE, largest=(Block(20, 2, "sub-agent"), Block(10, 1, "system"))))
    assert call.largest == (Block(20, 2, "unknown"), Block(10, 1, "system"))


@both_ways
def test_a_later_api_or_finding_is_kept_as_written(read_back):
    record = replace(BARE, api="later-api", findings=(Finding("later_code", "It is 3.", "Do this."),))
    assert read_back(record) == record


def test_the_tokens_of_a_later_part_count_as_other():
    line = to_json(BARE) | {"input_tokens": 37, "parts": {"system": 10, "current": 20, "audio": 7}}
    span = to_attributes(BARE) | {"histwatch.tokens.input": 37, "histwatch.tokens.part.audio": 7}
    assert from_json(line).parts == from_attributes(span, 0, 0).parts == Parts(10, current=20, other=7)


@both_ways
@pytest.mark.parametrize("room_left", [0, -250])
def test_a_call_with_no_room_left_is_read_back(read_back, room_left):
    assert read_back(replace(BARE, room_left=room_left)).room_left == room_left
