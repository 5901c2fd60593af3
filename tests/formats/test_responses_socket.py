from hypothesis import given

from histwatch import _formats
from histwatch._formats.protocol import Began, Ended
from support.bodies import damaged


def create(text, **body):
    return {"type": "response.create", "model": "gpt-4o", "input": text, **body}


def created(id, previous=None, **event):
    return {"type": "response.created", "response": {"id": id, "previous_response_id": previous}, **event}


def completed(id, tokens, **event):
    response = {"id": id, "status": "completed", "usage": {"input_tokens": tokens}}
    return {"type": "response.completed", "response": response, **event}


STEER = {"type": "response.steer", "previous_response_id": "r1", "input": "In French"}


def steps_of(*events):
    session = _formats.for_socket("/v1/responses").session()
    steps = []
    for event in events:
        is_sent = event["type"] in ("response.create", "response.steer")
        steps += session.sent(event) if is_sent else session.received(event)
    return steps


def calls_in(*events):
    """For each call that ended: the texts that it sent, the response that it continues, and its size."""
    steps = steps_of(*events)
    requests = {step.key: step.request for step in steps if isinstance(step, Began)}
    return [
        (
            [request.parse(item).text for item in request.items],
            request.previous_response_id,
            step.reply.input_tokens,
        )
        for step in steps
        if isinstance(step, Ended) and (request := requests.get(step.key))
    ]


def test_replies_go_to_the_oldest_request_of_their_lane():
    assert calls_in(
        create("first", stream_id="a"),
        create("second", stream_id="a"),
        create("other", stream_id="b"),
        *(created("r1", stream_id="a"), created("r2", stream_id="b")),
        *(completed("r2", 20, stream_id="b"), completed("r1", 10, stream_id="a")),
        *(created("r3", stream_id="a"), completed("r3", 30, stream_id="a")),
    ) == [(["other"], None, 20), (["first"], None, 10), (["second"], None, 30)]


def test_a_warm_up_is_no_call_and_its_input_counts_for_the_next():
    assert calls_in(
        *(create("prepared", generate=False), created("r1"), completed("r1", 10)),
        *(create("question", previous_response_id="r1"), created("r2", "r1"), completed("r2", 20)),
    ) == [(["prepared", "question"], None, 20)]


def test_a_steered_response_is_followed_by_a_call_that_the_server_begins():
    assert calls_in(
        *(create("question"), created("r1"), STEER, completed("r1", 10)),
        *(created("r2", "r1"), completed("r2", 20)),
    ) == [(["question"], None, 10), (["In French"], "r1", 20)]


def test_steering_that_failed_is_not_counted():
    failed = {"type": "response.steer.failed", "steer": STEER}
    assert calls_in(
        *(create("question"), created("r1"), STEER, failed, completed("r1", 10)),
        *(create("more", previous_response_id="r1"), created("r2", "r1"), completed("r2", 20)),
    )[1] == (["more"], "r1", 20)


def test_a_refusal_ends_its_call_and_the_failure_after_it_does_not_end_the_next():
    error = {"type": "error", "error": {"code": "context_length_exceeded", "message": "Too long."}}
    failed = {"type": "response.failed", "response": {"id": "r1", "status": "failed"}}
    steps = steps_of(
        *(create("long"), created("r1"), error),
        *(create("short"), failed, created("r2"), completed("r2", 20)),
    )
    replies = [step.reply for step in steps if isinstance(step, Ended)]
    assert [(reply.overflow, reply.input_tokens) for reply in replies] == [(True, None), (False, 20)]


@given(
    damaged(
        [create("question", stream_id="a"), created("r1"), STEER, completed("r1", 10), created("r2", "r1")]
    )
)
def test_damaged_events_never_raise(events):
    session = _formats.for_socket("/v1/responses").session()
    for event in events if isinstance(events, list) else [events]:
        session.sent(event)
        session.received(event)
