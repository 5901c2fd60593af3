import random

import pytest

from histwatch._record import CallRecord, Compaction, Parts
from histwatch._report.conversations import group
from histwatch._report.policies import _SUMMARISER_PROMPT_TOKENS
from histwatch._report.totals import add_up
from histwatch._report.what_if import compare, for_curves
from histwatch.history import count_tokens
from histwatch.history._summarizer import summary_messages
from support.calls import compacted, play
from support.changed import replace
from support.histories import CHAT, MODEL, turn, words
from support.policies import really_sent, recorded


def chat_of(turns, model=MODEL, conversation_id="c", **fields):
    """2,000 tokens of system prompt, then 100 from the user and 100 from the model on each turn."""
    parts = [Parts(system=2_000, history=200 * number, current=100) for number in range(turns)]
    return [
        CallRecord(
            conversation_id=conversation_id,
            conversation_source="explicit",
            turn=n,
            call=n,
            kind="main",
            message_count=2 * n,
            input_tokens=p.total,
            token_source="reported",
            parts=p,
            model=model,
            output_tokens=96,
            **fields,
        )
        for n, p in enumerate(parts, 1)
    ]


def outcomes(conversations, watermark):
    return {outcome.policy: outcome for outcome in compare(conversations, watermark).outcomes}


def with_cache(calls, writes):
    """Each call reads all of the call before from the cache."""
    sizes = [0, *(call.input_tokens for call in calls)]
    return [
        replace(call, cached_tokens=read, cache_written_tokens=call.input_tokens - read if writes else None)
        for call, read in zip(calls, sizes, strict=False)
    ]


@pytest.mark.parametrize(
    "calls",
    [chat_of(9), with_cache(chat_of(9), False), with_cache(chat_of(9, "claude-sonnet-4-5"), True)],
    ids=["no cache", "reads", "reads and writes"],
)
def test_keeping_everything_costs_what_the_total_says(calls):
    comparison = compare([calls], 2_500)
    kept = comparison.outcomes[0]
    assert kept == replace(comparison.recorded, policy=kept.policy)
    assert kept.cost == pytest.approx(add_up(group(calls)).cost)


def test_a_policy_gets_the_cache_only_if_the_app_did():
    assert outcomes([chat_of(50)], 4_000)["window"].cached_tokens == 0
    window = outcomes([with_cache(chat_of(50), False)], 4_000)["window"]
    assert 2_000 * 49 <= window.cached_tokens < window.total_tokens


def test_short_chats_on_a_large_model_are_told_to_change_nothing():
    comparison = compare([chat_of(9, window_limit=128_000)], None)
    assert (comparison.watermark, comparison.advice.action) == (90_000, "Change nothing.")
    assert not comparison.has_rows


def test_a_saving_is_recommended_with_its_size():
    comparison = compare([chat_of(50)], 4_000)
    summarising = comparison.outcomes[-1]
    assert comparison.advice.policy == summarising.policy == "summarising"
    assert f"{1 - summarising.cost / comparison.recorded.cost:.0%} lower" in comparison.advice.reason


def test_a_policy_that_costs_more_is_recommended_only_near_the_limit():
    calls = with_cache(chat_of(14, "claude-sonnet-4-5"), True)
    advice = compare([calls], 4_000).advice
    assert advice.action == "Change nothing."
    assert advice.reason.endswith("% more.")
    advice = compare([[*calls[:-1], replace(calls[-1], status="near_limit")]], 4_000).advice
    assert advice.policy == "summarising"
    assert "higher" in advice.reason


def test_a_chat_on_its_way_to_the_limit_is_not_told_to_change_nothing():
    advice = compare([play(turns=8, context_limits={"gpt-4o": 2000})], None).advice
    assert advice.action.startswith("Shorten the history")


def test_a_watermark_that_is_never_reached_changes_nothing():
    got = outcomes([chat_of(9)], 9_000)
    for policy, outcome in got.items():
        assert outcome == replace(got["keep everything"], policy=policy)


def test_a_window_and_summaries_bound_a_chat_that_masking_cannot_help():
    got = outcomes([chat_of(50)], 4_000)
    assert got["masking"] == replace(got["keep everything"], policy="masking")
    assert max(got["window"].peak_tokens, got["summarising"].peak_tokens) <= 4_000
    assert got["summarising"].output_tokens > got["window"].output_tokens


def test_each_policy_is_within_5_percent_of_really_running_it():
    messages = CHAT.system(words(500))
    for number in range(18):
        messages += turn(CHAT, number, loop=[[150 * (number % 5)]] * (number % 3), answered=30 * (number % 4))
    log = {"model": MODEL, "messages": messages}
    got = outcomes([recorded(log)], 2_500)
    assert len({outcome.total_tokens for outcome in got.values()}) == 4
    for policy, outcome in got.items():
        sizes = really_sent(log, policy, 2_500)
        assert (outcome.total_tokens, outcome.peak_tokens) == pytest.approx(
            (sum(sizes), max(sizes)), rel=0.05
        )


def test_a_recorded_compaction_is_undone_for_keeping_everything_and_that_is_said():
    whole = chat_of(4)
    cut = replace(whole[3], input_tokens=2_100, parts=whole[0].parts, compaction=Compaction(2_500, 6))
    comparison = compare([[*whole[:3], cut]], 9_000)
    assert comparison.outcomes[0].peak_tokens == 2_700
    assert "already removed history" in comparison.caveats[-1]


def test_side_calls_and_failed_calls_are_left_out():
    chat = chat_of(3)
    extra = [replace(chat[0], kind="side"), replace(chat[2], error="RateLimitError")]
    assert compare([chat[:2] + extra + chat[2:]], 2_200) == compare([chat], 2_200)


def test_a_model_without_a_price_leaves_the_rest_priced():
    priced, local = chat_of(3), chat_of(3, model="local")
    assert outcomes([priced, local], 2_200)["window"].cost == outcomes([priced], 2_200)["window"].cost > 0
    assert outcomes([local], 2_200)["window"].cost is None


@pytest.mark.parametrize(
    ("fields", "watermark"), [({}, 5_400), ({"window_limit": 5_000}, 3_500), ({"watermark": 3_333}, 3_333)]
)
def test_the_default_watermark_is_the_declared_one_or_suits_the_model(fields, watermark):
    assert compare([chat_of(50, **fields)], None).watermark == watermark


def test_it_finds_a_watermark_far_below_the_limit_that_leaves_room_for_some_turns():
    found = compare([chat_of(200, window_limit=128_000)], None)
    assert 2_000 + 8 * 200 <= found.watermark < 20_000
    assert found.saving_of(found.advised) > 0.5
    assert found.advice.reason.startswith("Masking would do too little")


def test_a_large_system_prompt_gets_a_watermark_above_it():
    large = [
        replace(call, parts=replace(call.parts, system=50_000), input_tokens=call.input_tokens + 48_000)
        for call in chat_of(20)
    ]
    found = compare([*[chat_of(100)] * 3, large], None)
    assert max(each.tokens for each in found.watermarks) > 51_000


def test_an_app_that_compacts_is_told_what_that_saves_and_gets_no_table():
    found = compare([play(turns=60, keep=compacted)], None)
    assert not found.has_rows
    assert "already shortens its history, which saves" in found.advice.reason


def summarised_chat():
    """With the call that writes each summary, and a small side call on each turn."""
    calls = []
    summary_tokens = 0
    for call in play(turns=60, keep=compacted):
        side = replace(call, kind="side", caller=None, compaction=None, started_ns=call.started_ns - 1)
        calls.append(replace(side, input_tokens=30))
        if call.compaction:
            calls.append(replace(side, input_tokens=900))
            summary_tokens += 1
        calls.append(replace(call, summary_tokens=summary_tokens))
    return calls


def test_the_recorded_row_pays_for_the_apps_own_summaries():
    calls = summarised_chat()
    main = [call for call in calls if call.kind == "main"]
    summaries = sum(call.compaction is not None for call in main)
    found = for_curves(group(calls), None)
    assert found.recorded.total_tokens == sum(call.input_tokens for call in main) + 900 * summaries
    assert found.recorded.peak_tokens == max(call.input_tokens for call in main)
    assert "which saves" in found.advice.reason


def test_no_saving_is_given_where_the_summariser_was_not_seen():
    found = compare([[call for call in summarised_chat() if call.kind == "main"]], None)
    assert found.advice.reason.startswith("The app already shortens its history. ")


def test_a_sample_of_many_conversations_gives_nearly_the_numbers_of_them_all():
    lengths = random.Random(1).choices([5, 10, 30, 150], [8, 4, 2, 1], k=500)
    chats = [chat_of(turns, conversation_id=str(number)) for number, turns in enumerate(lengths)]
    sampled = for_curves(group(call for chat in chats for call in chat), 6_000)
    whole = compare(chats, 6_000)
    assert "estimates" in sampled.sample_note
    for estimate, exact in zip(sampled.rows, whole.rows, strict=True):
        assert estimate.cost == pytest.approx(exact.cost, rel=0.03)
        assert estimate.peak_tokens == exact.peak_tokens


def test_without_history_there_is_nothing_to_compare():
    assert compare([chat_of(1), []], None) is None


def test_it_says_that_it_does_not_judge_quality():
    assert "nothing of the quality" in compare([chat_of(3)], None).assumptions[0]


def test_the_assumed_size_of_the_summarisers_prompt_is_its_real_size():
    assert count_tokens(summary_messages(""), model=MODEL) == pytest.approx(_SUMMARISER_PROMPT_TOKENS, abs=3)
