"""The HTTP libraries: the app and the server notice nothing, and each model call is recorded once."""

import asyncio
import copy
import functools
import gc
import io
import json
import logging
import pickle
import weakref
from collections.abc import AsyncIterable

import openai
import pytest

import histwatch
from histwatch._capture import held
from histwatch._formats import readers
from support.http_apps import APPS, ASYNC_APPS, BODY, CHAT, post
from support.scripted import CUT, Answer, streamed, whole
from support.transport import HANG, chat_events

httpx = pytest.importorskip("httpx")
requests = pytest.importorskip("requests")

SAID = "Gate 4 is past the bakery."
FIRST = chat_events()[0]
TOO_LONG = {"error": {"message": "This model's maximum context length is 8192 tokens."}}
BUSY = whole({"error": {"message": "Try again."}}, 503)
DAMAGED = Answer([b"this is not gzip"], headers={"content-encoding": "gzip"})

# The answers, how the app reads, and then the reply's text, its input tokens and whether it is an error.
CASES = {
    "whole": ([whole()], {}, (SAID, 41, False)),
    "whole, compressed": ([whole().gzipped()], {}, (SAID, 41, False)),
    "stream": ([streamed()], {}, (SAID, 41, False)),
    "stream, compressed": ([streamed().gzipped()], {}, (SAID, 41, False)),
    "closed early": ([streamed([FIRST, HANG])], {"lines": 2}, ("Gate 4 ", None, False)),
    "closed early, compressed": ([streamed([FIRST, HANG]).gzipped()], {"lines": 2}, ("Gate 4 ", None, False)),
    "redirected": ([whole({}, 307, location="/eu" + CHAT), streamed()], {}, (SAID, 41, False)),
    "retried": ([BUSY, whole({}, 429), CUT, whole()], {"attempts": 4}, (SAID, 41, False)),
    "never answered": ([BUSY], {"attempts": 3}, ("", None, True)),
    "no answer in time": ([HANG], {"timeout": 0.03}, ("", None, True)),
    "connection lost": ([streamed([CUT])], {}, ("", None, True)),
    "refused": ([whole(TOO_LONG, 400)], {}, ("", None, True)),
    "a proxy's page": ([Answer([b"<html>\xff</html>"])], {}, ("", None, False)),
}


@pytest.mark.parametrize("app", APPS)
@pytest.mark.parametrize("case", CASES)
def test_both_ends_see_the_same_and_one_call_is_recorded(case, app, server, request):
    answers, reading, expected = CASES[case]

    def run():
        server.answers = list(answers)
        server.received = []
        seen = post(app, server.url + CHAT, **reading)
        return seen, None if "timeout" in reading else server.received

    unwatched = run()
    calls = request.getfixturevalue("calls")
    assert run() == unwatched
    histwatch.flush()
    reply = calls.only.reply
    assert (calls.only.said, reply.input_tokens, reply.error is not None) == expected
    assert reply.overflow == (case == "refused")


@pytest.mark.parametrize("app", APPS)
def test_damaged_compression_raises_what_it_raises_unwatched(app, server, request):
    server.answers = [DAMAGED]
    unwatched = post(app, server.url + CHAT)
    calls = request.getfixturevalue("calls")
    assert post(app, server.url + CHAT) is unwatched
    histwatch.flush()
    assert calls.only.reply.input_tokens is None


@pytest.mark.parametrize("app", ASYNC_APPS)
@pytest.mark.parametrize("answer", [HANG, streamed([HANG])], ids=["before the headers", "in the body"])
def test_a_cancelled_task_is_cancelled_and_recorded_at_once(app, answer, server, calls):
    server.answers = [answer]

    async def cancel():
        task = asyncio.create_task(ASYNC_APPS[app](server.url + CHAT, json.dumps(BODY), None, 30))
        while not server.received:
            await asyncio.sleep(0.002)
        await asyncio.sleep(0.02)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert calls.only.reply.error == "CancelledError"


@pytest.mark.parametrize("app", APPS)
def test_other_services_are_left_alone(app, server, calls):
    post(app, server.url + "/v1/payments")
    post(app, server.url + "/v1/messages", {"to": "+15550100", "text": "Your ferry is late."})
    post(app, server.url + "/sms/v1/messages", {"messages": [{"to": "+15550100", "content": "Gate 4"}]})
    post(app, server.url + "/surveys/7/responses", {"stars": 5})
    post(app, server.url + CHAT, ["not", "an", "object"])
    assert (len(server.received), calls) == (5, [])


def test_minimaxs_own_path_is_chat(server, calls):
    post("requests", server.url + "/v1/text/chatcompletion_v2")
    assert calls.only.reply.input_tokens == 41


@pytest.mark.parametrize("app", APPS)
def test_no_key_and_no_query_string_is_kept(app, server, calls):
    post(
        app, server.url.replace("//", "//me:secret-word@" if "httpx" in app else "//") + CHAT + "?key=secret"
    )
    assert "secret" not in repr(calls.only)
    assert calls.only.request.server == ("127.0.0.1", int(server.url.rpartition(":")[2]))


def test_a_body_that_is_not_in_memory_is_sent_whole_and_never_read(server, calls):
    data = json.dumps(BODY).encode()
    requests.post(server.url + CHAT, data=io.BytesIO(data))
    requests.post(server.url + CHAT, data=iter([data]))
    httpx.post(server.url + CHAT, content=iter([data]), verify=False)
    assert [body for *_, body in server.received] == [data] * 3
    assert calls == []


def test_a_body_past_the_limit_is_sent_and_named(server, calls, monkeypatch, caplog):
    monkeypatch.setattr(readers, "MAX_BYTES", 10)
    assert requests.post(server.url + CHAT, json=BODY).ok
    assert calls == [] and "does not read an HTTP request of more than" in caplog.text


def test_a_reply_is_not_read_before_the_app_reads_it(server, calls):
    response = requests.post(server.url + CHAT, json=BODY, stream=True)
    assert (response.raw.tell(), calls) == (0, [])
    assert json.load(response.raw)["id"] == "chatcmpl-1"
    assert calls.only.said == SAID


def test_a_requests_response_can_still_be_pickled_and_its_raw_file_set_up(server, calls):
    server.answers = [whole().gzipped()]
    response = requests.post(server.url + CHAT, json=BODY, stream=True)
    response.raw.decode_content = True
    assert isinstance(response.raw, io.IOBase) and json.loads(response.raw.read())
    response = requests.post(server.url + CHAT, json=BODY, stream=True)
    assert pickle.loads(pickle.dumps(response)).json() == copy.copy(response).json()
    assert [call.said for call in calls] == [SAID, SAID]


def _outcome(copier, value):
    try:
        return type(copier(value))
    except Exception as error:
        return type(error)  # the message names whichever part of a busy event loop was reached first


def _tapped_objects(url, look):
    with requests.post(url, json=BODY, stream=True) as response:
        yield look(response.raw)
        yield look(response.raw.stream())
    with httpx.stream("POST", url, json=BODY, verify=False) as response:
        yield look(response.stream)
        yield look(iter(response.stream))

    async def with_aiohttp():
        async with (
            pytest.importorskip("aiohttp").ClientSession() as session,
            session.post(url, json=BODY) as response,
        ):
            return look(response.content)

    yield asyncio.run(with_aiohttp())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # a half-copied event loop
@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy, pickle.dumps])
def test_an_unread_reply_is_copied_as_it_is_unwatched(copier, server, request):
    look = functools.partial(_outcome, copier)
    unwatched = list(_tapped_objects(server.url + CHAT, look))
    request.getfixturevalue("calls")
    assert list(_tapped_objects(server.url + CHAT, look)) == unwatched


def test_the_copy_of_a_raw_file_gives_the_body(server, calls):
    response = requests.post(server.url + CHAT, json=BODY, stream=True)
    assert copy.copy(response.raw).read() == whole().pieces[0]


def _read_in_a_block(raw):
    with raw as file:
        return file.read()


RAW_READS = {
    "next": lambda raw: b"".join(iter(lambda: next(raw, b""), b"")),
    "for": b"".join,
    "readline": lambda raw: b"".join(iter(raw.readline, b"")),
    "read1": lambda raw: raw.read1(0) + b"".join(iter(lambda: raw.read1(7), b"")),
    "as text": lambda raw: io.TextIOWrapper(raw, encoding="utf-8").read().encode(),
    "with": _read_in_a_block,
}


@pytest.mark.parametrize("way", RAW_READS)
def test_each_way_to_read_a_raw_file_gives_the_body_and_the_usage(way, server, calls):
    server.answers = [streamed()]
    response = requests.post(server.url + CHAT, json=BODY, stream=True)
    assert RAW_READS[way](response.raw) == b"".join(streamed().pieces)
    assert (calls.only.said, calls.only.reply.input_tokens, calls.only.reply.error) == (SAID, 41, None)


def test_an_adapters_response_with_no_file_stays_empty(server, calls, monkeypatch):
    response = requests.Response()
    response.status_code = 200
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", lambda *_, **__: response)
    assert requests.post(server.url + CHAT, json=BODY, stream=True).text == ""
    assert calls.only.reply.input_tokens is None


def test_a_sync_stream_does_not_look_async_to_a_framework_that_passes_it_on(server, calls):
    with httpx.stream("POST", server.url + CHAT, json=BODY, verify=False) as response:
        assert not isinstance(response.stream, AsyncIterable)
        assert b"".join(response.stream) == whole().pieces[0]
    assert calls.only.said == SAID


def test_a_read_that_times_out_is_no_error_if_the_app_reads_on(server, calls):
    aiohttp = pytest.importorskip("aiohttp")
    server.answers = [streamed([FIRST, HANG])]
    rest = b"".join(streamed().pieces[1:])

    async def ask():
        async with aiohttp.ClientSession() as session, session.post(server.url + CHAT, json=BODY) as response:
            await response.content.readuntil(b"\n\n")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(response.content.readline(), 0.01)
            response.content.feed_data(rest)
            await response.content.readexactly(len(rest))

    asyncio.run(ask())
    assert (calls.only.said, calls.only.reply.input_tokens, calls.only.reply.error) == (SAID, 41, None)


def test_a_dropped_response_is_freed_and_recorded_without_the_collector(server, calls):
    gc.disable()
    try:
        response = weakref.ref(requests.post(server.url + CHAT, json=BODY, stream=True))
        assert response() is None and len(calls) == 1
    finally:
        gc.enable()


async def _chunks(chunks):
    return b"".join([chunk[0] if isinstance(chunk, tuple) else chunk async for chunk in chunks])


AIOHTTP_READS = {
    "read": lambda response: response.read(),
    "iter_any": lambda response: _chunks(response.content.iter_any()),
    "iter_chunked": lambda response: _chunks(response.content.iter_chunked(7)),
    "iter_chunks": lambda response: _chunks(response.content.iter_chunks()),
}


@pytest.mark.parametrize("way", AIOHTTP_READS)
def test_each_way_to_read_with_aiohttp_gives_the_body_and_the_call_as_it_was_sent(way, server, calls):
    aiohttp = pytest.importorskip("aiohttp")
    body = copy.deepcopy(BODY)

    async def ask():
        async with aiohttp.ClientSession(server.url + "/v1/chat/") as session:
            response = await session.post("completions", json=body)
            body["messages"][1]["content"] = "Changed while the reply arrives."
            assert isinstance(response.content, aiohttp.StreamReader)
            assert await AIOHTTP_READS[way](response) == whole().pieces[0]
            assert (calls.only.said, calls.only.request.items) == (SAID, BODY["messages"])

    asyncio.run(ask())


def test_a_stream_has_its_time_to_first_content_and_its_line(server, calls):
    server.answers = [streamed(), whole()]
    list(requests.post(server.url + CHAT, json=BODY, stream=True).iter_lines())
    requests.post(server.url + CHAT, json=BODY)
    stream, plain = (call.record for call in calls)
    assert 0 < stream.first_token_ms <= stream.duration_ns / 1e6 and plain.first_token_ms is None
    assert stream.site.file == __file__


@pytest.mark.parametrize("reads_on", [False, True])
def test_a_clients_stream_that_waits_at_the_finish_reason(reads_on, server, calls, monkeypatch):
    """A client such as groq's keeps its loop over the bytes open when the app leaves the stream."""
    monkeypatch.setattr("histwatch._capture.call.LEFT_SECONDS", 0.001)

    async def pieces():
        for piece in streamed().pieces:
            yield piece

    def answer(request):
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=pieces())

    async def chat():
        client = httpx.AsyncClient(transport=httpx.MockTransport(answer))
        request = client.build_request("POST", server.url + CHAT, json=BODY)
        lines = (await client.send(request, stream=True)).aiter_lines()
        async for line in lines:
            if '"stop"' in line:
                break
        await asyncio.sleep(0.01)
        if reads_on:
            _ = [line async for line in lines]
        await client.post(server.url + CHAT, json={**BODY, "model": "next"})
        return [(call.request.model, call.reply.input_tokens) for call in calls]

    assert asyncio.run(chat()) == [("gpt-4o", 41 if reads_on else None), ("next", 41)]


def test_a_failure_is_recorded_before_the_next_call_that_is_no_retry(server, calls):
    server.answers = [BUSY, whole()]
    requests.post(server.url + CHAT, json=BODY)
    assert calls == []
    requests.post(server.url + CHAT, json={**BODY, "model": "gpt-4o-mini"})
    assert [call.reply.error for call in calls] == ["503", None]


def test_only_so_many_failures_wait(server, calls, monkeypatch):
    monkeypatch.setattr(held, "MAX_CALLS", 2)
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: httpx.Response(503)))

    async def ask():
        await asyncio.gather(*(client.post(server.url + CHAT, json={**BODY, "model": m}) for m in "abcde"))

    asyncio.run(ask())
    assert [call.record.model for call in calls] == ["a", "b", "c"]


def test_a_langchain_model_that_gives_up_has_its_failure_recorded_then(server, calls):
    fakes = pytest.importorskip("langchain_core.language_models")

    class Posting(fakes.SimpleChatModel):
        _llm_type = "posting"

        def _call(self, *args, **kwargs):
            requests.post(server.url + CHAT, json=BODY)
            requests.post(server.url + CHAT, json=BODY).raise_for_status()

    server.answers = [BUSY]
    with pytest.raises(requests.HTTPError):
        Posting().invoke("Which gate?")
    assert calls.only.reply.error == "503"


def test_a_test_client_does_not_hide_the_call_that_the_app_makes(server, calls):
    def app(environ, start_response):
        requests.post(server.url + CHAT, json={**BODY, "model": "the-real-one"})
        start_response("200 OK", [])
        return [b"{}"]

    httpx.Client(transport=httpx.WSGITransport(app)).post("http://app.invalid/api/chat", json=BODY)
    assert calls.only.record.model == "the-real-one"


def test_a_request_of_an_unknown_make_is_passed_on_with_one_warning(server, calls, monkeypatch, caplog):
    from histwatch._capture.transports.requests import _Requests

    monkeypatch.setattr(_Requests, "body", lambda self, *_: self.moved)
    with caplog.at_level(logging.WARNING, "histwatch"):
        assert all(requests.post(server.url + CHAT, json=BODY).ok for _ in range(2))
    (warning,) = caplog.messages
    assert "this version of requests" in warning and calls == []


def test_a_seam_that_has_moved_switches_off_that_patch_alone(server, watch, monkeypatch, caplog):
    monkeypatch.delattr(pytest.importorskip("aiohttp").ClientSession, "_request")
    telemetry = watch(tokenizer="estimate")
    histwatch.instrument()
    requests.post(server.url + CHAT, json=BODY)
    assert caplog.text.count("cannot find aiohttp.ClientSession._request") == len(telemetry.calls) == 1


def test_disable_leaves_out_one_library_and_can_be_undone(server, calls):
    send = requests.Session.send
    histwatch.instrument(disable=["requests"])
    assert vars(requests.Session)["send"] is send.__wrapped__
    assert hasattr(httpx.Client.send, "__wrapped__")
    histwatch.instrument(disable=[])
    assert hasattr(requests.Session.send, "__wrapped__")


def test_an_unknown_name_in_disable_logs_one_warning_and_the_others_count(watch, caplog):
    watch(disable=["sigterm", "requests"])
    watch()
    (warning,) = caplog.messages
    assert "unknown name 'sigterm'" in warning and "uvicorn" in warning
    assert not hasattr(vars(requests.Session)["send"], "_self_wrapper")


def test_without_its_own_wrapper_openai_is_still_one_call(server, watch):
    telemetry = watch(tokenizer="estimate", disable=["openai"])
    server.answers = [whole({}, 503, **{"retry-after-ms": "1"}), whole()]
    openai.OpenAI(base_url=server.url + "/v1", api_key="none").chat.completions.create(**BODY)
    histwatch.flush()
    assert [call["tokens.input"] for call in telemetry.calls] == [41]
