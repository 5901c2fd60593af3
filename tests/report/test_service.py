"""The verdict on the whole service: money, days, values that cost more, and data that is incomplete."""

import pytest

from histwatch._model import CallSite
from histwatch._record import Block, Compaction
from histwatch._report import prices
from histwatch._report.conversations import group
from histwatch._report.totals import add_up
from support.calls import START_NS, compacted, play, record
from support.changed import replace
from support.pages import SITE, with_fields

DAY_NS = 86_400 * 10**9
INPUT_PRICE = 2.5e-6  # of gpt-4o; a cached token costs half


def on_day(day, calls, **labels):
    return [replace(call, started_ns=call.started_ns + day * DAY_NS, labels=labels or None) for call in calls]


@pytest.fixture
def report_on(report, tmp_path):
    return lambda chats, *options: report(record(tmp_path / "calls", *chats), *options)


def test_the_cost_its_resent_part_and_the_saving_are_given_for_a_month_too(report_on):
    result = report_on([on_day(0, play("a", 40)), on_day(3, play("b", 40))])
    service = result["service"]
    resent = result["totals"]["history_share"] * result["totals"]["input_tokens"]
    assert service["resent_cost_usd"] == pytest.approx(resent * INPUT_PRICE, rel=0.001)
    assert 0 < service["saving_usd"] < service["resent_cost_usd"] < service["cost_usd"]
    for name in ("cost_usd", "resent_cost_usd", "saving_usd"):
        assert service[f"monthly_{name}"] == pytest.approx(10 * service[name], rel=0.001)
    assert [day["calls"] for day in result["days"]] == [40, 40]


def test_resent_history_that_is_cached_counts_at_the_lower_price():
    calls = play(turns=20)
    cached = [replace(call, cached_tokens=call.input_tokens - call.parts.current) for call in calls]
    assert add_up(group(cached)).resent_cost == pytest.approx(add_up(group(calls)).resent_cost / 2)


def test_a_recording_of_minutes_says_nothing_of_a_month(report_on):
    assert report_on([play()])["service"]["monthly_cost_usd"] is None


def test_a_conversation_that_passes_midnight_is_in_both_days(report_on):
    to_midnight = DAY_NS - START_NS % DAY_NS - 5 * 10**9
    calls = [replace(call, started_ns=call.started_ns + to_midnight) for call in play()]
    result = report_on([calls], "--by", "day")
    assert [day["calls"] for day in result["days"]] == [4, 8]
    assert [(row["calls"], row["conversations"]) for row in result["groups"]] == [(8, 1), (4, 1)]


def test_the_verdict_comes_before_any_conversation(cli, tmp_path):
    chats = [on_day(0, play("a", context_limits={"gpt-4o": 1300})), on_day(1, play("b", 40))]
    out = cli("report", record(tmp_path / "calls", *chats))[1]
    order = (
        "close to the model's",
        "1 of 2 conversations. At",
        "Cost by day",
        "Top causes",
        "What if",
        "turn 12,",
    )
    places = [out.index(words) for words in order]
    assert places == sorted(places)


def test_a_release_that_lost_its_trimming_is_named_without_being_asked(report_on):
    trims = on_day(0, play("a", 50, compacted), release="9")
    result = report_on([on_day(1, play("b", 50), release="10"), trims])
    assert result["verdict"].startswith("Release 10 costs 3.")
    (regression,) = result["regressions"]
    assert (regression["baseline"], regression["part"]) == ("9", "history")


def test_what_can_be_saved_is_at_least_what_the_costly_release_added(report_on):
    chats = [on_day(0, play("a", 50, compacted), release="9"), on_day(1, play("b", 50), release="10")]
    result = report_on(chats, "--by", "release")
    costly, cheap = (row["cost_usd"] for row in result["groups"])
    assert result["service"]["saving_usd"] == pytest.approx(costly - cheap, rel=0.01)


def test_a_release_that_only_has_longer_conversations_is_not_named(report_on):
    chats = [on_day(0, play("a", 10), release="1"), on_day(1, play("b", 60), release="2")]
    assert report_on(chats)["regressions"] == []


def test_a_costly_release_that_was_mended_is_not_the_headline(report_on):
    keeps = (compacted, list, compacted)
    result = report_on([on_day(n, play(str(n), 50, keep), release=str(n)) for n, keep in enumerate(keeps)])
    assert result["verdict"].startswith("No problem was found. Release 1 cost ")
    assert [each["stopped"] for each in result["regressions"]] == [True]


def test_a_costlier_model_is_named_and_no_part_is_blamed(report_on):
    result = report_on([play("a", 30, model="gpt-4o-mini"), play("b")], "--by", "model")
    assert [row["value"] for row in result["groups"]] == ["gpt-4o", "gpt-4o-mini"]
    assert [(each["value"], each["part"]) for each in result["regressions"]] == [("gpt-4o", None)]


def test_by_site_gives_lines_of_code_unless_a_label_has_that_name(report_on):
    chats = [with_fields(play("a"), site=SITE), with_fields(play("b", 3), site=CallSite("jobs.py", 7, "run"))]
    values = [row["value"] for row in report_on(chats, "--by", "site")["groups"]]
    assert values == ["/srv/shop/chat.py:42", "jobs.py:7"]
    chats[1] = with_fields(chats[1], labels={"site": "Basel"})
    assert [row["value"] for row in report_on(chats, "--by", "site")["groups"]] == [None, "Basel"]


def test_a_small_message_that_stays_costs_more_than_a_large_one_that_comes_late(report_on):
    early = Block(1_000, 2, "tool", "policy")
    late = tuple(Block(2_000 - number, 9 + number, "user") for number in range(3))
    calls = [replace(call, largest=(early,) if call.turn < 9 else late) for call in play()]
    calls[-1] = replace(calls[-1], compaction=Compaction(calls[-2].input_tokens, 2))
    first, second, *_ = report_on([calls])["costliest_messages"]
    assert (first["tool"], first["calls"], second["tokens"], second["calls"]) == ("policy", 11, 2_000, 4)


def test_sampled_calls_are_said_to_be_incomplete_first_and_give_no_month(cli, report_on, tmp_path):
    chats = [on_day(day, play(str(day), 41)[::10]) for day in range(2)]
    result = report_on(chats)
    assert "about 88% of the calls" in result["warnings"][0]
    assert result["service"]["monthly_cost_usd"] is None
    assert cli("report", tmp_path / "calls")[1].lstrip().startswith("The data is incomplete")


def test_chats_without_ids_that_start_in_the_middle_may_be_split(report_on):
    calls = play(workers=4)
    pieces = [
        with_fields(calls[worker::4], conversation_id=str(worker), conversation_source="inferred")
        for worker in range(4)
    ]
    assert "3 of 4 conversations began in the middle" in "".join(warnings := report_on(pieces)["warnings"])
    assert len(warnings) == 1  # no call is missing
    assert report_on([calls])["warnings"] == []


def test_a_cost_from_our_own_count_is_called_an_estimate(cli, tmp_path):
    *calls, last = play()
    stopped = replace(last, token_source="counted", output_tokens=None, counted_output_tokens=20)
    out = " ".join(cli("report", record(tmp_path / "calls", [*calls, stopped]))[1].split())
    assert "cost About $0.02" in out
    assert "The cost of 1 call is an estimate." in out


def test_without_the_list_prices_it_says_how_to_get_them(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(prices, "available", lambda: False)
    out = cli("report", record(tmp_path / "calls", play(model="unlisted")))[1]
    assert prices.HOW_TO_INSTALL in " ".join(out.split())


def test_where_narrows_a_conversation_that_was_joined_whole(report_on):
    calls = [replace(call, labels={"arm": "ab"[call.turn % 2]}) for call in play()]
    result = report_on([calls], "--where", "arm=a")
    (conversation,) = result["conversations"]
    assert [call["turn"] for call in conversation["calls"]] == [2, 4, 6, 8, 10, 12]
    assert (conversation["rejoined"], conversation["slope_per_turn"], result["warnings"]) == (False, 100, [])
