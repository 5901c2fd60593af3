from support.dialogue import Chat, Worker, assistant


def codes_when_stored_empty(is_empty, greeting=()):
    chat = Chat(Worker(), id="a")
    chat.history = [*greeting]
    for turn in range(8):
        chat.say()
        if is_empty(turn):
            chat.history[-1] = assistant("")
    return chat.findings


def test_replies_that_are_all_empty_are_found_after_a_greeting_too():
    assert codes_when_stored_empty(lambda _: True, greeting=[assistant()]) == {"empty_replies"}


def test_some_interrupted_replies_are_no_finding():
    assert codes_when_stored_empty(lambda turn: turn > 1) == set()


def test_a_model_that_writes_nothing_is_not_the_apps_fault():
    chat = Chat(Worker(), id="a")
    for _ in range(8):
        chat.say(answer="")
    assert chat.findings == set()
