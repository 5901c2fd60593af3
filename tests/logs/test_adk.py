import json
import re

import pytest

from support.exports import adk, adk_event, adk_turn
from support.logs import START_S, conversations, sizes, turns, write


def read(tmp_path, session):
    (chat,) = conversations(write(tmp_path / "trip.session.json", [session])).values()
    return chat


def in_snake_case(value):
    return json.loads(re.sub(r"(?<=[a-z])[A-Z]", lambda found: f"_{found[0].lower()}", json.dumps(value)))


@pytest.mark.parametrize("session", [adk(), in_snake_case(adk()), [adk()]])
def test_each_reply_of_the_model_is_a_call_with_its_total(tmp_path, session):
    chat = read(tmp_path, session)
    assert (chat.id, sizes(chat), turns(chat)) == ("trip", [140, 180, 220], [1, 2, 3])
    assert (chat.last.model, chat.last.output_tokens) == ("gemini-2.5-flash", 17)
    assert (chat.last.mode, chat.last.owner) == ("A", "google-adk")


def test_pieces_of_a_stream_changes_of_state_and_a_callbacks_reply_are_no_calls(tmp_path):
    asked, answered = adk_turn(1, 140)
    events = [
        asked,
        adk_event("model", "Answer", 140, partial=True),
        adk_event("model", {"functionCall": {"id": "adk-1", "name": "timetable", "args": {}}}, 140),
        adk_event("user", {"functionResponse": {"id": "adk-1", "name": "timetable", "response": {"at": 12}}}),
        answered | {"usageMetadata": {"promptTokenCount": 160}},
        {"author": "guide", "actions": {"stateDelta": {"pier": 1}}},
        *adk_turn(2, None),
    ]
    chat = read(tmp_path, adk(events))
    assert (sizes(chat), turns(chat), chat.findings) == ([140, 160], [1, 1], [])


def test_a_summary_takes_the_place_of_its_events(tmp_path):
    summary = {"role": "model", "parts": [{"text": "They spoke of two boats."}]}
    compaction = {"startTimestamp": START_S, "endTimestamp": START_S + 3, "compactedContent": summary}
    events = [
        *adk_turn(1, 140),
        *adk_turn(2, 180),
        *adk_turn(3, 220),
        {"actions": {"compaction": compaction}},
    ]
    chat = read(tmp_path, adk([*events, *adk_turn(4, 195)]))
    assert (turns(chat), chat.compactions, chat.last.message_count) == ([1, 2, 3, 4], 1, 4)


def test_a_rewound_turn_is_not_sent_again(tmp_path):
    rewind = {"actions": {"rewindBeforeInvocationId": "e-2"}}
    chat = read(tmp_path, adk([*adk_turn(1, 140), *adk_turn(2, 180), rewind, *adk_turn(3, 180)]))
    assert [call.message_count for call in chat.calls] == [1, 3, 3]


def test_agents_that_run_side_by_side_do_not_see_each_other(tmp_path):
    replies = [adk_event("model", f"By {way}.", 90, way, branch=f"root.{way}") for way in ("sea", "seaplane")]
    counts = []
    path = write(tmp_path / "session", [adk([adk_event("user", "How do I get there?"), *replies])])
    conversations(path, on_request=lambda _, sent: counts.append(len(sent.items)))
    assert counts == [1, 1]


def test_a_refusal_is_seen(tmp_path):
    words = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
    refusal = {"author": "guide", "errorCode": "INVALID_ARGUMENT", "errorMessage": words}
    assert read(tmp_path, adk([*adk_turn(1, 140), adk_turn(2, None)[0], refusal])).refused
