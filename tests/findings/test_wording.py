import re

import pytest

from histwatch._findings import KINDS, evidence_of
from histwatch._record import Finding
from histwatch._record.codec import from_json
from histwatch._sinks import recording
from support.dialogue import TOOLS, Chat, Worker, assistant, tool_call, tool_result, user

GROWS = {"growth": 1234.5, "unit": "turn"}


@pytest.mark.parametrize(
    ("values", "ending"),
    [
        ({"part": None, "room": None}, "by 1,234 tokens a turn, and nothing limits it."),
        ({"part": "history"}, "a turn, mostly history, and nothing limits it."),
        ({"room": 900}, "There is room for 900 more tokens."),
        ({"room": 2_000, "turns": 1}, "There is room for 2,000 more tokens, or about 1 turn."),
        ({"room": 4_000, "calls": 3}, "There is room for 4,000 more tokens, or about 3 calls."),
    ],
)
def test_a_sentence_says_only_what_is_known(values, ending):
    finding = Finding("unbounded", "", "", template="grows", values=GROWS | values)
    assert evidence_of(finding).endswith(ending)


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("code", KINDS)
def test_every_template_becomes_a_sentence_with_no_mark_left(code, stopped):
    for name, template in KINDS[code].templates.items():
        values = dict.fromkeys(re.findall(r"\{(\w+)", template), 2)
        told = evidence_of(Finding(code, "", "", template=name, values=values), stopped)
        assert re.fullmatch(r"[^][<>{}|]+\.", told)
        assert "(s)" not in told


def test_the_past_tense_changes_the_verbs_and_not_the_apps_names():
    values = {"position": 3, "tool": "what is {new} [a|b]"}
    finding = Finding("broken_tool_pair", "", "", template="no result", values=values)
    told = evidence_of(finding, stopped=True)
    assert told == "Message 3 was a tool call (what is {new} [a|b]) that had no result."


@pytest.mark.parametrize(
    ("code", "template", "values"),
    [
        ("unbounded", None, None),
        ("from_the_future", "grows", GROWS),
        ("unbounded", "from the future", GROWS),
        ("unbounded", "grows", {}),
        ("unbounded", "grows", GROWS | {"growth": "fast"}),
    ],
)
def test_a_finding_of_another_release_is_told_as_it_was_recorded(code, template, values):
    finding = Finding(code, "It grows.", "", template=template, values=values)
    assert evidence_of(finding, stopped=True) == "It grows."


def test_a_recording_has_the_words_and_can_still_be_told_in_the_past():
    record = Chat(Worker(10_000)).talk(6, size=150).last
    line = recording.to_json(record)
    assert line["findings"][0]["evidence"].startswith("The input grows by ")
    (finding,) = from_json(line).findings
    assert evidence_of(finding, stopped=True).startswith("The input grew by ")


@pytest.mark.parametrize(("name", "tool"), [("look_up", "look_up"), ("mail(lee@example.org)", None)])
def test_an_unanswered_call_is_named_only_if_its_tool_was_offered(name, tool):
    reply = tool_call()
    reply["tool_calls"] += tool_call(name)["tool_calls"]
    record = Worker().send([user(), reply, tool_result(reply)], assistant(), tools=TOOLS)
    (finding,) = record.findings
    assert (finding.code, finding.tool) == ("broken_tool_pair", tool)
    assert "example.org" not in evidence_of(finding)
