import json

import pytest
from hypothesis import given

from histwatch import _formats
from histwatch._formats.protocol import HEAD_CHARS, Began, Ended, FirstContent
from support.bodies import damaged

CREATED = {"type": "session.created", "session": {"id": "sess_1", "model": "gpt-realtime"}}
BEGUN = {"type": "response.created", "response": {"id": "r1", "conversation_id": "c"}}
SOUND = {"type": "response.output_audio.delta", "response_id": "r1", "delta": "A" * 4_000}
DONE = {
    "type": "response.done",
    "response": {"id": "r1", "conversation_id": "c", "status": "completed", "usage": {"input_tokens": 90}},
}


def added(id, role="user"):
    item = {"id": id, "type": "message", "role": role, "content": [{"type": "input_text", "text": id}]}
    return {"type": "conversation.item.added", "item": item}


def read(*events, **json_options):
    """The steps, and how many frames the session asked to have decoded."""
    session = _formats.for_socket("/v1/realtime").session()
    steps = []
    decoded = 0
    for event in events:
        text = json.dumps(event, **json_options)
        if session.wants_received(text[:HEAD_CHARS], text[-HEAD_CHARS:]):
            decoded += 1
            steps += session.received(event)
    return steps, decoded


@pytest.mark.parametrize("json_options", [{}, {"separators": (",", ":")}, {"sort_keys": True}])
def test_only_the_first_sound_of_a_response_is_decoded(json_options):
    steps, decoded = read(CREATED, BEGUN, *[SOUND] * 50, DONE, **json_options)
    assert list(map(type, steps)) == [Began, FirstContent, Ended]
    assert (decoded, steps[-1].reply.input_tokens) == (4, 90)


def test_another_service_at_the_same_path_is_soon_left_alone():
    assert read(*[{"price": 7}] * 100) == ([], 10)


@pytest.mark.parametrize(
    ("truncation", "expected"),
    [
        ("auto", (True, None)),
        ("disabled", (False, None)),
        ({"type": "retention_ratio", "token_limits": {"post_instructions": 8_000}}, (True, 8_000)),
    ],
)
def test_the_declared_truncation_threshold_is_the_providers_watermark(truncation, expected):
    updated = {"type": "session.updated", "session": {"truncation": truncation}}
    (began,), _ = read(CREATED, updated, BEGUN)
    assert (began.request.provider_may_trim, began.request.provider_watermark) == expected
    assert (began.request.model, began.request.server_conversation) == ("gpt-realtime", "sess_1")


def test_a_request_has_the_new_items_that_were_not_deleted():
    deleted = {"type": "conversation.item.deleted", "item_id": "slip"}
    (began,), _ = read(CREATED, added("hello"), added("slip"), added("reply", "assistant"), deleted, BEGUN)
    assert [began.request.parse(item).text for item in began.request.items] == ["hello"]


def test_a_new_session_on_the_connection_ends_the_open_response():
    another = {"type": "session.created", "session": {"id": "sess_2"}}
    steps, _ = read(CREATED, BEGUN, another, BEGUN)
    assert list(map(type, steps)) == [Began, Ended, Began]
    assert steps[-1].request.server_conversation == "sess_2"


@given(damaged([CREATED, added("hello"), BEGUN, SOUND, DONE]))
def test_damaged_events_never_raise(events):
    session = _formats.for_socket("/v1/realtime").session()
    for event in events if isinstance(events, list) else [events]:
        session.received(event)
