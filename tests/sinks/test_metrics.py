import gc
import inspect
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from opentelemetry.metrics import Meter

from histwatch import _guard
from histwatch._findings import KINDS
from histwatch._record import Forecast, Growth
from histwatch._settings import Settings
from histwatch._sinks import metrics
from histwatch._sinks.outputs import Outputs
from histwatch._state.live import Live
from support.changed import replace
from support.sink_inputs import BARE, FULL, emit
from support.telemetry import Telemetry

LIVE_GAUGES = {f"histwatch.live.{name}" for name in ("steepest_slope", "fewest_calls_left", "fullest_window")}


def totals(telemetry, name, label=None):
    sums = {}
    for point in telemetry.metrics().get(f"histwatch.{name}", ()):
        key = point.attributes[label] if label else None
        sums[key] = sums.get(key, 0) + point.value
    return sums if label else sums.get(None)


def climbing(conversation, slope, calls_left=100, unbounded=True):
    return replace(
        BARE,
        conversation_id=conversation,
        growth=Growth("linear", slope, unbounded=unbounded),
        forecast=Forecast(calls_left=calls_left, calls_left_low=0, calls_left_high=200),
        window_used=1 / calls_left,
    )


def test_the_counters_behind_alerts_exist_before_any_call(sinks, telemetry):
    assert totals(telemetry, "findings", "histwatch.code") == dict.fromkeys(KINDS, 0)
    assert totals(telemetry, "overflows") == totals(telemetry, "errors") == 0


def test_calls_add_up(sinks, telemetry):
    for record in (FULL, replace(FULL, status="overflow"), BARE):
        emit(sinks, record)
    by_part = totals(telemetry, "tokens.sent", "histwatch.part")
    assert (by_part["history"], by_part["system"], sum(by_part.values())) == (4000, 210, 7230)
    assert sum(point.sum for point in telemetry.metrics()["histwatch.tokens.input"]) == 7230
    assert totals(telemetry, "compactions", "gen_ai.request.model") == {"claude-sonnet-4-5": 2, "gpt-4o": 0}
    assert totals(telemetry, "overflows") == 1


def test_a_finding_counts_only_the_first_time_in_a_conversation(sinks, telemetry):
    emit(sinks, FULL)
    found = totals(telemetry, "findings", "histwatch.code")
    assert (found["large_block"], found["compaction_late"]) == (1, 0)


def test_our_own_failures_are_counted(sinks, telemetry, swallowed):
    _guard.report("testing", KeyError())
    swallowed.clear()
    assert totals(telemetry, "errors") == 1


def test_gauges_show_the_worst_live_conversation(telemetry):
    def live(slope, calls_left):
        return Live(0, 0, False, "gpt-4o", "openai", None, "linear", slope, calls_left, 1 / calls_left)

    conversations = [live(300, 20), live(500, 50), live(None, 100)]
    outputs = Outputs(live=lambda: conversations)
    outputs.configure(Settings(), None, telemetry.meter_provider)
    assert totals(telemetry, "live.steepest_slope") == 500
    assert totals(telemetry, "live.fewest_calls_left") == 20
    assert totals(telemetry, "live.fullest_window") == 0.05
    assert totals(telemetry, "live.conversations", "histwatch.growth.shape")["linear"] == 3
    del conversations[:2]
    assert [point.value for point in telemetry.metrics()["histwatch.live.steepest_slope"]] == [0]
    conversations.clear()
    assert not LIVE_GAUGES & set(telemetry.metrics())
    assert totals(telemetry, "live.conversations") == 0
    outputs.close()


def test_side_calls_count_their_tokens_and_nothing_else(sinks, telemetry):
    emit(sinks, replace(climbing("a", 900), kind="side"))
    assert totals(telemetry, "tokens.sent", "histwatch.call.kind") == {"main": 0, "side": 30}
    assert not (LIVE_GAUGES | {"histwatch.growth.slope", "histwatch.window.used"}) & set(telemetry.metrics())


def test_a_falling_slope_counts_as_zero(sinks, telemetry):
    emit(sinks, climbing("a", -12))
    [point] = telemetry.metrics()["histwatch.growth.slope"]
    assert (point.count, point.sum, point.attributes["histwatch.growth.shape"]) == (1, 0, "linear")


@pytest.mark.skipif(
    "explicit_bucket_boundaries_advisory" not in inspect.signature(Meter.create_histogram).parameters,
    reason="this OpenTelemetry takes buckets only from the provider's views",
)
def test_histograms_have_our_buckets(sinks, telemetry):
    emit(sinks, FULL)
    points = telemetry.metrics()
    assert {name: list(points[name][0].explicit_bounds) for name in metrics.BUCKETS} == metrics.BUCKETS


def test_labels_are_bounded(outputs, telemetry):
    sinks = outputs.configure(Settings(), None, telemetry.meter_provider)
    for number in range(100):
        emit(sinks, replace(BARE, model=f"tuned-{number}", conversation_id=str(number)))
    by_model = totals(telemetry, "tokens.sent", "gen_ai.request.model")
    assert (len(by_model), by_model["other"]) == (21, 80 * 30)


def test_no_call_is_lost_between_threads_and_collections(sinks, telemetry):
    def work(number):
        emit(sinks, climbing(str(number), 10))
        if number % 100 == 0:
            telemetry.metrics()

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(1000)))
    assert totals(telemetry, "tokens.sent") == 30_000
    assert len(telemetry.spans) == 1000


def test_nothing_is_observed_after_close_until_the_provider_is_used_again(outputs, sinks, telemetry):
    emit(sinks, climbing("before", 900))
    outputs.close()
    emit(sinks, climbing("while closed", 800))
    assert set(telemetry.metrics()) == set(metrics.BUCKETS)
    assert len(telemetry.spans) == 1
    gc.collect()
    emit(outputs.configure(Settings(), None, telemetry.meter_provider), climbing("after", 100))
    assert totals(telemetry, "tokens.sent") == 60


def test_a_provider_is_not_kept_alive_after_close(outputs):
    provider = Telemetry().meter_provider
    if isinstance(provider._all_metric_readers, set):
        pytest.skip("this OpenTelemetry keeps every reader for ever, and our callbacks with it")
    emit(outputs.configure(Settings(), None, provider))
    outputs.close()
    provider = weakref.ref(provider)
    gc.collect()
    assert provider() is None


def test_only_the_chosen_labels_reach_the_metrics_and_their_values_are_capped(outputs, telemetry):
    sinks = outputs.configure(Settings(metric_labels=("tenant",)), None, telemetry.meter_provider)
    for number in range(25):
        emit(sinks, replace(BARE, labels={"tenant": f"t{number}", "user": str(number)}))
    emit(sinks, BARE)
    points = telemetry.metrics()["histwatch.tokens.input"]
    calls = {point.attributes["histwatch.label.tenant"]: point.count for point in points}
    assert calls == {f"t{number}": 1 for number in range(20)} | {"other": 5, "": 1}
    assert not any("histwatch.label.user" in point.attributes for point in points)


def test_a_meter_provider_that_cannot_be_hashed_gets_metrics(outputs, telemetry):
    @dataclass
    class Proxy:  # as Logfire's is
        get_meter: object

    emit(outputs.configure(Settings(), None, Proxy(telemetry.meter_provider.get_meter)))
    assert telemetry.metrics()["histwatch.tokens.input"][0].count == 1
