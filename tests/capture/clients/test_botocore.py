import pytest

from support.bedrock import CONVERSE, INVOKE, OPERATIONS, client_options
from support.scripted import whole

botocore_session = pytest.importorskip("botocore.session")
exceptions = pytest.importorskip("botocore.exceptions")

SAID = "Gate 4 is past the bakery."


@pytest.fixture(scope="module")
def session():
    return botocore_session.get_session()


@pytest.fixture
def client(session, server, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return session.create_client("bedrock-runtime", **client_options(server))


def read(result):
    unread = result.get("stream") or result.get("body")
    if unread is None:
        return result["output"]
    return type(unread), unread.read() if hasattr(unread, "read") else list(unread)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_call_is_unchanged_and_has_its_reply_and_total(operation, client, server, request):
    arguments, answer = OPERATIONS[operation]
    server.answers = [answer]
    unwatched = read(getattr(client, operation)(**arguments))
    calls = request.getfixturevalue("calls")
    assert read(getattr(client, operation)(**arguments)) == unwatched
    record = calls.only.record
    assert (calls.only.said, record.input_tokens, record.provider) == (SAID, 41, "aws.bedrock")
    assert calls.only.request.model == arguments["modelId"]


def test_a_stream_closed_early_is_recorded_then(client, server, calls):
    server.answers = [OPERATIONS["converse_stream"][1]]
    stream = client.converse_stream(**CONVERSE)["stream"]
    next(iter(stream))
    assert calls == []
    stream.close()
    assert calls.only.reply.error is None


def test_a_body_that_is_never_read_has_the_total_from_the_header(client, server, calls):
    server.answers = [OPERATIONS["invoke_model"][1]]
    client.invoke_model(**INVOKE)
    assert calls.only.reply.input_tokens == 41


def test_retries_are_one_call(client, server, calls, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    server.answers = [whole({}, 503), OPERATIONS["converse"][1]]
    client.converse(**CONVERSE)
    assert (len(server.received), calls.only.said) == (2, SAID)


def test_a_refusal_reaches_the_app_and_is_an_overflow(client, server, calls):
    refusal = {"message": "Input is too long for requested model."}
    server.answers = [whole(refusal, 400, **{"x-amzn-errortype": "ValidationException"})]
    with pytest.raises(exceptions.ClientError):
        client.converse(**CONVERSE)
    assert calls.only.reply.overflow


def test_an_embedding_is_no_call(client, server, calls):
    client.invoke_model(modelId="amazon.titan-embed-text-v2:0", body='{"inputText": "Gate 4"}')["body"].read()
    assert calls == []
