"""Our rates give the price that genai-prices gives."""

import random
from datetime import datetime, timezone

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from histwatch import _prices as prices
from histwatch._formats import gemini_live, realtime
from histwatch._model import Billing
from histwatch._prices.hosts import PRICE_LISTS, host_of
from histwatch._record import Parts
from support.changed import replace
from support.sink_inputs import BARE

NOON = datetime(2026, 12, 30, 12, tzinfo=timezone.utc)


def call_of(model, tokens=1000, at=NOON, **changes):
    usual = {"provider": "openai", "token_source": "reported", "output_tokens": 100}
    started_ns = int(at.timestamp()) * 10**9
    return replace(BARE, model=model, input_tokens=tokens, started_ns=started_ns, **usual | changes)


def ours(call):
    usage = prices.usage_of(call)
    rates = prices.list_rates(call, usage.input)
    return prices.cost(rates, usage) if rates else None


def theirs(model, provider=None, at=NOON, context=None, **usage):
    usage = genai_prices.Usage(**{"input_tokens": 1000, "output_tokens": 100} | usage)
    price = genai_prices.calc_price(
        usage, model, provider_id=provider, genai_request_timestamp=at, price_context=context
    )
    return pytest.approx(float(price.total_price))


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "x-ai", "perplexity", "aws", "azure"])
@pytest.mark.filterwarnings("ignore")
def test_every_kind_of_token_has_its_list_price(provider):
    rng = random.Random(0)
    [listed] = [each for each in get_snapshot().providers if each.id == provider]
    compared = 0
    for model in listed.models:
        tokens = rng.choice([900, 200_000, 200_001, 700_000])
        billing = Billing(
            input_audio_tokens=200,
            cached_audio_tokens=50,
            hour_written_tokens=70,
            output_audio_tokens=20,
            output_image_tokens=10,
            searches=2,
        )
        details = {"cached_tokens": 300, "cache_written_tokens": 100, "reasoning_tokens": 30}
        cost = ours(call_of(model.id, tokens, host=provider, billing=billing, **details))
        if cost is None:
            continue
        compared += 1
        assert cost == theirs(
            model.id,
            provider,
            input_tokens=tokens,
            cache_read_tokens=300,
            cache_write_tokens=100,
            cache_write_1h_tokens=70,
            input_audio_tokens=200,
            cache_audio_read_tokens=50,
            output_audio_tokens=20,
            output_image_tokens=10,
            output_reasoning_tokens=30,
            web_searches=2,
        ), model.id
    assert compared > len(listed.models) / 3


@pytest.mark.parametrize("tokens", [200_000, 200_001])
def test_a_long_prompt_has_its_own_price(tokens):
    assert ours(call_of("gemini-2.5-pro", tokens)) == theirs("gemini-2.5-pro", input_tokens=tokens)


def test_the_price_is_that_of_the_calls_day_and_hour():
    moments = [
        ("o3", datetime(2025, 6, 9, 23, 59, tzinfo=timezone.utc)),
        ("o3", datetime(2025, 6, 10, tzinfo=timezone.utc)),
        ("deepseek-chat", datetime(2025, 6, 1, 16, 29, tzinfo=timezone.utc)),
        ("deepseek-chat", datetime(2025, 6, 1, 16, 30, tzinfo=timezone.utc)),
    ]
    costs = [ours(call_of(model, at=at)) for model, at in moments]
    assert costs == [theirs(model, at=at) for model, at in moments]
    assert len(set(costs)) == 4


def test_a_call_with_no_time_has_todays_price():
    assert ours(replace(call_of("o3"), started_ns=0)) == theirs("o3", at=None)


def test_a_tier_has_its_price_or_the_cost_is_an_estimate():
    flex = call_of("gpt-5", billing=Billing(tier="flex"))
    assert ours(flex) == theirs("gpt-5", context={"service_tier": "flex"}) != ours(call_of("gpt-5"))
    unlisted = call_of("gpt-5", billing=Billing(tier="scale"))
    assert ours(unlisted) == theirs("gpt-5")
    assert (prices.is_estimate(flex), prices.is_estimate(unlisted)) == (False, True)


@pytest.mark.parametrize("voice", [realtime, gemini_live])
def test_a_voice_call_with_no_count_of_its_audio_is_an_estimate(voice):
    call = call_of("gpt-realtime", api=voice.FORMAT.name)
    assert prices.is_estimate(call)
    assert not prices.is_estimate(replace(call, billing=Billing(input_audio_tokens=800)))


def test_a_known_host_has_only_its_own_prices():
    assert ours(call_of("gpt-oss-120b", host="cerebras")) == theirs("gpt-oss-120b", "cerebras")
    assert ours(call_of("gpt-4o", host="cerebras")) is None


def test_a_free_variant_never_has_the_paid_price():
    assert not ours(call_of("openai/gpt-4o:free", response_model="openai/gpt-4o", host="openrouter"))


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "anthropic/claude-sonnet-4-5"])
def test_an_unknown_host_keeps_the_makers_price(model):
    assert ours(call_of(model)) == theirs("claude-sonnet-4-5")


def test_ollama_and_an_unknown_model_have_no_price():
    assert ours(call_of("deepseek-r1")) is not None
    assert ours(call_of("deepseek-r1", api="ollama")) is None
    assert ours(call_of("deepseek-r1", api="langchain", provider="ollama")) is None
    assert ours(call_of("ollama_chat/deepseek-r1")) is None
    assert ours(call_of("home-made")) is None


def test_only_a_listed_address_names_a_host():
    addresses = ["openrouter.ai", "eu.openrouter.ai", "notopenrouter.ai", "openrouter.ai.test", "10.0.0.1"]
    assert list(map(host_of, addresses)) == ["openrouter", "openrouter", None, None, None]
    assert set(PRICE_LISTS.values()) <= {provider.id for provider in get_snapshot().providers}


def test_the_parts_add_up_and_the_cache_covers_the_start_of_the_prompt():
    parts = Parts(system=200, history=700, current=100)
    call = call_of("gpt-4o", parts=parts, cached_tokens=600, billed_input_tokens=1400)
    usage = prices.usage_of(call)
    costs = prices.cost_by_part(call, prices.list_rates(call, usage.input), usage)
    in_millionths = {part: cost * 1e6 for part, cost in zip(prices.COST_PARTS, costs, strict=True) if cost}
    assert in_millionths == pytest.approx(
        {"system": 250, "history": 400 * 1.25 + 300 * 2.5, "current": 250, "other": 1000, "output": 1000}
    )
    assert sum(costs) == pytest.approx(ours(call))
