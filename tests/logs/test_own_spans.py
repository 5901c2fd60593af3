"""histwatch's own spans, as other tools export them."""

import json

import pytest

from histwatch._sinks.attributes import to_attributes
from support.calls import play
from support.logs import conversations, sizes, turns, write

CALLS = play("17", 4)
SCRUBBED = "[Scrubbed due to 'session']"


def nested(attributes):
    tree = {}
    for key, value in attributes.items():
        *parents, leaf = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return tree


def langfuse(attributes, number, metadata=lambda attributes: {"attributes": attributes}):
    as_text = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()
    }
    times = {"startTime": 100 + number, "endTime": 101 + number}
    return {"id": str(number), "traceId": "t", "type": "SPAN", "metadata": metadata(as_text), **times}


def phoenix(attributes, number):
    context = {"trace_id": f"t{number}", "span_id": str(number)}
    return {
        "context": context,
        "start_time": 100 + number,
        "end_time": 101 + number,
        "attributes": attributes,
    }


def logfire(attributes, number):
    times = {"start_timestamp": 100 + number, "end_timestamp": 101 + number}
    return {"rows": [{"trace_id": "t", "span_id": str(number), "attributes": attributes, **times}]}


EXPORTS = {
    "Langfuse": langfuse,
    "Langfuse, with flat metadata": lambda attributes, number: langfuse(
        attributes, number, lambda flat: {f"attributes.{key}": value for key, value in flat.items()}
    ),
    "Phoenix": phoenix,
    "Phoenix, nested": lambda attributes, number: phoenix(nested(attributes), number),
    "Logfire": logfire,
}


def exported(export, **changes):
    return [export(to_attributes(call) | changes, number) for number, call in enumerate(CALLS)]


@pytest.mark.parametrize("tool", EXPORTS)
def test_they_give_the_calls_that_were_sent(tmp_path, tool):
    chat = conversations(write(tmp_path / "export", exported(EXPORTS[tool])))["17"]
    assert [(call.turn, call.parts) for call in chat.calls] == [(call.turn, call.parts) for call in CALLS]


def test_langfuses_own_report_of_the_same_call_is_left_out(tmp_path):
    def with_service(attributes):
        return {"attributes": attributes, "resourceAttributes": {"service.name": "shop"}}

    own = langfuse(to_attributes(CALLS[0]), 0, with_service)
    generation = own | {"id": "g", "type": "GENERATION", "metadata": {}, "usageDetails": {"input": 150}}
    assert list(conversations(write(tmp_path / "export", [generation, own]))) == ["17"]


def test_what_logfire_scrubbed_is_left_out_and_the_id_comes_from_the_key_that_it_spares(tmp_path):
    scrubbed = {
        "histwatch.conversation.id": SCRUBBED,
        "histwatch.label.flow": SCRUBBED,
        "histwatch.tools.schema_tokens": json.dumps({"end_session": SCRUBBED}),
    }
    chat = conversations(write(tmp_path / "export", exported(logfire, **scrubbed)))["17"]
    assert (turns(chat), sizes(chat)) == ([1, 2, 3, 4], [call.input_tokens for call in CALLS])
    assert not chat.last.labels


def test_calls_whose_only_id_was_scrubbed_are_not_taken_for_one_user(tmp_path):
    scrubbed = {"histwatch.conversation.id": SCRUBBED, "gen_ai.conversation.id": SCRUBBED}
    warnings = []
    assert len(conversations(write(tmp_path / "export", exported(phoenix, **scrubbed)), warnings)) == 4
    assert "id of 4 calls was scrubbed" in warnings[0]
