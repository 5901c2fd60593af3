"""`histwatch compare`. In `play`, turn N is billed 50 + 100 N tokens, and `window` holds that at 450."""

import json
from functools import cache

import pytest

from histwatch._record import Finding, Parts
from histwatch._report import compare as comparing
from histwatch._report.conversations import group
from support import calls as scripted
from support.calls import compacted, record, window
from support.changed import replace
from support.pages import HOSTILE, with_fields, without_text

LOST = Finding("dropped_facts", "The declared fact 'allergy' left the prompt.", "Keep it.", topic="allergy")
HOUR_NS = 3600 * 10**9

play = cache(scripted.play)  # no test changes the calls


def later(calls):
    return [replace(call, started_ns=call.started_ns and call.started_ns + HOUR_NS) for call in calls]


def several(*lengths, keep=list):
    return [call for index, turns in enumerate(lengths) for call in play(f"chat-{index}", turns, keep)]


def losing_a_fact(calls, turn):
    return [replace(call, findings=(LOST,)) if call.turn == turn else call for call in calls]


def side_call_before(call, tokens, **fields):
    start = call.started_ns - 10**7
    fields |= {"input_tokens": tokens, "parts": Parts(current=tokens), "turn": None, "call": None}
    return replace(call, kind="side", started_ns=start, duration_ns=10**6, **fields)


@pytest.fixture
def run(cli, tmp_path):
    def compare(before, after, *options):
        paths = record(tmp_path / "before.jsonl", before), record(tmp_path / "after.jsonl", later(after))
        return cli("compare", *paths, *options)

    return compare


@pytest.fixture
def compare(run):
    def as_json(before, after, *options):
        status, out, err = run(before, after, "--json", *options)
        assert status == 0, err
        return json.loads(out)

    return as_json


def test_each_side_has_the_totals_of_its_report(compare, report, tmp_path):
    both = compare(play(), play(keep=window))
    assert both["before"] == report(tmp_path / "before.jsonl")["totals"]
    assert both["after"] == report(tmp_path / "after.jsonl")["totals"]


def test_the_figures_are_those_of_an_average_turn(compare):
    both = compare(play(turns=10), play(turns=10, keep=window))
    before = both["compared"]["before"]
    after = both["compared"]["after"]
    assert (before["input_tokens_per_turn"], after["input_tokens_per_turn"]) == (600, 390)
    assert (before["peak_input_tokens"], after["peak_input_tokens"]) == (1050, 450)
    assert (before["slope_per_turn"], after["slope_per_turn"]) == (100, 0)
    assert (before["shape"], after["shape"]) == ("linear", "flat")
    assert (before["duration_ms"], after["duration_ms"]) == (355, 345)
    assert sum(after["parts_per_turn"].values()) == pytest.approx(390, abs=0.3)
    assert both["compared"]["increase_percent"] == -35
    assert both["verdict"] == "Input tokens per turn fell by 35%."
    assert both["cautions"] == []


@pytest.mark.parametrize("keep", [list, compacted])
@pytest.mark.parametrize(
    ("before", "after"),
    [((3,), (24,)), ((24,), (10,)), ((12,), (12, 12, 12)), ((3, 3, 3, 20), (20, 20, 5)), ((2, 16), (16,))],
)
def test_the_same_app_is_the_same_however_many_and_long_its_conversations(compare, before, after, keep):
    compared = compare(several(*before, keep=keep), several(*after, keep=keep))["compared"]
    assert compared["increase_percent"] == 0
    for figure in ("input_tokens_per_turn", "peak_input_tokens", "cost_usd_per_turn", "duration_ms"):
        assert compared["before"][figure] == pytest.approx(compared["after"][figure])


def test_growth_is_read_where_the_shorter_run_ends(compare):
    compared = compare(play(turns=4, keep=window), play(turns=20, keep=window))["compared"]
    assert compared["before"] == compared["after"]


def test_growth_is_right_for_a_conversation_that_several_workers_served(compare):
    compared = compare(play(turns=8), play(turns=20, workers=3))["compared"]
    assert compared["after"]["slope_per_turn"] == 100


def test_a_short_run_that_grows_does_not_beat_a_long_one_that_is_bounded(run):
    long_and_bounded = play(turns=40, keep=lambda history: history[-11:])
    assert run(long_and_bounded, play(turns=10), "--max-increase", "10")[0] == 1


def test_turns_that_one_run_lacks_are_said_to_be_left_out(compare):
    both = compare(play(turns=5), play(turns=12))
    assert (both["compared"]["first_turn"], both["compared"]["last_turn"]) == (1, 5)
    (caution,) = both["cautions"]
    assert "The run after has turns 1 to 12. The figures leave out 7 of its 12 turns" in caution


@pytest.mark.parametrize("conversation", ["chat", "no conversation"])
def test_a_summariser_counts_against_the_saving(compare, conversation):
    calls = play(turns=10)
    both = compare(calls, [*calls, side_call_before(calls[5], 3000, conversation_id=conversation)])
    assert both["compared"]["after"]["parts_per_turn"]["side_calls"] == 300
    assert both["compared"]["increase_percent"] == 50


def test_a_side_call_of_a_turn_that_is_left_out_is_left_out_too(compare):
    calls = play(turns=10)
    assert compare(calls[:5], [*calls, side_call_before(calls[5], 3000)])["compared"]["increase_percent"] == 0


@pytest.mark.parametrize(("main_turns", "increase", "is_warned"), [(3, 100, False), (1, 500, True)])
def test_another_agents_calls_count_and_a_takeover_is_pointed_out(main_turns, increase, is_warned):
    alone = group(play(turns=main_turns))
    team = group(later(play(turns=main_turns)))
    (helper,) = group(later(with_fields(play(turns=3), curve="helper")))
    team[0] = replace(team[0], agents=[helper])
    comparison = comparing.compare(comparing.Run("alone", alone), comparing.Run("team", team))
    assert comparison.matched.increase_percent == increase
    assert any("--where agent=NAME" in caution for caution in comparison.cautions) == is_warned


def test_failed_calls_are_no_saving(compare):
    calls = play(turns=10)
    refused = with_fields(calls[6:], error="BadRequestError", status="overflow", token_source="counted")
    both = compare(calls, calls[:6] + refused)
    assert both["compared"]["increase_percent"] == 0
    assert "The run after has 4 failed calls (4 refused as too large)" in both["cautions"][-1]


def test_cost_is_after_caching_so_fewer_tokens_can_cost_more(compare):
    cached = [replace(call, cached_tokens=call.input_tokens - 100) for call in play(turns=10)]
    compared = compare(cached, play(turns=10, keep=window), "--price", "gpt-4o=10,0,1")["compared"]
    assert compared["before"]["cost_usd_per_turn"] == pytest.approx((100 * 10 + 500 * 1) / 1e6)
    assert compared["after"]["cost_usd_per_turn"] == pytest.approx(390 * 10 / 1e6)


def test_the_last_line_says_when_fewer_tokens_cost_more(run):
    cached = [replace(call, cached_tokens=call.input_tokens - 100) for call in play(turns=10)]
    _, out, _ = run(cached, play(turns=10, keep=window), "--price", "gpt-4o=10,0,1")
    assert "fell by 35%. But the cost per turn rose." in out


def test_what_is_not_known_is_left_out(compare, run):
    unknown = without_text(play(model="house-model"))
    both = compare(play(), unknown)
    after = both["compared"]["after"]
    assert (after["cost_usd_per_turn"], after["parts_per_turn"], after["first_token_ms"]) == (
        None,
        None,
        None,
    )
    assert "gpt-4o before, and house-model after" in both["cautions"][0]
    said = " ".join(run(play(), unknown)[1].split())
    assert "No price is known for house-model" in said
    assert "The parts are not compared" in said


def test_estimates_are_pointed_out(compare):
    (caution,) = compare(play(), with_fields(play(), token_source="estimated"))["cautions"]
    assert "estimates for 0% of the calls before, and 100% after" in caution


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (losing_a_fact(play(), 8), play(), "gone"),
        (play(), losing_a_fact(play(), 8), "new"),
        (losing_a_fact(play(), 8), losing_a_fact(play(), 9), "stayed"),
        (losing_a_fact(play(), 8), play(turns=7), "only_before"),
        (play(turns=7), losing_a_fact(play(), 8), "only_after"),
    ],
)
def test_a_finding_has_come_or_gone_only_if_both_runs_reach_its_turn(compare, before, after, change):
    (finding,) = compare(before, after)["findings"]
    assert (finding["code"], finding["change"]) == ("dropped_facts", change)


def test_the_last_line_names_a_new_finding_beside_the_saving(run):
    _, out, _ = run(play(turns=10), losing_a_fact(play(turns=10, keep=window), 5))
    assert out.splitlines()[-1] == "Input tokens per turn fell by 35%. New findings: dropped_facts."
    assert "input tokens per turn 600 390 -35%" in " ".join(out.split())
    assert "'allergy'" in out


@pytest.mark.parametrize(("allowed", "status"), [("50", 1), ("53.8", 1), ("54%", 0), ("0", 1)])
def test_the_gate_fails_a_rise_above_the_percentage(run, allowed, status):
    done, out, err = run(play(turns=10, keep=window), play(turns=10), "--json", "--max-increase", allowed)
    assert done == status
    assert err.startswith("FAILED" if status else "PASSED")
    assert "from 390 to 600 (+53.85%)" in err
    assert json.loads(out)


def test_the_gate_passes_equal_runs_and_can_require_a_fall(run):
    assert run(several(7, 3), several(7, 7, 9), "--max-increase", "0")[0] == 0
    assert run(play(turns=10), play(turns=10, keep=window), "--max-increase", "-30")[0] == 0
    assert run(play(turns=10), play(turns=10, keep=window), "--max-increase", "-40")[0] == 1


@pytest.mark.parametrize(
    ("after", "why"),
    [
        (play(turns=1), "A first turn has no history"),
        (play(turns=20)[14:], "No turn is in both"),
        (with_fields(play(), turn=None, call=None), "turns of the run after are not known"),
        (with_fields(play(), error="APIError", token_source="counted"), "Every call of the run after failed"),
    ],
)
def test_runs_that_cannot_be_compared_never_pass_the_gate(compare, run, tmp_path, after, why):
    both = compare(play(), after, "--html", tmp_path / "page.html")
    assert both["compared"] is None
    assert why in both["why_not_compared"]
    assert why in (tmp_path / "page.html").read_text("utf-8")
    status, out, err = run(play(), after, "--max-increase", "10")
    assert status == 2
    assert "These runs cannot be compared." in out
    assert why in err


def test_two_apps_of_one_turn_can_be_compared(compare):
    assert compare(play(turns=1), play(turns=1))["compared"]["increase_percent"] == 0


def test_a_recording_that_still_holds_the_earlier_run_is_pointed_out(cli, tmp_path):
    before = record(tmp_path / "before.jsonl", play())
    after = record(tmp_path / "after.jsonl", play(), later(play("new", keep=window)))
    assert "Both runs hold the same 12 calls" in cli("compare", before, after)[1]


def test_labels_narrow_both_runs_or_tell_them_apart(cli, tmp_path):
    path = record(
        tmp_path / "calls.jsonl",
        with_fields(play("a", 10), labels={"release": "41", "tenant": "north"}),
        with_fields(play("b", 10, window), labels={"release": "42", "tenant": "north"}),
        with_fields(play("c", 10), labels={"release": "42", "tenant": "south"}),
    )
    options = ("--where", "tenant=north", "--where-before", "release=41", "--where-after", "release=42")
    assert (
        json.loads(cli("compare", path, path, *options, "--json")[1])["compared"]["increase_percent"] == -35
    )


def test_chat_logs_can_be_compared(cli, fixtures):
    status, out, _ = cli("compare", fixtures / "chats.jsonl", fixtures / "chats.jsonl", "--json")
    assert status == 0
    assert any("A chat log does not show" in caution for caution in json.loads(out)["cautions"])


def test_names_stay_text(run, tmp_path):
    name = f"{HOSTILE}[bold]\x1b[2J"
    after = losing_a_fact(play(name, model=name), 3)
    _, out, _ = run(play(), after, "--html", tmp_path / "page.html")
    assert "\x1b" not in out
    assert HOSTILE not in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["good", "missing"], "missing: No such file"),
        (["empty", "good"], "empty: no calls"),
        (["good", "text"], "text: "),
        (["good", "good", "--where", "tenant=north"], "no call has a label"),
        (["good", "good", "--where-after", "north"], "KEY=VALUE"),
        (["good", "good", "--html", "good"], "would overwrite"),
        (["good", "good", "--price", "cheap"], "--price must be"),
        (["good", "good", "--max-increase", "nan"], "must be a number"),
        (["good", "good", "--max-increase", "ten"], "must be a number"),
        (["good"], "AFTER"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "good", play(turns=3))
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("Dear diary")
    try:
        status, out, err = cli("compare", *arguments)
    except SystemExit as stop:  # from argparse
        status = stop.code
        out, err = capsys.readouterr()
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
