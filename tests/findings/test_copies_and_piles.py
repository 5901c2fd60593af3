"""Shapes of duplicates and piles, each beside the healthy app that looks most like it."""

import pytest

from histwatch._findings import evidence_of
from support.dialogue import SYSTEM, Chat, Worker, assistant, system, tool_call, tool_result, user, words


def test_a_tool_call_and_its_result_that_are_stored_twice_are_found():
    chat = Chat(Worker(), lambda history: history + history[-2:] * (history[-1]["role"] == "tool"))
    chat.use_tool(size=200, rounds=3)
    (finding,) = chat.last.findings
    assert "a second copy of 6 tool messages" in evidence_of(finding)
    assert (finding.position, finding.wasted_tokens) == (5, pytest.approx(3 * 218, rel=0.03))


@pytest.mark.parametrize("id", ["call_0", "look_up"])
def test_an_agent_that_polls_with_one_id_has_no_duplicates(id):
    call = tool_call(id=id)
    result = tool_result(call)
    assert Worker().send([SYSTEM, user(), *[call, result] * 5], assistant()).findings == ()


@pytest.mark.parametrize(("place", "subject"), [(-1, "The newest message"), (-2, "The last reply")])
def test_two_copies_that_are_joined_in_one_message_are_found(place, subject):
    def join(history):
        if len(history) > 1:
            history[place] = {**history[place], "content": "\n".join([history[place]["content"]] * 2)}
        return history

    (finding,) = Chat(Worker(), join).talk(5).last.findings
    assert evidence_of(finding).startswith(f"{subject} was sent twice")
    assert finding.wasted_tokens == pytest.approx(20, abs=2)


def test_a_copy_of_the_newest_message_behind_a_label_is_found():
    chat = Chat(Worker(), lambda history: [*history, user(f"[10:02] Lee: {history[-1]['content']}")])
    assert chat.talk(4).findings == {"duplicated_history"}


@pytest.mark.parametrize("text", ["yes yes", "好的好的"])
def test_a_word_that_is_said_twice_is_no_copy(text):
    chat = Chat(Worker())
    for _ in range(5):
        chat.say(text)
    assert chat.findings == set()


@pytest.mark.parametrize(("quotes_history", "expected"), [(True, {"duplicated_history"}), (False, set())])
def test_history_that_is_also_in_the_system_prompt_is_found(quotes_history, expected):
    notes = [user() for _ in range(12)]

    def head(turn):
        quoted = chat.history[:-1] if quotes_history else notes[: 2 * turn]
        return [system("\n".join([SYSTEM["content"], *(f"{m['role']}: {m['content']}" for m in quoted)]))]

    chat = Chat(Worker(), head=head)
    assert chat.talk(6).findings == expected


ATTACHED = [
    "<ticket_feed>\n{block}\n</ticket_feed>\n{said}",
    "<ticket_feed>{block}</ticket_feed> {said}",
    "Leaves from the binder:\n{block}\n\n{said}",
    "{said}\n\n## Ticket feed\n{block}",
    "【今日行情】\n{block}\n\n{said}",
]


@pytest.mark.parametrize("template", ATTACHED)
def test_blocks_that_are_attached_to_the_users_words_pile_up(template):
    chat = Chat(Worker())
    for _ in range(6):
        chat.say(template.format(block=words(100), said=words(10)))
    (finding,) = chat.last.findings
    assert "block of documents is in the prompt 6 times" in evidence_of(finding)
    assert (finding.position, finding.wasted_tokens) == (2, pytest.approx(5 * 108, rel=0.05))


@pytest.mark.parametrize("template", ATTACHED)
def test_a_block_that_is_attached_for_one_turn_is_no_pile(template):
    worker, history = Worker(), [SYSTEM]
    for _ in range(6):
        said, answer = words(10), assistant()
        sent = user(template.format(block=words(100), said=said))
        assert worker.send([*history, sent], answer).findings == ()
        history += [user(said), answer]


@pytest.mark.parametrize(
    "template",
    [
        "<query>{block}</query>",
        "Answer briefly.\n<query>{block}</query>",
        "[10:0{turn}] <query>{block}</query>",
        "Speaker {name}: <query>{block}</query>",
        "<sender>{said}</sender>\n<query>{block}</query>",
        "{said}\n```html\n<div>{block}</div>\n```",
    ],
)
def test_the_users_own_words_in_a_tag_are_no_pile(template):
    chat = Chat(Worker())
    for turn in range(8):
        chat.say(template.format(block=words(100), said=words(5), turn=turn, name="ABCDEFGH"[turn]))
    assert chat.findings == set()


@pytest.mark.parametrize("role", [user, assistant])
@pytest.mark.parametrize(
    ("opening", "expected"),
    [
        ("The wiki has this on the topic: ", {"repeated_content"}),
        ("以下是相关的百科内容：", {"repeated_content"}),
        ("Lee: ", set()),
    ],
)
def test_blocks_that_begin_with_the_same_words_pile_up_in_any_role(role, opening, expected):
    chat = Chat(Worker(), lambda history: [*history[:-1], role(opening + words(60)), history[-1]])
    assert chat.talk(7).findings == expected


@pytest.mark.parametrize("opening", ["Message from the {} agent: ", "[Chat #general 2027-01-01 10:15] {}: "])
def test_the_speakers_of_a_group_chat_are_no_pile(opening):
    chat = Chat(Worker(), lambda history: [*history, user(opening.format("second") + words(60))])
    for _ in range(7):
        chat.say(opening.format("first") + words(60))
    assert chat.findings == set()


@pytest.mark.parametrize("id", ["ida", None])
@pytest.mark.parametrize("nests", [True, False])
def test_a_template_that_is_filled_in_with_its_own_result_is_found(nests, id):
    worker, history = Worker(), ""
    for _ in range(5):
        turn, answer = f"Gast: {words(15)}", assistant(30)
        prompt = f"Sie verkaufen Drachen und bleiben freundlich.\n{history}\n{turn}\nLaden:"
        record = worker.send([user(prompt)], answer, id=id)
        history = f"{prompt if nests else history + turn}\n{answer['content']}\n"
    found = [evidence_of(finding) for finding in record.findings if finding.code == "repeated_content"]
    assert ["template 5 times" in evidence for evidence in found] == [True] * nests
