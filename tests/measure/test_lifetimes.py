"""Parts that have no heading are told by how long their text lives."""

import pytest

from histwatch._values import encode
from support.dialogue import SYSTEM, Chat, Worker, assistant, system, tokens, user, words

RULES = "Sie verkaufen Drachen. Preise stehen im Katalog, und der Laden schließt um sechs."
PROFILES = [
    "Ida ist Tierärztin und hat Zwillinge. Sie wohnt an der Küste.",
    "Ben unterrichtet Mathematik in Kiel. Er mag keine Anrufe am Abend.",
    "Cem fährt einen Lastwagen. Seine Tochter sammelt rote Drachen.",
]


def chats(worker, prompts, turns=3):
    """One conversation after another. A prompt is a text, or a function of the turn."""
    heads = [prompt if callable(prompt) else lambda _, text=prompt: text for prompt in prompts]
    return [Chat(worker, head=lambda turn, head=head: [system(head(turn))]).talk(turns) for head in heads]


def memory_of(chat):
    return [record.parts.memory for record in chat.records]


@pytest.mark.parametrize("layout", ["{rules}\n\n{profile}", "{profile}\n{rules}", "{rules} {profile} Danke."])
def test_a_profile_is_memory_once_it_has_differed_and_lasted(layout):
    worker = Worker()
    first, second, third = chats(worker, [layout.format(rules=RULES, profile=each) for each in PROFILES])
    assert memory_of(first) == [0, 0, 0]
    assert memory_of(second) == [0, tokens(PROFILES[1]), tokens(PROFILES[1])]
    assert memory_of(third) == [tokens(PROFILES[2])] * 3
    assert (first.last.basis, third.last.basis) == ("roles", "inferred")
    assert first.say().parts.memory == tokens(PROFILES[0])
    assert len(worker.analyzer.store.profiles.by_name) == 1


def test_one_line_of_code_can_send_two_templates():
    worker = Worker()
    chat = worker.send([system(f"{PROFILES[0]}\n{RULES}"), user()], assistant())
    other = worker.send([system("Geben Sie dem Gespräch einen Titel aus drei Wörtern."), user()], assistant())
    again = worker.send([system(f"{PROFILES[1]}\n{RULES}"), user()], assistant())
    assert chat.caller == again.caller != other.caller


@pytest.mark.parametrize(
    "differences",
    [
        ["Heute ist Montag, der 3. Mai 2027.", "Heute ist Dienstag, der 4. Mai 2027."],
        ["Sitzung: 7f3a9c21", "Sitzung: b20e44d8"],
        ["Never mention the north shop.", "Always sign with the owner's name."],
        ["", "", "Schnüre gibt es an der Kasse.", "Schnüre gibt es an der Kasse."],
    ],
    ids=["a date", "an id", "a tenant's instructions", "a second version"],
)
def test_other_differences_between_conversations_are_no_memory(differences):
    for chat in chats(Worker(), [f"{RULES}\n{each}" for each in differences]):
        assert memory_of(chat) == [0, 0, 0]


def test_a_few_prompts_that_come_again_and_again_are_instructions():
    *_, last = chats(Worker(), [f"{RULES}\n{each}" for each in PROFILES[:2] * 3])
    assert memory_of(last) == [0, 0, 0]


def test_documents_for_single_questions_are_no_memory():
    for chat in chats(Worker(), [f"{RULES}\n{words(60)}" for _ in range(10)], turns=1):
        assert memory_of(chat) == [0]


def test_state_beside_a_profile_is_known_from_the_first_call_of_later_conversations():
    def prompt(profile, thing):
        steps = ["Auswahl", "Kasse", "Versand"]
        return lambda turn: (
            f"{RULES} {profile} Der {thing} ist bei {steps[turn - 1]}, und der Kunde wartet noch."
        )

    *_, last = chats(
        Worker(), [prompt(*each) for each in zip(PROFILES, ["Drachen", "Stab", "Sack"], strict=True)]
    )
    assert memory_of(last) == [tokens(PROFILES[2])] * 3
    assert [record.parts.state for record in last.records] == pytest.approx([15] * 3, abs=3)


def test_a_fact_that_is_added_to_memory_is_memory():
    fact = "Sein Hund heißt Bruno."
    grows = lambda turn: f"{RULES}\n{PROFILES[2]}" + f"\n{fact}" * (turn > 2)  # noqa: E731
    *_, last = chats(Worker(), [f"{RULES}\n{PROFILES[0]}", f"{RULES}\n{PROFILES[1]}", grows])
    assert (last.last.parts.memory, last.last.parts.state) == (tokens(f"{PROFILES[2]}\n{fact}"), 0)


@pytest.mark.parametrize("label", ["", "Bisher:\n", "Context:\n"])
def test_a_summary_in_the_system_prompt_is_history(label):
    worker, summary = Worker(), words(60)
    chat = Chat(worker, id="ida").talk(3)
    worker.send([system("Fassen Sie zusammen."), user(80)], assistant(summary), id="ida", side=True)
    chat.history = chat.history[-2:]
    chat.head = lambda _: [system(f"{SYSTEM['content']}\n\n{label}{summary}")]
    for record in chat.talk(3).records[3:]:
        assert record.summary_tokens == pytest.approx(tokens(label + summary), abs=2)
        assert record.parts.state + record.parts.memory + record.parts.retrieval <= 2


def test_instructions_inside_a_memory_tag_are_instructions():
    prompt = f"{RULES}\n<MEMORY>\n* Use the notes file for what you learn.\n* It loads each time.\n</MEMORY>"
    assert Worker().send([system(prompt), user()], assistant()).parts.memory == 0


def test_a_tools_result_may_have_the_system_role():
    chat, output = Chat(Worker()), words(200)
    chat.say(answer=assistant("Let me look.\n```shell\ncat notes.txt\n```"))
    chat.call(system(output), assistant())
    chat.say()
    assert chat.turns == [1, 1, 2]
    assert chat.last.parts.system == chat.records[0].parts.system
    assert chat.last.tool_result_tokens == pytest.approx(tokens(output), abs=5)


def test_what_is_shared_stops_changing_and_holds_no_text():
    worker = Worker()
    templates = worker.analyzer.store.profiles.templates
    chats(worker, [f"{RULES}\n{words(12)}." for _ in range(5)])
    learnt = encode(templates)
    chats(worker, [f"{RULES}\n{words(12)}." for _ in range(20)])
    assert encode(templates) == learnt
    assert b"Drachen" not in encode(worker.analyzer.store.profiles)


def ask_in_turn(texts, turns=4, head=(SYSTEM,)):
    """Two users, whose messages are made by `texts(user's number)`."""
    worker = Worker()
    both = [Chat(worker, head=lambda _: head) for _ in range(2)]
    for _ in range(turns):
        for number, chat in enumerate(both):
            chat.say(texts(number))
            chat.history[-2] = user(chat.history[-2]["content"].rpartition("\n")[2])
    return both[0].last


@pytest.mark.parametrize("head", [[SYSTEM], []], ids=["system prompt", "none"])
def test_each_lead_in_beside_the_question_has_its_own_part(head):
    def message(number):
        return f"Kartei:\n{PROFILES[number]}\nAus dem Ordner:\n{words(60)}\n\n{words(10)}?"

    record = ask_in_turn(message, head=head)
    assert record.parts.memory == pytest.approx(tokens(PROFILES[0]), abs=5)
    assert record.parts.retrieval == pytest.approx(65, abs=5)
    assert (record.parts.current, record.basis) == (pytest.approx(15, abs=3), "inferred")


@pytest.mark.parametrize(
    "message",
    [
        lambda _: f"Übersetze das:\n{words(60)}",
        lambda _: f"<frage>\n{words(40)}\n</frage>\nKurz und freundlich.\nKeine Listen.",
    ],
    ids=["the user's text under a label", "a template around the question"],
)
def test_the_users_own_text_is_no_document(message):
    parts = ask_in_turn(message, turns=8).parts
    assert (parts.retrieval, parts.state, parts.memory) == (0, 0, 0)


def test_paragraphs_that_stay_in_the_history_are_the_users_own():
    worker = Worker()
    both = [Chat(worker), Chat(worker)]
    for chat in both * 8:
        parts = chat.say(f"{words(60)}\n\n{words(60)}\n\n{words(10)}?").parts
        assert (parts.retrieval, parts.state, parts.memory) == (0, 0, 0)


def test_paragraphs_before_a_question_that_is_stored_without_them_are_documents():
    record = ask_in_turn(lambda _: f"{words(60)}\n\n{words(60)}\n\n{words(10)}?", turns=2)
    assert record.parts.retrieval == pytest.approx(120, abs=5)


def test_a_document_that_the_first_searches_all_found_is_still_a_document():
    popular = f"Rückgabe: {words(40)}"
    found = iter([popular] * 6 + [words(40), popular] * 2)
    chats = [Chat(worker := Worker()), Chat(worker)]
    for chat in chats * 5:
        block = user(f"Aus dem Ordner:\n{words(40)}\n{next(found)}")
        question, answer = user(10), assistant()
        record = worker.send([SYSTEM, *chat.history, question, block], answer)
        chat.history += [question, answer]
    assert record.parts.retrieval == pytest.approx(tokens(block["content"]), abs=3)


@pytest.mark.parametrize("rules", [2, 40], ids=["short", "longer than a sample"])
def test_instructions_that_follow_every_question_are_no_memory(rules):
    reminder = system("\n".join(f"{words(3)}:\n{words(25)}\n{words(4)}: {words(25)}" for _ in range(rules)))
    chats = [Chat(worker := Worker()), Chat(worker)]
    for chat in chats * 6:
        question, answer = user(10), assistant()
        parts = worker.send([SYSTEM, *chat.history, question, reminder], answer).parts
        chat.history += [question, answer]
        assert (parts.retrieval, parts.state, parts.memory) == (0, 0, 0)


def test_a_fact_with_a_month_in_it_is_no_date():
    profiles = ["王芳是兽医，2019年4月入职。", "李明在大连教数学，2023年11月入职。"]
    _, second = chats(Worker(), [f"{RULES}\n{each}" for each in profiles])
    assert second.last.parts.memory == tokens(profiles[1])


def test_documents_are_found_in_an_app_that_answers_single_questions():
    worker = Worker()
    records = [Chat(worker).say(f"Aus dem Ordner:\n{words(60)}\n\n{words(10)}?") for _ in range(10)]
    assert records[-1].parts.retrieval == pytest.approx(65, abs=5)


def after_a_side_call(written, prompt):
    chat = Chat(Worker(), id="a").talk(3)
    chat.worker.send([user()], assistant(written), id="a", side=True)
    return chat.worker.send(prompt(chat.history), assistant(), id="a")


@pytest.mark.parametrize(("opening", "is_summary"), [("", True), ("- ", False)], ids=["prose", "a list"])
def test_a_side_calls_prose_is_history_under_a_memory_heading(opening, is_summary):
    text = f"{opening}{words(20)}. {words(20)}."
    head = system(f"{SYSTEM['content']}\n\n## Memories\n{text}")
    record = after_a_side_call(text, lambda history: [head, *history, user()])
    assert record.parts.memory == pytest.approx(0 if is_summary else tokens(text), abs=6)
    assert record.summary_tokens == (tokens(text) if is_summary else 0)


def test_a_side_calls_prose_is_history_beside_the_question():
    text = f"{words(20)}. {words(20)}."
    question = user(f"Zettel:\n{text}\n\n{words(10)}?")
    record = after_a_side_call(text, lambda history: [SYSTEM, *history[2:], question])
    assert record.summary_tokens == pytest.approx(tokens(text), abs=5)
    assert record.parts.current == pytest.approx(15, abs=3)
