import time

from histwatch._record import Finding
from histwatch._sinks.log import LogSink
from support.changed import replace
from support.sink_inputs import BARE, FULL, emit


def found(code, evidence="Evidence."):
    return replace(BARE, findings=(Finding(code, evidence, "Fix."),))


def test_a_finding_is_logged_only_the_first_time_in_its_conversation(caplog):
    emit([LogSink()], FULL)
    assert caplog.messages == [
        "histwatch found large_block in conversation '订单-7': Message 5, from search, has 1,200 tokens. "
        "Pass a reference."
        " Seen at turn 4, in the call at /app/chat.py:27."
    ]


def test_a_flood_is_cut_short_and_counted_and_hides_no_other_finding(caplog, monkeypatch):
    sinks = [LogSink()]
    for code in ["unbounded"] * 50 + ["near_limit"]:
        emit(sinks, found(code))
    assert [line.split()[2] for line in caplog.messages] == ["unbounded"] * 3 + ["near_limit"]
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    emit(sinks, found("unbounded"))
    assert caplog.messages[-1].endswith("(Also found, and not logged, in 47 more.)")


def test_names_from_the_app_stay_on_one_line(caplog):
    emit([LogSink()], replace(found("large_block", "From a\n\x1b[2Jb."), conversation_id="c\nd"))
    assert caplog.messages[0].isprintable()
