"""With `background=True`, the reply and its usage come with a later request."""

import openai
import pytest

import histwatch
from support.scripted import streamed, whole
from support.transport import responses_events, responses_reply

QUEUED = whole(responses_reply(status="queued", output=[], usage=None))
ASK = {"model": "gpt-4o", "input": "Where is gate 4?", "background": True}


@pytest.fixture
def responses(server):
    return openai.OpenAI(base_url=server.url + "/v1", api_key="none", max_retries=0).responses


def test_it_is_one_call_with_the_scope_of_its_start_and_the_usage_of_its_end(responses, server, calls):
    server.answers = [QUEUED, QUEUED, whole({}, 500), whole(responses_reply())]
    with histwatch.conversation("trip-7"):
        queued = responses.create(**ASK)
    responses.retrieve(queued.id)
    with pytest.raises(openai.InternalServerError):
        responses.retrieve(queued.id)
    histwatch.flush()
    assert calls == []
    responses.retrieve(queued.id)
    responses.retrieve(queued.id)
    assert (calls.only.record.input_tokens, calls.only.record.conversation_id) == (41, "trip-7")


def test_its_reply_can_be_fetched_as_a_stream(responses, server, calls):
    server.answers = [QUEUED, streamed(responses_events())]
    list(responses.retrieve(responses.create(**ASK).id, stream=True))
    assert calls.only.reply.input_tokens == 41


def test_cancelling_ends_it(responses, server, calls):
    server.answers = [QUEUED, whole(responses_reply(status="cancelled", output=[], usage=None))]
    responses.cancel(responses.create(**ASK).id)
    assert calls.only.reply.finish_reasons == ("cancelled",)


def test_one_that_is_never_fetched_comes_before_its_successor_or_at_the_end(responses, server, calls):
    server.answers = [QUEUED, whole(responses_reply(id="resp_2", status="queued", output=[], usage=None))]
    responses.create(**ASK, previous_response_id=responses.create(**ASK).id)
    assert [call.reply.id for call in calls] == ["resp_1"]
    histwatch.uninstrument()
    assert [call.reply.id for call in calls] == ["resp_1", "resp_2"]


def test_a_compaction_is_seen(responses, server, calls):
    summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "abc"}
    server.answers = [whole(responses_reply(object="response.compaction", output=[summary]))]
    responses.compact(model="gpt-4o", input="Where is gate 4?")
    assert calls.only.request.is_compaction
