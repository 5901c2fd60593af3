import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import fields

from histwatch._record import Finding
from histwatch._record.codec import from_json
from histwatch._sinks.recording import RecordingSink, to_json
from support.changed import replace
from support.processes import run
from support.sink_inputs import BARE, FULL, emit

TESTS = Path(__file__).parents[1]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_line_holds_the_whole_record(tmp_path):
    path = tmp_path / "calls.jsonl"
    for record in (BARE, FULL):
        emit([RecordingSink(str(path))], record)
    assert [from_json(line) for line in lines(path)] == [BARE, FULL]


def test_a_recording_of_version_1_still_reads():
    written = lines(TESTS / "fixtures/recording_v1_fields.jsonl")
    bare, full = map(from_json, written)
    assert bare == BARE
    added_later = {field.name: field.default for field in fields(FULL) if field.name not in written[1]}
    findings = tuple(Finding(f.code, f.evidence, f.fix, f.first) for f in FULL.findings)
    assert full == replace(FULL, findings=findings, **added_later)
    assert [to_json(bare), to_json(full)] == written


def test_a_field_added_later_is_ignored():
    assert from_json(to_json(FULL) | {"added": {"later": 1}}) == FULL


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"histwatch": 2}, "format version 2.*upgrade histwatch"),
        ({"histwatch": True}, "no format version"),
        ({"input_tokens": "30"}, "input_tokens must be a whole number"),
        ({"input_tokens": True}, "input_tokens must be a whole number"),
        ({"input_tokens": 10**400}, "input_tokens must be a whole number"),
        ({"model": None}, "model must be text"),
        ({"kind": ["main"]}, "kind must be one of main, side"),
        ({"parts": {"history": -1}}, "parts.history must be a whole number, 0 or more"),
        ({"growth": {"per_call": float("nan")}}, "growth.per_call must be a finite number"),
        ({"findings": [{"code": "unbounded"}]}, "findings.evidence must be text"),
        ({"largest": "big"}, "largest must be a list"),
    ],
)
def test_a_wrong_line_is_refused_with_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        from_json(to_json(FULL) | change)


@given(
    st.sampled_from(sorted(to_json(FULL))),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
        lambda inner: (
            st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["shape", "other"]), inner)
        ),
        max_leaves=4,
    ),
)
def test_any_value_is_either_refused_or_read_to_a_sound_record(field, value):
    try:
        record = from_json(to_json(FULL) | {field: value})
    except ValueError as error:
        assert field in str(error)
    else:
        assert from_json(json.loads(json.dumps(to_json(record), allow_nan=False))) == record


def test_a_line_cut_by_a_crash_does_not_spoil_the_next(tmp_path):
    path = tmp_path / "calls.jsonl"
    sinks = [RecordingSink(str(path))]
    emit(sinks)
    with path.open("a") as crashed:
        crashed.write('{"histwatch":1,"conver')
    emit(sinks, FULL)
    assert from_json(json.loads(path.read_text().splitlines()[2])) == FULL


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_said_once(caplog):
    emit([RecordingSink("/dev/full")] * 3)
    [message] = caplog.messages
    assert "/dev/full (No space left on device)" in message


FORKED_WRITERS = """
import os, sys
from histwatch._sinks.recording import RecordingSink
from support.sink_inputs import FULL, emit

sinks = [RecordingSink(sys.argv[1])]
emit(sinks, FULL)
for _ in range(4):
    if not os.fork():
        emit(sinks * 200, FULL)
        os._exit(0)
for _ in range(4):
    os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_processes_append_at_once_and_no_lines_mix(tmp_path):
    path = tmp_path / "calls.jsonl"
    run(sys.executable, "-c", FORKED_WRITERS, path, cwd=TESTS)
    written = [json.loads(line) for line in path.read_text().splitlines() if line]
    assert [from_json(line) for line in written] == [FULL] * 801
