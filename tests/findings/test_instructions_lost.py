"""A cut that takes one of several system messages."""

from support.dialogue import SYSTEM, Chat, Worker, assistant, system, user, words

RULES = system(words(200))


def is_reported(record):
    return any(finding.code == "instructions_lost" for finding in record.findings)


def test_a_cut_that_keeps_only_the_first_system_message_is_reported_on_the_next_call():
    chat = Chat(Worker(), id="a", head=lambda turn: [SYSTEM, RULES] if turn <= 6 else [SYSTEM]).talk(6)
    chat.history = chat.history[-4:]
    assert [is_reported(chat.say()) for _ in range(3)] == [False, True, True]


def test_a_summariser_that_gets_only_the_first_system_message_has_lost_nothing():
    chat = Chat(Worker(), id="a", head=lambda _: [SYSTEM, RULES]).talk(6)
    summary = assistant(40)
    summariser = chat.worker.send([SYSTEM, *chat.history[-4:], user(20)], summary, id="a")
    chat.history = [user(summary["content"])]
    assert not any(map(is_reported, [summariser, chat.say(), chat.say()]))
