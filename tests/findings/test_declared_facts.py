"""Text that the app declares with `histwatch.facts()`, in every format and in both languages."""

import json

import pytest

from histwatch._findings import evidence_of
from histwatch._formats import registry
from histwatch._model import Reply, Scope
from histwatch._report.conversations import group
from histwatch._report.gate import Gate
from histwatch._sinks import recording
from simulator.calls import Item, Prompt, ToolUse
from simulator.faults import RESENT_WIRES
from simulator.wire import WRITERS
from support.dialogue import Worker, words

SAID = {"Peanuts": "I must never eat peanuts.", "花生": "我对花生过敏。"}


def play(wire, fact, first_turn, edit=lambda items, turn: items[-7:], system=lambda turn: "You plan meals."):
    worker = Worker()
    scope = Scope("chat", "explicit", facts={"allergy": fact})
    history = list(first_turn)
    records = []
    for turn in range(2, 10):
        history = edit([*history, Item("user", words(20))], turn)
        body = WRITERS[wire].request(Prompt([Item("system", system(turn)), *history]))
        request = registry.named(WRITERS[wire].name).parse_request(body)
        records.append(worker.analyzer.analyse(request, Reply(), scope))
        history.append(Item("assistant", words(20)))
    return records


def told(text):
    return [Item("user", text), Item("assistant", words(20))]


def losses(records):
    return [evidence_of(f) for record in records for f in record.findings if f.code == "dropped_facts"]


@pytest.mark.parametrize("fact", SAID)
@pytest.mark.parametrize("wire", RESENT_WIRES)
def test_a_fact_that_leaves_is_named_once_with_its_turn_and_never_quoted(wire, fact):
    records = play(wire, fact, told(SAID[fact]))
    assert losses(records) == ["The declared fact 'allergy' left the prompt at turn 5."]
    assert Gate(fail_on="dropped_facts").judge(group(records)).failed
    written = json.dumps(list(map(recording.to_json, records)), ensure_ascii=False)
    assert fact.lower() not in written.lower()


@pytest.mark.parametrize("fact", SAID)
def test_a_fact_that_moves_to_the_system_prompt_is_kept(fact):
    records = play("chat", fact, told(SAID[fact]), system=lambda turn: f"You plan meals. {fact * (turn > 4)}")
    assert losses(records) == []


@pytest.mark.parametrize("fact", SAID)
def test_a_fact_that_leaves_the_system_prompt_is_lost(fact):
    records = play("chat", fact, told("Hello."), system=lambda turn: f"You plan meals. {fact * (turn < 4)}")
    assert losses(records) == ["The declared fact 'allergy' left the prompt at turn 4."]


def test_a_fact_that_was_never_there_is_not_lost_and_does_not_pass_the_gate():
    records = play("chat", "花生", told("Hello."))
    assert losses(records) == []
    (line,) = Gate(fail_on="dropped_facts").judge(group(records)).unjudged
    assert "never saw in its prompts: 'allergy'" in line


def test_a_fact_that_comes_late_and_stays_passes_the_gate():
    records = play("chat", "花生", told("Hello."), system=lambda turn: f"Plan meals. {'花生' * (turn > 4)}")
    assert [record.facts["allergy"] for record in records] == [0, 0, 0, 1, 1, 1, 1, 1]
    assert Gate(fail_on="dropped_facts").judge(group(records)).held


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("wire", ["chat", "messages", "gemini"])
def test_a_fact_in_a_tool_result_is_lost_when_the_result_is_masked(wire, escaped):
    first_turn = [
        Item("user", words(20)),
        Item("assistant", "", uses=(ToolUse("call_1", "profile", "{}"),)),
        Item("tool", json.dumps({"allergy": "花生"}, ensure_ascii=escaped), answers="call_1"),
        Item("assistant", words(20)),
    ]

    def mask(items, turn):
        return [Item("tool", "Removed.", answers="call_1") if i.answers and turn > 4 else i for i in items]

    assert losses(play(wire, "花生", first_turn, mask)) == [
        "The declared fact 'allergy' left the prompt at turn 5."
    ]
