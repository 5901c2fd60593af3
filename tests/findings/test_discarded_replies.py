import pytest

from simulator.verdicts import judge
from support.dialogue import SYSTEM, Worker, assistant, system, user


def records_of(second_prompt, turns=range(8)):
    """On these turns, the question is sent once more, in the messages that `second_prompt` gives."""
    worker, history, records = Worker(), [SYSTEM], []
    for turn in range(8):
        question, answer = user(), assistant(40)
        records.append(worker.send([*history, question], answer, id="a"))
        if turn in turns:
            messages = second_prompt(question, answer)
            answer = assistant(40)
            records.append(worker.send([*history, *messages], answer, id="a"))
        history += [question, answer]
    return records


@pytest.mark.parametrize(
    "second_prompt",
    [
        lambda asked, _: [asked],
        lambda asked, _: [assistant(), asked],
        lambda asked, _: [asked, system("Be kind.")],
    ],
)
def test_a_reply_that_is_thrown_away_on_every_turn_wastes_its_call(second_prompt):
    *_, discarded, last = records_of(second_prompt)
    assert [(f.code, f.wasted_tokens) for f in last.findings] == [
        ("discarded_replies", discarded.input_tokens)
    ]


def test_a_user_who_often_asks_for_another_answer_is_no_finding():
    assert not any(r.findings for r in records_of(lambda asked, _: [asked], turns=(0, 1, 2, 4, 5, 7)))


def test_a_draft_that_the_second_call_reads_is_not_thrown_away():
    records = records_of(lambda asked, draft: [system(f"Improve this.\n{draft['content']}"), asked])
    assert not any(record.findings for record in records)


@pytest.mark.parametrize(
    ("seed", "wire", "language"), [(4104004, "messages", "english"), (4104019, "responses", "chinese")]
)
def test_replies_that_are_stored_empty_beside_a_moving_block_were_not_thrown_away(seed, wire, language):
    outcome = judge(seed, fault="replies_stored_empty", wire=wire, language=language)
    assert (outcome.is_missed, outcome.false_alarms) == (False, {})
