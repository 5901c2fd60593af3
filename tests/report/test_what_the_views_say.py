"""What the terminal and the page both say: the verdict, findings, forecasts, tools and unknown parts."""

import html
import re

import pytest

from histwatch._record import Finding, Forecast
from histwatch._report.conversations import Conversation
from histwatch._report.description import outlook_of
from histwatch._report.wording import short_ids
from support.calls import play, record, window
from support.changed import replace
from support.pages import LONG_IDS, SITE, with_fields, with_tools, without_text


@pytest.fixture
def views(cli, tmp_path):
    """The words of the terminal and of the page."""

    def run(*conversations):
        status, out, err = cli("report", record(tmp_path / "calls", *conversations), "--html", tmp_path / "p")
        assert status == 0, err
        body = (tmp_path / "p").read_text("utf-8").partition("<main>")[2].partition("</main>")[0]
        return [" ".join(text.split()) for text in (out, html.unescape(re.sub("<.*?>", " ", body)))]

    return run


def duplicated(calls, turns):
    values = {"copies": 2, "of": "turn", "tokens": 200, "position": 4}
    finding = Finding(
        "duplicated_history", "", "Fix it.", wasted_tokens=200, position=4, template="copies", values=values
    )
    return [replace(call, findings=(finding,), site=SITE) if call.turn in turns else call for call in calls]


def test_short_healthy_chats_get_one_verdict(views):
    for text in views(play("a", 8), play("b", 8, keep=window)):
        assert "No problem was found. Every conversation is far from its limit." in text
        assert "Nothing found" in text
        assert "What if" not in text


def test_a_finding_has_its_place_waste_and_line_of_code(views):
    for text in views(duplicated(play(), range(8, 13))):
        assert "This conversation has something to fix." in text
        assert "Wasted so far: 1,000 tokens ($0.0025). Where: turns 8 to 12, message 4." in text
        assert "Called from /srv/shop/chat.py:42 in answer." in text


def test_a_problem_that_has_stopped_is_told_in_the_past(views):
    for text in views(duplicated(play(), (3, 4))):
        assert "This conversation had a problem that has stopped." in text
        assert "The prompt had a second copy of 2 turns (200 tokens)." in text


def test_waste_is_added_up_over_conversations_and_a_live_problem_is_the_example(views):
    chats = [duplicated(play(f"old-{number}"), range(3, 9)) for number in range(5)]
    for text in views(*chats, duplicated(play("live"), (12,))):
        assert "1 of 6 conversations has something to fix." in text
        assert "6,200 tokens ($0.0155)" in text
        assert re.search("(In|such as) live ?:", text)


def test_the_headline_the_first_fix_and_the_first_conversation_agree(views):
    lost = Finding("instructions_lost", "The system prompt is gone.", "Keep it.")
    *calls, last = play("forgets")
    chats = [
        duplicated(play("doubles"), (12,)),
        play("full", context_limits={"gpt-4o": 1200}),
        [*calls, replace(last, findings=(lost,))],
    ]
    terminal, page = views(*chats)
    for text in (terminal, page):
        assert (
            "1 of 3 conversations has a problem that affects users. 1 more is over the model's limit. "
            "1 more has something to fix."
        ) in text
    assert "fix. First fix instructions_lost in forgets." in terminal
    assert terminal.index("forgets gpt-4o") < terminal.index("full gpt-4o")
    assert re.search("Fix this first instructions_lost [^:]* In forgets ?:", page)


def test_the_worst_agent_stands_for_its_conversation_and_all_agents_are_in_its_cost(views):
    planner = with_fields(play("team"), labels={"agent": "planner"})
    full = play("team", context_limits={"gpt-4o": 1400})
    full = [replace(call, started_ns=call.started_ns + 10**6) for call in full]
    terminal, page = views(planner, with_fields(full, curve="c719bbf0", labels={"agent": "researcher"}))
    assert terminal.index("team agent researcher,") < terminal.index("team agent planner,")
    assert re.search(r"team keeps growing 12 1,250 100 1 \d \$0.0540", page)


def test_the_conversation_that_wastes_most_comes_first(report, tmp_path):
    chats = [duplicated(play(f"from-{turn}"), range(turn, 13)) for turn in (12, 4, 8)]
    listed = report(record(tmp_path / "calls", *chats))["conversations"]
    assert [each["id"] for each in listed] == ["from-4", "from-8", "from-12"]


def test_a_group_with_an_unpriced_call_keeps_the_cost_of_the_rest(cli, tmp_path):
    calls = with_fields([*play(), *play("own", model="home-made")], labels={"team": "a"})
    out = cli("report", record(tmp_path / "calls", calls), "--by", "team")[1]
    assert "$0.0270+" in out


def test_calls_of_one_size_get_one_time_to_the_first_token(cli, tmp_path):
    calls = [replace(call, first_token_ms=200) for call in play(turns=30, keep=lambda history: history[-7:])]
    out = " ".join(cli("report", record(tmp_path / "calls", calls))[1].split())
    assert "The first token typically took 200 ms at 450 tokens." in out


def test_the_time_to_the_first_token_is_set_against_the_input(cli, tmp_path):
    calls = [replace(call, first_token_ms=call.input_tokens / 2) for call in play()]
    calls[0] = replace(calls[0], first_token_ms=9_000)  # a slow start must not hide the trend
    out = " ".join(cli("report", record(tmp_path / "calls", calls))[1].split())
    assert "The first token typically took 225 ms at 350 tokens, and 575 ms at 1,150 tokens." in out


def test_the_advice_is_about_the_conversations_that_a_policy_changes(views):
    small_window = play("small", 10, context_limits={"gpt-4o": 1100})
    for text in views(play("roomy", 30, watermark=9_000), small_window):
        sizes = re.search(
            r"passed their watermark, the largest call would have (\d+) tokens instead of 1,050", text
        )
        assert int(sizes[1]) <= 770


def test_a_call_over_the_limit_is_not_called_close_to_it(views):
    for text in views(play(context_limits={"gpt-4o": 1200})):
        assert "This conversation is over the model's limit." in text


def test_tools_that_are_never_used_are_named(views):
    for text in views(with_tools(play())):
        assert "search 12 480 360" in text
        assert "Sent but never used: refund. That took 240 tokens." in text


def test_without_text_the_parts_are_unknown_and_no_share_is_given(views):
    for text in views(without_text(play())):
        assert "The parts of 12 calls are unknown" in text
        assert not re.search(r"0% of (all input|them)|mostly|What if", text)


def test_a_large_part_called_other_is_explained(views):
    calls = [
        replace(
            call,
            input_tokens=call.input_tokens + 700,
            parts=replace(call.parts, other=call.parts.other + 700),
        )
        for call in play()
    ]
    for text in views(calls):
        assert re.search(r'The part "other" is 5\d% of all input', text)


def test_a_hosted_search_is_in_the_cost_and_not_in_the_curve(report, tmp_path):
    *calls, last = play(turns=3)
    parts = replace(last.parts, other=last.parts.other + 9_000)
    last = replace(last, input_tokens=9_350, billed_input_tokens=9_350, prompt_tokens=350, parts=parts)
    result = report(record(tmp_path / "calls", [*calls, last]))
    kept = result["what_if"]["outcomes"][0]
    assert (kept["peak_tokens"], kept["total_tokens"]) == (350, 9_750)
    assert kept["cost_usd"] == result["totals"]["cost_usd"]


@pytest.mark.parametrize(
    ("turns_left", "ending"),
    [(52, "a turn."), (99, "99 uses 1,195 a turn instead, because large jumps seldom repeat.")],
)
def test_a_forecast_follows_from_the_figures_beside_it(turns_left, ending):
    calls = play()
    growth = replace(calls[-1].growth, per_turn=2_275)
    forecast = Forecast(turns_left=turns_left, calls_left=400, calls_left_low=200, calls_left_high=800)
    conversation = Conversation(
        "chat", with_fields(calls, growth=growth, forecast=forecast, room_left=118_400)
    )
    arithmetic = outlook_of(conversation).arithmetic
    assert arithmetic.startswith("There is room for 118,400 more tokens: 52 turns at 2,275 tokens a turn.")
    assert arithmetic.endswith(ending)


def test_a_chinese_id_is_shortened_to_the_same_width():
    assert list(short_ids(["很长的编号" * 20], 20).values()) == ["很长的...长的编号"]


def test_shortened_ids_stay_different():
    assert all(word in " ".join(short_ids(LONG_IDS, 44).values()) for word in ("north", "south"))
    ids = [f"{'x' * 60}{a}{'y' * 60}{b}{'z' * 60}" for a in "12" for b in "12"]
    assert len(set(short_ids(ids, 44).values())) == 4


@pytest.mark.parametrize(("curve", "title"), [("chat-1a2b3c4d", "chat-1a2b3c4d"), ("critic", "agent critic")])
def test_a_further_chat_of_a_session_is_not_called_an_agent(views, curve, title):
    first = with_fields(play(turns=3), conversation_id="visit")
    second = [replace(call, curve=curve, started_ns=call.started_ns + 10**12) for call in first]
    terminal, _ = views(first, second)
    assert "visit main history," in terminal
    assert f"visit {title}," in terminal
