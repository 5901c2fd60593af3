"""Findings that the report has never heard of, and values that a later release recorded."""

import pytest

from histwatch._findings import KINDS, FindingKind
from histwatch._record import Finding, Growth
from histwatch._report.conversations import group
from histwatch._report.gate import Gate
from support.calls import play, record, window
from support.changed import replace

LATER = Finding("from_the_future", "It happened 3 times.", "Stop it.")


def ending_with(calls, **fields):
    return [*calls[:-1], replace(calls[-1], **fields)]


class MadeUp(FindingKind):
    code = LATER.code
    title = "It went wrong"
    fix = LATER.fix
    urgency = 0

    def check(self, call, memory, found):
        return None


def add_kind(monkeypatch, **fields):
    kind = MadeUp()
    vars(kind).update(fields)
    monkeypatch.setitem(KINDS, kind.code, kind)


@pytest.mark.parametrize(
    ("need", "lacking", "says"),
    [
        ("limit", {"window_limit": None}, "limit is not known"),
        ("watermark", {"watermark": None}, "declares no watermark"),
        ("usage", {"token_source": "estimated"}, "no token counts"),
        ("shape", {"growth": Growth(per_call=100)}, "has only 12 calls"),
    ],
)
def test_the_gate_cannot_judge_a_new_kind_without_what_it_needs(monkeypatch, need, lacking, says):
    add_kind(monkeypatch, needs=(need,))
    gate = Gate(fail_on=LATER.code)
    calls = play(watermark=9_000)
    assert gate.judge(group(calls)).held
    (line,) = gate.judge(group(replace(call, **lacking) for call in calls)).unjudged
    assert says in line


@pytest.mark.parametrize(
    ("ends", "keep", "fails"), [(True, window, False), (True, list, True), (False, window, True)]
)
def test_a_bounded_curve_ends_only_the_kinds_that_say_so(monkeypatch, ends, keep, fails):
    add_kind(monkeypatch, ends_when_bounded=ends)
    conversations = group(ending_with(play(keep=keep), findings=(LATER,)))
    assert bool(Gate(fail_on=LATER.code).judge(conversations).failed) == fails


def test_the_page_takes_a_new_kinds_title(monkeypatch, cli, tmp_path):
    add_kind(monkeypatch)
    path = record(tmp_path / "calls", ending_with(play(), findings=(LATER,)))
    cli("report", path, "--html", tmp_path / "page.html")
    assert "<strong>It went wrong.</strong> Stop it." in (tmp_path / "page.html").read_text("utf-8")


def test_a_finding_from_a_later_release_is_shown_in_every_view(cli, report, tmp_path):
    path = record(tmp_path / "calls", ending_with(play(keep=window), findings=(LATER,)))
    status, out, _ = cli("report", path, "--html", tmp_path / "page.html")
    assert status == 0
    assert "from_the_future: It happened 3 times. Stop it." in out
    assert "Stop it." in (tmp_path / "page.html").read_text("utf-8").partition('id="conversation"')[0]
    assert report(path)["totals"]["findings"] == {"from_the_future": 1}
    assert cli("check", path, "--require-compaction")[0] == 0


def test_a_status_from_a_later_release_is_not_taken_for_ok(cli, tmp_path):
    calls = ending_with(play(), status="unknown", mode="unknown", token_source="unknown", forecast=None)
    (line,) = Gate(min_turns_left=1).judge(group(calls)).unjudged
    assert "a status from a later release" in line
    status, out, _ = cli("report", record(tmp_path / "calls", calls), "--html", tmp_path / "page.html")
    assert status == 0
    assert "kept by an unknown owner" in out
    assert "not growing" not in out
