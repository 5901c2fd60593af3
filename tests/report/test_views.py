"""The terminal view, the live panel and the page's text. tests/e2e/test_page.py has the page in a browser."""

import importlib.util
import io
import json
import re
from pathlib import Path

import pytest
from rich.console import Console

from histwatch._findings import KINDS, evidence_of
from histwatch._report.conversations import group
from histwatch._report.summary import summarise
from histwatch._report.views import details, terminal
from histwatch._report.views.live import Follower
from support.calls import compacted, lines, play, record, window
from support.changed import replace
from support.pages import SITE, with_fields, with_tools

SMALL = {"context_limits": {"gpt-4o": 3000}}


def shown(calls, encoding="utf-8", **options):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    terminal.print_report(summarise(group(calls)), Console(file=file, **{"width": 80, **options}))
    file.seek(0)
    return file.read()


def test_the_terminal_has_the_curve_the_parts_and_each_finding():
    (finding,) = (calls := play(**SMALL))[-1].findings
    text = " ".join(shown(calls).split())
    for expected in ("1,250 │", "turn 12", "+100 tokens a turn, mostly history", "about 17 turns left"):
        assert expected in text
    assert f"history {calls[-1].parts.history:,}" in text
    assert f"unbounded: {evidence_of(finding)} {finding.fix}" in text


@pytest.mark.parametrize("width", [30, 80])
def test_many_long_conversations_fit_the_width_and_a_few_screens(width):
    calls = play(turns=90, keep=compacted)
    text = shown(
        [replace(c, conversation_id="x" * 99 + str(n)) for n in range(40) for c in calls], width=width
    )
    assert max(map(len, text.splitlines())) <= width
    assert width < 80 or (text.count("\n") < 130 and "and 20 more" in text)


def test_after_the_sums_only_the_calls_of_drawn_conversations_are_read():
    chats = [play(f"chat-{number}", 6 + number % 7, **SMALL) for number in range(30)]

    def said(forgotten):
        summary = summarise(group(call for calls in chats for call in calls), with_what_if=True)
        for conversation in summary.conversations[forgotten]:
            conversation.calls = conversation.side_calls = None
        console = Console(file=io.StringIO(), width=80)
        terminal.print_report(summary, console)
        return console.file.getvalue(), summary.tiles, summary.period

    assert said(forgotten=slice(20, None)) == said(forgotten=slice(0))


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-8"])
def test_ids_stay_text_in_any_terminal(encoding):
    text = shown([call for n in range(7) for call in play(f"[/b]\x1b[2J谢{n}", 3)], encoding)
    assert "\x1b" not in text
    assert text.count("[/b]\\x1b[2J" + ("谢" if encoding == "utf-8" else "\\u8c22")) >= 7
    assert "\\u25" not in text  # the curve is drawn with what the terminal has


def test_the_what_if_takes_the_watermark_and_states_its_limits(cli, report, tmp_path):
    path = record(tmp_path / "calls", play(turns=30))
    what_if = report(path, "--watermark", 1500)["what_if"]
    everything, *others = what_if["outcomes"]
    assert (what_if["watermark"], everything["peak_tokens"]) == (1500, 3050)
    assert min(outcome["peak_tokens"] for outcome in others) <= 1500
    _, out, _ = cli("report", path, "--watermark", 1500, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8").partition("<script")[0]
    for text in (" ".join(out.split()), page):
        assert "at a watermark of 1,500 tokens" in text
        assert "quality" in text


def test_the_docs_name_every_field_of_the_json(report, tmp_path):
    def fields(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str):
                yield key
            if isinstance(item, dict | list) and key not in ("parts", "shapes"):
                yield from fields(item)

    docs = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text("utf-8")
    docs = docs.partition("## The report's JSON")[2]
    calls = with_tools(with_fields(play(**SMALL), site=SITE, labels={"key": "value"}))
    result = report(record(tmp_path / "calls", calls), "--watermark", 600, "--by", "key")
    assert {field for field in fields(result) if f"`{field}`" not in docs} <= set(KINDS)


def test_the_page_says_what_it_left_out_and_keeps_the_peaks(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(details, "MAX_CONVERSATIONS", 2)
    monkeypatch.setattr(details, "_MAX_POINTS", 30)
    path = record(tmp_path / "calls", *(play(name, 60, compacted) for name in "abc"))
    cli("report", path, "--html", tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text("utf-8")
    first, _ = json.loads(re.search('id="data">(.*?)</script>', html)[1])["conversations"]
    (first,) = first["curves"]
    assert "Only the worst 2 of 3 are listed" in html
    assert (len(first["x"]), first["x"][-1], max(first["total"])) == (15, 60, 850)


def test_without_the_extra_html_says_what_to_install(cli, fixtures, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "plotly" else find(name))
    status, _, err = cli("report", fixtures / "otlp.jsonl", "--html", tmp_path / "page.html")
    assert (status, "pip install genai-prices jinja2 plotly" in err) == (2, True)


def test_the_page_never_overwrites_a_recording(cli, tmp_path):
    first, second = record(tmp_path / "a.jsonl", play()), record(tmp_path / "b.jsonl", play("b"))
    assert cli("report", first, "--html", first)[0] == 2
    assert cli("report", "--html", first, second)[0] == 2  # what `--html *.jsonl` expands to
    assert Path(first).read_text() == lines(play())


def panel(follower):
    console = Console(file=io.StringIO(), width=80, height=24)
    console.print(follower.panel(console))
    return console.file.getvalue()


def test_the_page_lists_fewer_conversations_when_they_have_many_agents(monkeypatch):
    monkeypatch.setattr(details, "_MAX_CURVES_IN_ALL", 7)
    (chat,) = group(play(turns=2))
    teams = [replace(chat, id=name, agents=[chat, chat]) for name in "abc"]
    summary = replace(summarise(group(play(turns=2))), conversations=teams)
    assert [each["id"] for each in details.details(summary, None)] == ["a", "b"]


def test_a_small_panel_keeps_the_findings_and_the_other_conversations_whole(tmp_path):
    labelled = with_fields(
        play("full", context_limits={"gpt-4o": 3000}), site=SITE, labels={"tenant": "north"}
    )
    follower = Follower(record(tmp_path / "calls", play("earlier"), labelled))
    follower.poll()
    console = Console(file=io.StringIO(), width=80, height=24)
    console.print(follower.panel(console))
    text = console.file.getvalue()
    assert len(text.splitlines()) <= 24
    assert "unbounded" in text
    assert text.rstrip().endswith("far from the limit")


def test_the_panel_follows_a_recording_through_its_life(tmp_path):
    path, calls = tmp_path / "calls", play(**SMALL)
    follower = Follower(str(path))
    assert not follower.poll()
    assert "Waiting for the first call" in panel(follower)
    text = lines(calls)
    path.write_text(text[:-30])  # the last line is still being written
    assert follower.poll()
    assert "about 18 turns left" in panel(follower)
    assert not follower.poll()
    with path.open("a") as file:
        file.write(text[-30:])
    follower.poll()
    assert "about 17 turns left" in panel(follower)
    assert "1,250 tokens (reported) in 24 messages, 42% of the limit of 3,000" in " ".join(
        panel(follower).split()
    )
    assert "The whole bar is the limit: 3,000 tokens." in panel(follower)
    assert panel(follower).count("\n") <= 24
    path.write_text(lines(play("next-run", 20, window)))
    follower.poll()
    assert ("next-run" in panel(follower), "turns left" in panel(follower)) == (True, False)


def test_watch_refuses_a_file_of_another_kind(cli, fixtures):
    status, _, err = cli("watch", fixtures / "chats.jsonl")
    assert (status, "line 1: not a recorded call" in err) == (2, True)


def test_the_page_does_not_call_a_chat_safe_whose_limit_is_unknown(cli, tmp_path):
    recording = record(tmp_path / "calls.jsonl", play("known"), play("other", model="home-made"))
    assert cli("report", recording, "--html", tmp_path / "page.html")[0] == 0
    top = (tmp_path / "page.html").read_text("utf-8").partition('id="conversation"')[0]
    assert "Left out: 1 conversation with no known limit" in top
    assert "No problem was found" not in top
