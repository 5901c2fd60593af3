"""Spans of other instrumentors, and Langfuse's observations."""

import json
from datetime import datetime, timezone

import pytest

from histwatch._report.conversations import has_parts
from support.calls import jaeger_trace, play
from support.logs import START_S, SYSTEM, answer, conversations, question, request, sizes, turns, write


def total(turn):
    return 100 + 40 * turn


def usage(tokens):
    return {
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.output_tokens": 9,
    }


def in_parts(messages):
    return json.dumps(
        [{"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in messages]
    )


def flat(prefix, messages, infix=""):
    return {f"{prefix}.{n}.{infix}{key}": value for n, m in enumerate(messages) for key, value in m.items()}


def genai(turn):
    text = {
        "gen_ai.input.messages": in_parts(request(turn)),
        "gen_ai.output.messages": in_parts([answer(turn)]),
    }
    return usage(total(turn)) | text


def numbered_genai(turn):
    return {
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.prompt_tokens": total(turn),
        "gen_ai.usage.completion_tokens": 9,
        **flat("gen_ai.prompt", request(turn)),
        **flat("gen_ai.completion", [answer(turn)]),
    }


def genai_events(turn):
    events = [{"event.name": f"gen_ai.{one['role']}.message", **one} for one in request(turn)]
    events.append({"event.name": "gen_ai.choice", "message": answer(turn)})
    return usage(total(turn)) | {"events": json.dumps(events)}


def openinference(turn):
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o",
        "llm.token_count.prompt": total(turn),
        "llm.token_count.completion": 9,
        **flat("llm.input_messages", request(turn), "message."),
        **flat("llm.output_messages", [answer(turn)], "message."),
    }


def span(id, attributes, *, at=0.0, takes=0.5, parent=None, trace="t", scope="one", error=None):
    start = round((START_S + at) * 10**6)
    times = {"start": start, "end": start + round(takes * 10**6)}
    return {
        "id": id,
        "parent": parent,
        "trace": trace,
        "scope": scope,
        "error": error,
        "tags": attributes,
    } | times


def otlp(one, spans_key="resourceSpans", scopes_key="scopeSpans"):
    attributes = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in one["tags"].items()
    ]
    exported = {
        "traceId": one["trace"],
        "spanId": one["id"],
        "parentSpanId": one["parent"],
        "startTimeUnixNano": f"{one['start']}000",
        "endTimeUnixNano": f"{one['end']}000",
        "attributes": attributes,
        "status": {"code": 2, "message": one["error"]} if one["error"] else {},
    }
    return {spans_key: [{scopes_key: [{"scope": {"name": one["scope"]}, "spans": [exported]}]}]}


def jaeger(one):
    exported = {
        "traceID": one["trace"],
        "spanID": one["id"],
        "references": [{"spanID": one["parent"]}] if one["parent"] else [],
        "startTime": one["start"],
        "duration": one["end"] - one["start"],
        "process": {"serviceName": "shop"},
        "tags": [{"key": key, "value": value} for key, value in one["tags"].items()],
    }
    return {"data": [{"spans": [exported]}]}


def iso(time_us):
    return datetime.fromtimestamp(time_us / 10**6, timezone.utc).isoformat()


def console(one):
    return {
        "context": {"trace_id": one["trace"], "span_id": one["id"]},
        "parent_id": one["parent"],
        "start_time": iso(one["start"]),
        "end_time": iso(one["end"]),
        "attributes": one["tags"],
    }


EXPORTS = {
    "OTLP": otlp,
    "Tempo": lambda one: otlp(one, "batches", "instrumentationLibrarySpans"),
    "Tempo's API v2": lambda one: {"trace": otlp(one)},
    "Jaeger": jaeger,
    "console": console,
}


def read(tmp_path, spans, export=otlp, warnings=None):
    return conversations(write(tmp_path / "spans", map(export, spans)), warnings)


@pytest.mark.parametrize("convention", [genai, numbered_genai, genai_events, openinference])
def test_calls_in_separate_traces_are_joined_by_their_text(tmp_path, convention):
    spans = [span("s", convention(turn), at=turn, trace=str(turn)) for turn in (2, 3, 1)]
    (chat,) = read(tmp_path, spans).values()
    assert (chat.id, sizes(chat), turns(chat)) == ("chat-1", [140, 180, 220], [1, 2, 3])
    assert chat.last.parts.history > chat.last.parts.system > 0
    assert (chat.last.output_tokens, chat.last.mode) == (9, "unknown")


@pytest.mark.parametrize("export", EXPORTS)
def test_nested_spans_count_once_and_the_agents_sum_is_no_call(tmp_path, export):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "trip", **usage(320)}
    spans = [span("agent", agent, takes=9), span("steps", usage(320), parent="agent", takes=8)]
    for turn in (1, 2):
        spans += [
            span(f"client {turn}", usage(total(turn)), parent=f"http {turn}", at=turn + 0.1, takes=0.1),
            span(f"http {turn}", {}, parent=f"framework {turn}", at=turn),
            span(f"framework {turn}", openinference(turn), parent="steps", at=turn),
        ]
    (chat,) = read(tmp_path, spans, EXPORTS[export]).values()
    assert (chat.id, sizes(chat), turns(chat)) == ("trip", [140, 180], [1, 2])


def test_a_call_that_a_tool_makes_is_not_the_call_above_the_tool(tmp_path):
    spans = [
        span("outer", usage(900) | {"session.id": "trip"}, takes=5),
        span("tool", {"gen_ai.operation.name": "execute_tool"}, parent="outer", at=1),
        span("inner", usage(70) | {"gen_ai.agent.name": "search"}, parent="tool", at=1),
    ]
    found = read(tmp_path, spans)
    assert {name: sizes(chat) for name, chat in found.items()} == {"trip": [900], "trip/search": [70]}


@pytest.mark.parametrize(("scope", "calls"), [("two", 1), ("one", 2)])
def test_two_instrumentors_report_one_call_but_one_instrumentor_two(tmp_path, scope, calls):
    spans = [span("a", genai(1), trace="1"), span("b", genai(1), trace="2", at=0.1, takes=0.1, scope=scope)]
    assert sum(len(chat.calls) for chat in read(tmp_path, spans).values()) == calls


def test_where_histwatch_has_spans_the_other_instrumentors_are_left_out(tmp_path):
    exports = [jaeger(span("s", genai(1))), *map(jaeger_trace, play("own", 2))]
    assert list(conversations(write(tmp_path / "spans", exports))) == ["own"]


def by_totals(tmp_path, totals):
    spans = [span(str(n), usage(size) | {"session.id": "trip"}, at=n) for n, size in enumerate(totals)]
    return read(tmp_path, spans)["trip"]


def test_without_text_there_is_a_curve_and_a_forecast_but_no_parts_and_no_turns(tmp_path):
    chat = by_totals(tmp_path, range(1000, 9000, 1000))
    assert (chat.shape, chat.growth.per_call, chat.calls_left) == ("linear", pytest.approx(1000), 120)
    assert (chat.turns_left, chat.growth.part, set(turns(chat))) == (None, None, {None})
    assert not any(map(has_parts, chat.calls))


def test_without_text_a_small_call_between_large_ones_is_a_side_call(tmp_path):
    chat = by_totals(tmp_path, [1000, 2000, 90, 3000, 80, 70, 4000])
    assert (sizes(chat), len(chat.side_calls), chat.compactions) == ([1000, 2000, 3000, 4000], 3, 0)


def test_without_text_a_fall_that_lasts_is_a_compaction(tmp_path):
    chat = by_totals(tmp_path, [1000, 2000, 3000, 4000, 1200, 2200, 3200, 4200, 1300, 2300])
    assert (chat.shape, chat.compactions, len(chat.side_calls)) == ("sawtooth", 2, 0)


def test_without_text_a_small_fall_is_no_compaction(tmp_path):
    chat = by_totals(tmp_path, [3000, 3400, 3350, 3900, 4300, 4200, 4800, 5200, 5150])
    assert (chat.compactions, chat.shape, chat.last.input_tokens) == (0, "linear", 5150)
    assert chat.growth.per_call == pytest.approx(2150 / 8, rel=0.2)


def test_without_text_a_curve_that_stays_level_is_flat(tmp_path):
    chat = by_totals(tmp_path, [1000, 2000, 3000, 2950, 2990, 2900, 2980, 3020, 2940, 3000, 2970])
    assert (chat.shape, chat.findings, chat.rejoined) == ("flat", [], False)


def test_without_text_or_an_id_only_a_trace_joins_calls_and_the_user_is_told(tmp_path):
    warnings = []
    spans = [span(str(n), usage(100 + n), at=n, trace=trace) for n, trace in enumerate("aab")]
    found = read(tmp_path, spans, warnings=warnings)
    assert {name: sizes(chat) for name, chat in found.items()} == {"trace-a": [100, 101], "trace-b": [102]}
    assert "neither the text nor a conversation id for 3 calls" in warnings[0]


LOST_TEXT = {
    "hidden": {key: "__REDACTED__" for key in openinference(2) if key.endswith("content")},
    "the first attributes dropped": {"llm.input_messages.0.message.role": None},
}


@pytest.mark.parametrize("loss", LOST_TEXT)
def test_text_that_is_not_whole_is_not_counted(tmp_path, loss):
    damaged = {key: value for key, value in (openinference(2) | LOST_TEXT[loss]).items() if value}
    spans = [
        span(str(n), tags | {"session.id": "s"}, at=n) for n, tags in enumerate([openinference(1), damaged])
    ]
    (chat,) = read(tmp_path, spans).values()
    assert (sizes(chat), any(map(has_parts, chat.calls))) == ([140, 180], False)


@pytest.mark.parametrize(
    "names",
    [
        ["cache_read_input_tokens", "cache_read.input_tokens"],
        ["cache_read_tokens"],
        ["details.cache_write_tokens"],
        ["input_tokens.cached"],
    ],
)
def test_an_input_count_that_leaves_out_the_cache_gets_it_added(tmp_path, names):
    tags = usage(4) | {f"gen_ai.usage.{name}": 9000 for name in names} | {"session.id": "s"}
    assert sizes(read(tmp_path, [span("s", tags)])["s"]) == [9004]


def test_a_refusal_is_seen_and_an_embedding_is_no_call(tmp_path):
    refused = {"gen_ai.request.model": "gpt-4o", "gen_ai.input.messages": in_parts(request(2))}
    spans = [
        span("1", genai(1)),
        span("2", usage(8) | {"gen_ai.operation.name": "embeddings"}, at=1),
        span("3", refused, at=2, error="This model's maximum context length is 150 tokens."),
    ]
    (chat,) = read(tmp_path, spans).values()
    assert (len(chat.calls), chat.side_calls, chat.refused) == (2, [], True)


def observation(turn, **more):
    return {
        "id": f"o{turn}",
        "traceId": f"t{turn}",
        "type": "GENERATION",
        "startTime": f"2026-03-01T10:00:0{turn}.000Z",
        "model": "gpt-4o",
        "input": json.dumps(request(turn)),
        "output": answer(turn),
        "usageDetails": {
            "input": total(turn) - 64,
            "input_cached_tokens": 64,
            "output": 9,
            "total": total(turn) + 9,
        },
        **more,
    }


def trace(turn):
    return {
        "id": f"t{turn}",
        "sessionId": "trip",
        "timestamp": "2026-03-01T10:00:00Z",
        "tags": [],
        "release": None,
    }


def as_batch_row(row):
    names = {"traceId": "trace_id", "sessionId": "session_id", "usageDetails": "usage_details"}
    row = {names.get(key, key): value for key, value in row.items()}
    if start := row.pop("startTime", None):
        row["start_time"] = start.replace("T", " ").removesuffix("Z")
    return row


LANGFUSE = {
    "downloads": [
        {"trace": trace(n) | {"observations": [observation(n, input=None)]}, "observations": [observation(n)]}
        for n in (2, 1)
    ],
    "the API's traces": [trace(n) | {"observations": [observation(n)]} for n in (2, 1)],
    "the API's observations": [{"data": [observation(n, sessionId="trip") for n in (2, 1)], "meta": {}}],
    "a batch export": [as_batch_row(row(n)) for row in (observation, trace) for n in (2, 1)],
}


@pytest.mark.parametrize("form", LANGFUSE)
def test_langfuses_generations_are_joined_by_session_with_the_cache_in_the_total(tmp_path, form):
    (chat,) = conversations(write(tmp_path / "export", LANGFUSE[form])).values()
    assert (chat.id, sizes(chat), turns(chat), chat.last.cached_tokens) == ("trip", [140, 180], [1, 2], 64)


@pytest.mark.parametrize(
    "counts",
    [
        {"usageDetails": {"input": 140, "input_cache_read": 64, "output": 9, "total": 149}},
        {
            "usageDetails": {
                "input": 6,
                "cache_read_input_tokens": 64,
                "cache_creation_input_tokens": 70,
                "output": 9,
            }
        },
        {
            "usageDetails": {
                "prompt_token_count": 140,
                "cached": 64,
                "candidates_token_count": 9,
                "total": 149,
            }
        },
        {"usageDetails": None, "usage": {"input": 140, "output": 9, "unit": "TOKENS"}},
    ],
)
def test_each_form_of_langfuses_usage_gives_the_whole_input(tmp_path, counts):
    (chat,) = conversations(write(tmp_path / "export", [observation(1, **counts)])).values()
    assert (sizes(chat), chat.last.output_tokens) == ([140], 9)


def test_deepseeks_cache_hits_and_misses_in_langfuse_are_shares_of_the_input(tmp_path):
    counts = {"input": 140, "prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 76, "output": 9}
    (chat,) = conversations(write(tmp_path / "export", [observation(1, usageDetails=counts)])).values()
    assert (sizes(chat), chat.last.cached_tokens) == ([140], 64)


def test_with_no_cache_count_in_langfuse_the_cached_tokens_are_unknown(tmp_path):
    row = observation(1, usageDetails={"input": 140, "output": 9})
    (chat,) = conversations(write(tmp_path / "export", [row])).values()
    assert chat.last.cached_tokens is None


def in_session(messages_of, more=lambda turn: {}):
    tags = [
        usage(total(turn))
        | {"session.id": "s", "gen_ai.input.messages": in_parts(messages_of(turn))}
        | more(turn)
        for turn in range(1, 7)
    ]
    return [span(str(n), one, at=n) for n, one in enumerate(tags)]


PART_OF_THE_TEXT = {
    "only the newest message": lambda turn: [SYSTEM, question(turn)],
    "the last attributes dropped": lambda turn: request(turn)[:4],
    "each message shortened": lambda turn: [one | {"content": one["content"][:9]} for one in request(turn)],
}


@pytest.mark.parametrize("loss", PART_OF_THE_TEXT)
def test_where_the_totals_grow_but_the_text_hardly_does_only_the_totals_are_used(tmp_path, loss):
    warnings = []
    chat = read(tmp_path, in_session(PART_OF_THE_TEXT[loss]), warnings=warnings)["s"]
    assert (sizes(chat), chat.shape, chat.compactions) == ([140, 180, 220, 260, 300, 340], "linear", 0)
    assert (set(turns(chat)), any(map(has_parts, chat.calls))) == ({None}, False)
    assert "text is missing from the log" in warnings[0]


def test_one_placeholder_in_every_message_is_no_text(tmp_path):
    spans = in_session(
        lambda turn: [one | {"content": "[hidden by the team's rule]" * 3} for one in request(turn)]
    )
    assert not any(map(has_parts, read(tmp_path, spans)["s"].calls))


GROWTH_WITH_NO_TEXT = {
    "one large file": lambda turn: usage(total(turn) + 5000 * (turn > 3)),
    "reasoning": lambda turn: usage(total(turn) + 500 * turn) | {"gen_ai.usage.reasoning_tokens": 500},
}


@pytest.mark.parametrize("cause", GROWTH_WITH_NO_TEXT)
def test_growth_that_never_has_text_leaves_the_text_in_use(tmp_path, cause):
    assert turns(read(tmp_path, in_session(request, GROWTH_WITH_NO_TEXT[cause]))["s"]) == [1, 2, 3, 4, 5, 6]


def test_pipecats_chat_spans_are_calls_and_its_speech_spans_are_not(tmp_path):
    spans = [span("conversation", {"conversation.id": "room"}, takes=9)]
    for turn in (1, 2):
        chat_tags = usage(total(turn)) | {
            "gen_ai.operation.name": "chat",
            "gen_ai.system_instructions": SYSTEM["content"],
            "input": json.dumps(request(turn)),
            "output": answer(turn)["content"],
        }
        spans += [
            span(f"llm {turn}", chat_tags, parent="conversation", at=turn),
            span(f"tts {turn}", usage(12) | {"gen_ai.operation.name": "tts"}, parent="conversation", at=turn),
        ]
    chat = read(tmp_path, spans)["room"]
    assert (sizes(chat), turns(chat), chat.side_calls) == ([140, 180], [1, 2], [])
    assert chat.last.parts.system == read(tmp_path, [span("s", genai(1))])["chat-1"].last.parts.system


def test_strands_tool_results_are_read_as_results_of_their_tool(tmp_path):
    call = {"toolUse": {"toolUseId": "1", "name": "timetable", "input": {}}}
    result = {"toolResult": {"toolUseId": "1", "content": [{"text": "At noon."}]}}
    said = {"user": {"text": "When does it leave?"}, "assistant": call, "tool": result}
    events = [
        {"event.name": f"gen_ai.{role}.message", "content": json.dumps([part])} for role, part in said.items()
    ]
    requests = []
    path = write(tmp_path / "spans", [otlp(span("s", usage(90) | {"events": json.dumps(events)}))])
    conversations(path, on_request=lambda _, sent: requests.append(sent))
    _, asked, got = map(requests[0].parse, requests[0].items)
    assert (asked.tool_calls[0].name, got.tool_results[0].text) == ("timetable", "At noon.")


def text_only(turn):
    return {key: value for key, value in openinference(turn).items() if "token_count" not in key}


TWO_REPORTS = {
    "no totals": (text_only, text_only),
    "totals in only one": (text_only, genai),
    "text in one and totals in the other": (text_only, lambda turn: usage(total(turn))),
    "totals that differ": (openinference, lambda turn: genai(turn) | usage(total(turn) + 5)),
}


@pytest.mark.parametrize("ends_later", [False, True])
@pytest.mark.parametrize("kind", TWO_REPORTS)
def test_spans_that_report_one_call_side_by_side_count_once(tmp_path, kind, ends_later):
    framework, client = TWO_REPORTS[kind]
    spans = []
    for turn in (1, 2, 3):
        spans += [
            span(f"a{turn}", framework(turn), at=turn),
            span(f"b{turn}", client(turn), at=turn + 0.01, takes=0.5 if ends_later else 0.48, scope="two"),
        ]
    assert [turns(chat) for chat in read(tmp_path, spans).values()] == [[1, 2, 3]]


def test_printed_spans_have_no_scope_so_their_names_tell_the_instrumentors_apart(tmp_path):
    spans = [console(span(name, text_only(1))) | {"name": name} for name in ("ChatOpenAI", "ChatCompletion")]
    assert [len(chat.calls) for chat in read(tmp_path, spans, dict).values()] == [1]


OTHER_CALLS = {
    "the same call again": [span("c", text_only(1), scope="two"), span("d", text_only(1), scope="two")],
    "another model": [span("c", text_only(1) | {"llm.model_name": "gpt-4o-mini"}, scope="two")],
    "other words": [span("c", text_only(2), scope="two")],
    "a later time": [span("c", text_only(1), scope="two", at=0.45)],
}


@pytest.mark.parametrize("kind", OTHER_CALLS)
def test_calls_that_only_run_at_the_same_time_both_count(tmp_path, kind):
    found = read(tmp_path, [span("a", text_only(1)), *OTHER_CALLS[kind]])
    assert sum(len(chat.calls) + len(chat.side_calls) for chat in found.values()) == 2


@pytest.mark.parametrize("convention", [genai, lambda turn: usage(total(turn)) | {"session.id": "s"}])
@pytest.mark.parametrize(
    ("address", "provider", "host"),
    [("openrouter.ai", "openai", "openrouter"), ("api.groq.com", "groq", None)],
)
def test_the_servers_address_says_whose_prices_hold(tmp_path, convention, address, provider, host):
    attributes = convention(1) | {"gen_ai.system": "openai", "server.address": address}
    (chat,) = read(tmp_path, [span("s", attributes)]).values()
    assert (chat.last.provider, chat.last.host) == (provider, host)
