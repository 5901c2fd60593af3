"""What each provider's usage says that changes the price."""

import pytest

from histwatch._formats import (
    chat,
    converse,
    gemini,
    interactions,
    langchain,
    messages,
    ollama,
    realtime,
    responses,
)
from histwatch._model import Billing
from support.transport import chat_events, chat_reply, messages_events, responses_reply

COUNTS = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}
AUDIO = Billing(input_audio_tokens=800, cached_audio_tokens=500, output_audio_tokens=60)


def streamed(wire_format, events):
    reader = wire_format.events()
    for event in events:
        reader.feed(event)
    return reader.reply()


def test_a_plain_call_has_no_billing():
    zeros = {"audio_tokens": 0, "cached_tokens": 0}
    usage = COUNTS | {"prompt_tokens_details": zeros, "completion_tokens_details": zeros}
    assert chat.FORMAT.parse_reply(chat_reply(usage=usage, service_tier="default")).billing is None


@pytest.mark.parametrize(("word", "billing"), [("flex", Billing(tier="flex")), ("my text", None), ([], None)])
def test_only_a_known_tier_is_kept(word, billing):
    events = [event | {"service_tier": word} for event in chat_events()]
    assert streamed(chat.FORMAT, events).billing == billing
    assert chat.FORMAT.parse_reply(chat_reply(service_tier=word)).billing == billing
    assert responses.FORMAT.parse_reply(responses_reply(service_tier=word)).billing == billing


@pytest.mark.parametrize(("total", "output"), [(1000, 100), (1040, 140)])
def test_reasoning_is_added_to_the_output_only_where_the_total_has_it_apart(total, output):
    usage = COUNTS | {"total_tokens": total, "completion_tokens_details": {"reasoning_tokens": 40}}
    reply = chat.FORMAT.parse_reply(chat_reply(usage=usage))
    assert (reply.output_tokens, reply.reasoning_tokens) == (output, 40)


@pytest.mark.parametrize(("model", "output"), [("gemini-2.5-pro", 162), ("another", 100)])
def test_geminis_chat_api_has_thoughts_only_in_the_total(model, output):
    reply = chat_reply(model=model, usage=COUNTS | {"total_tokens": 1062})
    assert chat.FORMAT.parse_reply(reply).output_tokens == output
    assert streamed(chat.FORMAT, [reply | {"choices": []}]).output_tokens == output


def test_mistral_bills_audio_beside_the_prompt():
    usage = COUNTS | {"total_tokens": 1375, "prompt_tokens_details": {"audio_tokens": 375}}
    reply = chat.FORMAT.parse_reply(chat_reply(usage=usage))
    assert (reply.input_tokens, reply.billed_input_tokens) == (900, 1275)


def test_realtime_audio():
    sent = {"audio_tokens": 800, "cached_tokens": 550, "cached_tokens_details": {"audio_tokens": 500}}
    usage = COUNTS | {"input_token_details": sent, "output_token_details": {"audio_tokens": 60}}
    assert realtime.FORMAT.parse_reply({"usage": usage}).billing == AUDIO


def test_googles_audio_and_tiers():
    def audio(key, tokens, word):
        return [{"modality": "TEXT", key: 1}, {"modality": word, key: tokens}]

    lists = {"promptTokensDetails": 800, "cacheTokensDetails": 500, "responseTokensDetails": 60}
    usage = {name: audio("tokenCount", tokens, "AUDIO") for name, tokens in lists.items()}
    assert gemini.read_usage({"promptTokenCount": 900, **usage}).billing == AUDIO
    assert gemini.read_usage({"promptTokenCount": 9, "trafficType": "ON_DEMAND_FLEX"}).billing.tier == "flex"

    lists = {"input": 800, "cached": 500, "output": 60}
    usage = {f"{name}_tokens_by_modality": audio("tokens", tokens, "audio") for name, tokens in lists.items()}
    assert interactions.FORMAT.parse_reply({"usage": {"total_input_tokens": 900, **usage}}).billing == AUDIO


def test_anthropics_speed_long_cache_and_searches():
    events = messages_events()
    events[0]["message"]["usage"] |= {
        "speed": "fast",
        "service_tier": "standard",
        "cache_creation": {"ephemeral_1h_input_tokens": 4, "ephemeral_5m_input_tokens": 2},
    }
    events[-2]["usage"]["server_tool_use"] = {"web_search_requests": 3}
    assert streamed(messages.FORMAT, events).billing == Billing("fast", hour_written_tokens=4, searches=3)


def test_openai_bills_a_search_but_not_an_opened_page():
    output = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    assert responses.FORMAT.parse_reply(responses_reply(output=output)).billing == Billing(searches=1)


def test_bedrocks_tier_and_long_cache():
    written = [{"ttl": "1h", "inputTokens": 30}, {"ttl": "5m", "inputTokens": 10}]
    usage = {"inputTokens": 9, "cacheWriteInputTokens": 40, "cacheDetails": written}
    reply = streamed(converse.FORMAT, [{"metadata": {"usage": usage, "serviceTier": {"type": "flex"}}}])
    assert reply.billing == Billing("flex", hour_written_tokens=30)


def test_langchains_names():
    usage = {"input_tokens": 900, "output_tokens": 9, "input_token_details": {"audio": 800}}
    message = {"type": "ai", "usage_metadata": usage, "response_metadata": {"service_tier": "priority"}}
    assert langchain.parse_reply(message).billing == Billing("priority", input_audio_tokens=800)


def test_ollamas_cached_count_is_a_share_of_its_prompt():
    reply = ollama.FORMAT.parse_reply({"done": True, "prompt_eval_count": 21, "prompt_eval_cached_count": 16})
    assert (reply.input_tokens, reply.cached_tokens) == (21, 16)
