"""Requests that rely on what the provider has stored."""

import pytest

from histwatch._findings import evidence_of
from histwatch._formats import responses
from histwatch._model import Reply
from support.dialogue import SYSTEM, Worker, assistant, user, words

RULES = words(100)


def findings_of_chain(instructions, opening=()):
    worker = Worker()
    found = []
    for number, text in enumerate(instructions):
        body = {"model": "gpt-4o", "instructions": text, "input": [user()] if number else [*opening, user()]}
        request = responses.FORMAT.parse_request(
            {**body, "previous_response_id": (number and f"r{number - 1}") or None}
        )
        reply = Reply((responses.FORMAT.parse_item(assistant()),), id=f"r{number}")
        found.append(worker.analyzer.analyse(request, reply).findings)
    return found


def test_instructions_that_a_chain_does_not_send_again_are_lost_until_it_does():
    found = findings_of_chain([RULES, None, None, None, RULES])
    assert [len(each) for each in found] == [0, 0, 1, 1, 0]
    assert found[2][0].code == "instructions_lost"
    assert "before turn 2" in evidence_of(found[2][0])
    assert "Send them with every request" in found[2][0].fix


@pytest.mark.parametrize(
    ("instructions", "opening"),
    [([RULES, None, RULES, None, RULES], []), ([None, RULES, None, None], [SYSTEM]), ([None] * 4, [SYSTEM])],
)
def test_a_single_request_or_a_stored_system_message_loses_nothing(instructions, opening):
    assert not any(findings_of_chain(instructions, opening))


@pytest.mark.parametrize(
    ("item", "codes"), [({"type": "item_reference", "id": "fc_1"}, []), (assistant(), ["broken_tool_pair"])]
)
def test_a_result_may_answer_a_call_that_is_sent_as_a_reference(item, codes):
    result = {"type": "function_call_output", "call_id": "call_1", "output": "done"}
    request = responses.FORMAT.parse_request({"model": "gpt-4o", "input": [user(), item, result]})
    assert [finding.code for finding in Worker().analyzer.analyse(request, Reply()).findings] == codes
