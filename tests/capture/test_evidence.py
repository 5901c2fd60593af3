"""Nothing of a business API is recorded, and a model's refusals are."""

import json

import pytest

import histwatch
from histwatch._capture import providers
from support.http_apps import BODY, post
from support.scripted import CUT, Answer, streamed, whole
from support.transport import HANG, responses_reply

requests = pytest.importorskip("requests")

TRANSCRIPT = [{"role": "user", "content": "I want a refund."}]
BUSINESS_REQUESTS = [
    ("/surveys/7/responses", {"conversation": "jane@corp.example", "input": "Great service"}),
    ("/surveys/7/responses", {"model": "Phone 12", "input": "The battery is weak."}),
    ("/crm/interactions", {"agent": "bob@corp.example", "input": TRANSCRIPT}),
    ("/api/generate", {"model": "sdxl", "prompt": "A ferry at dawn"}),
    ("/support/chat/completions", {"messages": [{"from": "jane@corp.example", "text": "Bye"}]}),
    ("/sms/v1/messages", {"model": "bulk", "messages": [{"to": "+15550100", "content": "Gate 4"}]}),
    ("/sms/v1/messages", {"model": "bulk", "messages": [{"to": "+15550100", "parts": [{"text": "Gate"}]}]}),
    ("/model/fiesta/converse", {"buyer": "jane@corp.example"}),
]
BUSINESS_ANSWERS = {
    "nothing": whole({}, 204),
    "saved": whole({"id": "7", "model": "Phone 12", "status": "completed", "output": [{"rating": 5}]}, 201),
    "queued": whole({"id": "7", "model": "Phone 12", "status": "queued"}, 202),
    "thanks": whole({"response": "Thank you", "message": {"content": "Saved"}}),
    "progress": streamed([{"token": "Gate"}]),
    "invalid": whole({"detail": "The input is too long"}, 422),
    "expired": whole({"error": {"message": "The token has expired"}}, 401),
    "down": whole({"error": "Try again"}, 503),
    "gone": CUT,
}


@pytest.mark.parametrize("answer", BUSINESS_ANSWERS)
@pytest.mark.parametrize("app", ["httpx", "requests", "aiohttp"])
def test_a_business_api_is_not_recorded_whatever_it_answers(app, answer, server, calls):
    server.answers = [BUSINESS_ANSWERS[answer]]
    for path, body in BUSINESS_REQUESTS:
        post(app, server.url + path, body)
    histwatch.uninstrument()
    assert (len(server.received), calls) == (len(BUSINESS_REQUESTS), [])


@pytest.mark.parametrize("status", [201, 202])
def test_a_transcript_that_is_stored_with_no_answer_is_not_recorded(status, server, calls):
    server.answers = [Answer([], status=status)]
    post("requests", server.url + "/crm/interactions", {"model": "Phone 12", "input": TRANSCRIPT})
    assert (len(server.received), calls) == (1, [])


def test_an_apps_own_chat_endpoint_is_told_by_its_reply(server, calls):
    server.answers = [whole({"response": "Gate 4 is past the bakery."})]
    post("requests", server.url + "/api/chat", BODY)
    assert (len(server.received), calls) == (1, [])


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ({"model": "gpt-4o", "input": "Hi"}, "Forbidden"),
        ({"model": "ours", "input": TRANSCRIPT}, "Forbidden"),
        ({"model": "ours", "input": "Hi", "max_output_tokens": 9}, "Forbidden"),
        ({"model": "ours", "input": "Hi"}, {"message": "The maximum context length is 8192 tokens."}),
        ({"model": "ours", "input": "Hi"}, {"message": "No such model", "type": "invalid_request_error"}),
    ],
)
def test_a_models_refusal_at_an_unknown_host_is_recorded(body, error, server, calls):
    server.answers = [whole({"error": error}, 400)]
    post("requests", server.url + "/v1/responses", body)
    assert calls.only.reply.error == "400"


def test_any_failure_counts_where_a_model_has_answered(server, calls):
    server.answers = [whole(responses_reply()), whole({}, 403)]
    for _ in range(2):
        post("requests", server.url + "/v1/responses", {"model": "ours", "input": "Hi"})
    assert [call.reply.error for call in calls] == [None, "403"]


def test_a_call_to_a_common_path_is_recorded_although_its_reply_is_unread(server, calls):
    server.answers = [Answer([HANG])]
    requests.post(server.url + "/api/chat", json=BODY, stream=True).close()
    assert calls.only.request.api == "ollama"


@pytest.mark.parametrize("path", ["/realtime", "/responses"])
def test_a_surveys_socket_is_not_recorded(path, calls):
    client = pytest.importorskip("websockets.sync.client")
    from support.socket_server import serving

    def survey(socket):
        socket.recv()
        socket.send(json.dumps({"type": "session.created", "session": {"id": "jane@corp.example"}}))
        for kind in ("response.created", "response.done"):
            socket.send(json.dumps({"type": kind, "response": {"id": "7", "status": "completed"}}))

    with serving(survey) as url, client.connect(url + path) as socket:
        socket.send(
            json.dumps({"type": "response.create", "conversation": "jane@corp.example", "input": "Good"})
        )
        assert len(list(socket)) == 3
    assert calls == []


def test_a_providers_name_inside_another_host_proves_nothing():
    assert not any(map(providers.is_provider, ["bedrock-insurance.example", "aiplatform.corp.example"]))
    assert providers.of_host("us-east5-aiplatform.googleapis.com", "") == "gcp.vertex_ai"
    assert providers.of_host("bedrock-runtime.us-east-1.amazonaws.com", "") == "aws.bedrock"
