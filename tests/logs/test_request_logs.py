"""A proxy logs each request. A data set or an app logs each conversation once."""

import json

import pytest

from histwatch._engine.analyzer import Analyzer
from support.logs import (
    START_S,
    SYSTEM,
    answer,
    conversations,
    question,
    request,
    sizes,
    transcript,
    turns,
    write,
)

TURNS = range(1, 21)


def with_documents(messages, turn):
    """The app adds search results to the newest input, and does not keep them."""
    return [
        *messages[:-1],
        {"role": "user", "content": f"Document {turn}. " * 9 * (turn - 1) + messages[-1]["content"]},
    ]


PROXIES = {
    "plain": lambda turn: {"messages": request(turn)},
    "an id for each request": lambda turn: {"id": f"req-{turn}", "messages": request(turn)},
    "a clock in the system prompt": lambda turn: {
        "messages": [{"role": "system", "content": f"It is 10:{turn:02}."}, *request(turn)[1:]]
    },
    "a window": lambda turn: {"messages": [SYSTEM, *request(turn)[1:][-7:]]},
    "a window that keeps the start": lambda turn: {"messages": request(turn)[:3] + request(turn)[3:][-5:]},
    "documents in the newest input": lambda turn: {"messages": with_documents(request(turn), turn)},
    "the reply appended": lambda turn: {"id": f"req-{turn}", "messages": [*request(turn), answer(turn)]},
    "a body as text": lambda turn: {"body": json.dumps({"model": "gpt-4o", "messages": request(turn)})},
}


@pytest.mark.parametrize("proxy", PROXIES)
def test_each_request_is_one_call_of_one_conversation(tmp_path, proxy):
    log = write(tmp_path / "log", map(PROXIES[proxy], TURNS))
    (chat,) = conversations(log, model="gpt-4o").values()
    assert turns(chat) == list(TURNS)


def test_each_request_is_analysed_once(tmp_path, monkeypatch):
    analysed = []
    analyse = Analyzer.analyse
    monkeypatch.setattr(Analyzer, "analyse", lambda *given: analysed.append(1) or analyse(*given))
    conversations(write(tmp_path / "log", map(PROXIES["plain"], TURNS)))
    assert len(analysed) == 20


def test_a_log_that_starts_in_the_middle_gets_no_calls_from_before_it(tmp_path):
    (chat,) = conversations(write(tmp_path / "log", map(PROXIES["plain"], range(8, 12)))).values()
    assert turns(chat) == [8, 9, 10, 11]


def test_chats_that_take_turns_stay_apart_even_with_one_file_a_request(tmp_path):
    for turn in range(1, 5):
        for chat in "ab":
            write(
                tmp_path / f"request-{turn + 7}{chat}.json",
                [{"model": "gpt-4o", "messages": request(turn, chat)}],
            )
    found = conversations(tmp_path)
    assert {name: turns(chat) for name, chat in found.items()} == {
        "chat-1": [1, 2, 3, 4],
        "chat-2": [1, 2, 3, 4],
    }
    outputs = [call.output_tokens for call in found["chat-1"].calls]
    assert all(outputs[:3])  # each is in the next request
    assert outputs[3] is None


def test_transcripts_that_end_with_a_goodbye_are_not_taken_for_requests(tmp_path):
    goodbye = {"role": "user", "content": "No, thanks."}
    closing = [question(9), {"role": "assistant", "content": "Anything else?"}, goodbye]
    logs = [{"messages": [*transcript(3, chat), *closing]} for chat in "abcd"]
    found = conversations(write(tmp_path / "log", logs))
    assert [len(chat.calls) for chat in found.values()] == [4] * 4


def completion(turn):
    usage = {"prompt_tokens": 100 * turn, "completion_tokens": 7}
    return {"model": "gpt-4o-2024-08-06", "choices": [{"message": answer(turn)}], "usage": usage}


WITH_RESPONSES = {
    "side by side": lambda body, reply, time: {**body, "response": reply, "startTime": time},
    "wrapped": lambda body, reply, time: {"request": body, "response": reply, "timestamp": time * 1000},
    "as HTTP": lambda body, reply, time: {
        "request": {"timestamp": time, "url": "/v1/chat/completions", "body": json.dumps(body)},
        "response": {"status_code": 200, "body": reply},
    },
}


@pytest.mark.parametrize("form", WITH_RESPONSES)
def test_a_logged_response_gives_the_providers_totals_and_the_times_give_the_order(tmp_path, form):
    entries = [
        WITH_RESPONSES[form]({"model": "gpt-4o", "messages": request(turn)}, completion(turn), START_S + turn)
        for turn in (3, 1, 2)
    ]
    (chat,) = conversations(write(tmp_path / "log", entries)).values()
    assert sizes(chat) == [100, 200, 300]
    assert (chat.last.started_ns, chat.last.output_tokens) == ((START_S + 3) * 10**9, 7)


def test_a_refusal_is_seen_and_an_embedding_is_no_call(tmp_path):
    refusal = {"error": {"code": "context_length_exceeded", "message": "maximum context length is 50 tokens"}}
    embedding = {"request": {"model": "text-embedding-3-small", "input": "ferry"}, "response": {"data": []}}
    entries = [
        embedding,
        {"request": {"model": "gpt-4o", "messages": request(1)}, "response": completion(1)},
        embedding,
        {"request": {"model": "gpt-4o", "messages": request(2)}, "response": refusal, "status": 400},
    ]
    (chat,) = conversations(write(tmp_path / "log", entries)).values()
    assert (len(chat.calls), chat.refused) == (2, True)


def test_counts_that_an_export_wrote_as_text_are_still_the_providers(tmp_path):
    response = completion(1) | {"usage": {"prompt_tokens": "100", "completion_tokens": "7"}}
    entry = {"request": {"messages": request(1)}, "response": response, "timestamp": str(START_S)}
    (chat,) = conversations(write(tmp_path / "log", [entry])).values()
    assert (sizes(chat), chat.last.started_ns) == ([100], START_S * 10**9)


def test_a_body_that_the_proxy_cut_off_is_skipped_with_a_warning(tmp_path):
    bodies = [json.dumps({"messages": request(turn)})[:300] for turn in (9, 1)]
    warnings = []
    (chat,) = conversations(write(tmp_path / "log", [{"body": body} for body in bodies]), warnings).values()
    assert turns(chat) == [1]
    assert "skipped 1 request whose body is cut off" in warnings[0]


def test_in_a_proxys_log_claude_codes_summary_does_not_start_a_new_chat(tmp_path):
    summary = (
        "This session is being continued from a previous conversation that ran out of context. "
        "The conversation is summarized below:\nAnalysis:\nThe user asked about three boats."
    )
    sent = [request(1), request(2), request(3), [SYSTEM, {"role": "user", "content": summary}]]
    log = [{"session_id": "s", "request": {"model": "gpt-4o", "messages": one}} for one in sent]
    (chat,) = conversations(write(tmp_path / "log", log)).values()
    assert (turns(chat), chat.compactions) == ([1, 2, 3, 3], 1)


TOO_LONG = "This model's maximum context length is 50 tokens. However, your messages resulted in 70 tokens."
SENT = {"model": "gpt-4o", "messages": request(2)}
LITELLM_ERROR = {"error_code": "400", "error_message": f"litellm.ContextWindowExceededError: {TOO_LONG}"}
REFUSALS = {
    "LiteLLM's callbacks": {**SENT, "response": {}, "status": "failure", "error_information": LITELLM_ERROR},
    "LiteLLM's spend logs": {
        "proxy_server_request": json.dumps(SENT),
        "messages": {},
        "metadata": json.dumps({"error_information": LITELLM_ERROR}),
    },
    "only words": {**SENT, "response": None, "error_str": TOO_LONG},
    "an error beside the request": {"request": SENT, "error": {"message": TOO_LONG}},
    "a response as text": {"request": SENT, "response": TOO_LONG, "statusCode": "400"},
    "a status, and the words elsewhere": {"request": SENT, "response": {"status": 400}, "error": TOO_LONG},
    "no status": {"request_body": SENT, "response_body": {"error": {"message": TOO_LONG}}},
    "in a stream": {"request": SENT, "response": f"data: {json.dumps({'error': {'message': TOO_LONG}})}\n\n"},
}


@pytest.mark.parametrize("form", REFUSALS)
def test_a_call_that_a_gateway_logs_as_refused_is_a_refusal(tmp_path, form):
    answered = {"request": {"model": "gpt-4o", "messages": request(1)}, "response": completion(1)}
    (chat,) = conversations(write(tmp_path / "log", [answered, REFUSALS[form]])).values()
    assert (turns(chat), chat.refused, chat.last.window_limit) == ([1, 2], True, 50)


def test_a_rate_limit_is_no_refusal_and_a_transcript_that_failed_is_no_request(tmp_path):
    limited = {"request": SENT, "status": 429, "error": "Too many tokens, limit 50"}
    assert not conversations(write(tmp_path / "log", [limited]))["chat-1"].refused
    failed = {"model": "gpt-4o", "messages": transcript(3), "status": "failed", "error": "time-out"}
    assert turns(conversations(write(tmp_path / "log", [failed]))["chat-1"]) == [1, 2, 3]


def test_a_choice_that_is_logged_as_bare_text_is_the_reply(tmp_path):
    entry = {"request": SENT, "response": {"choices": ["At noon."]}}
    assert conversations(write(tmp_path / "log", [entry]))["chat-1"].last.output_tokens == 3
