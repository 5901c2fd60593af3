"""Messages and calls that look like a person's turn, and are the app's own."""

import json

import pytest

from simulator import habits, product
from simulator.app import App
from simulator.choices import PLAIN
from support.dialogue import (
    SYSTEM,
    TOOLS,
    Chat,
    Worker,
    assistant,
    system,
    tool_call,
    tool_result,
    user,
    words,
)

SETUPS = [
    {"language": "english", "wire": "chat", "ids": "none"},
    {"language": "chinese", "wire": "responses", "ids": "none"},
    {"language": "chinese", "wire": "messages", "ids": "explicit"},
]


def mistakes(habit, seed, **choices):
    """The positions of the calls with a wrong conversation, kind, turn or compaction, and the app."""
    app = App(seed, habit, **PLAIN | {"tools": "native", "users": "interleaved"} | choices)
    owners = {}
    wrong = []
    for position, (call, result) in enumerate(
        zip(app.calls, product.watch(app)["live"].results, strict=True)
    ):
        truth = call.truth
        is_right = result.kind == truth.kind
        if truth.kind == "main":
            is_right &= (result.turn, result.compaction) == (truth.turn, truth.compaction)
        if not is_right or owners.setdefault(truth.conversation, result.conversation) != result.conversation:
            wrong.append(position)
    assert len(set(owners.values())) == len(owners)
    return wrong, app


@pytest.mark.parametrize("seed", range(len(SETUPS)))
@pytest.mark.parametrize(
    "habit",
    [
        habits.SendsTheHistoryTwice,
        habits.AnswersDataWithData,
        habits.SummarisesWithAForcedTool,
        habits.SummarisesWithNoSystemPrompt,
        habits.SummarisesATranscript,
    ],
)
def test_what_the_request_shows_is_right_from_the_first_call(habit, seed):
    assert mistakes(habit, seed, **SETUPS[seed])[0] == []


@pytest.mark.parametrize("seed", range(len(SETUPS)))
@pytest.mark.parametrize("habit", [habits.Heartbeats, habits.AnswersCodeWithALabel, habits.MovesItsFiles])
def test_the_apps_own_text_is_no_turn_once_it_has_come_twice(habit, seed):
    wrong, app = mistakes(habit, seed, **SETUPS[seed])
    assert len(wrong) <= 4
    assert all(app.calls[position].truth.turn <= 4 for position in wrong)


@pytest.mark.parametrize("seed", range(len(SETUPS)))
@pytest.mark.parametrize(
    "habit",
    [
        habits.SummarisesUnderItsOwnPrompt,
        habits.SummarisesWithThePendingQuestion,
        habits.SummarisesOnASystemMessage,
        habits.AsksAgainInAToolLoop,
        habits.CarriesOnInAToolLoop,
    ],
)
def test_a_summariser_that_looks_like_a_turn_is_known_after_its_first_summary(habit, seed):
    wrong, app = mistakes(habit, seed, **SETUPS[seed])
    first_summary = next(position for position, call in enumerate(app.calls) if call.truth.compaction)
    assert all(position < first_summary and app.calls[position].truth.kind == "side" for position in wrong)


@pytest.mark.parametrize("seed", range(3))
def test_a_call_that_is_made_again_with_notes_is_no_turn_and_no_cut(seed):
    assert mistakes(habits.Speculates, seed, ids="explicit")[0] == []


@pytest.mark.parametrize(
    "reply",
    [
        lambda: json.dumps({"say": words(20)}),
        lambda: f"Try this:\n```python\nprint('{words(8)}')\n```",
        lambda: f"<answer>{words(20)}</answer>",
        lambda: f"{words(20)}[1]",
    ],
    ids=["json", "code", "tags", "citation"],
)
def test_people_can_answer_data_with_the_same_label(reply):
    worker = Worker()
    for _ in range(3):
        chat = Chat(worker)
        for opening in ("", "", "Error: ", "Error: "):
            chat.say(opening + words(10), assistant(reply()))
        assert chat.turns == [1, 2, 3, 4]


@pytest.mark.parametrize("wrapper", ['{{"words": "{}"}}', "<visitor>{}</visitor>", "[Ana] {}", "Visitor: {}"])
def test_a_wrapper_around_every_question_makes_no_tool_result(wrapper):
    chat = Chat(Worker())
    for _ in range(4):
        chat.say(wrapper.format(words(10)), assistant(json.dumps({"say": words(20)})))
    assert chat.turns == [1, 2, 3, 4]


def test_several_results_in_messages_of_their_own_are_no_turn():
    chat = Chat(Worker())
    chat.say(answer=assistant("<peek>rose</peek>\n<peek>fern</peek>"))
    chat.history.append(user("<seen>4</seen>"))
    assert chat.call(user("<seen>none</seen>"), assistant()).turn == 1


def test_a_long_tool_loop_in_an_unknown_syntax_is_one_turn():
    chat = Chat(Worker())
    chat.say('{"words": "Count the pots."}', assistant(json.dumps({"peek": words(8)})))
    for _ in range(12):
        chat.call(user(json.dumps({"seen": words(8)})), assistant(json.dumps({"peek": words(8)})))
    assert set(chat.turns) == {1}
    assert chat.say('{"words": "And the vases?"}').turn == 2


def test_a_person_may_say_yes_after_every_tool_result():
    chat = Chat(Worker(), tools=TOOLS)
    for _ in range(4):
        call = tool_call()
        chat.say("yes", call)
        chat.history.append(tool_result(call))
    assert chat.turns == [1, 2, 3, 4]


def answer_after_a_result(chat, text):
    call = tool_call()
    chat.say(answer=call)
    chat.history.append(tool_result(call))
    chat.call(user(text), assistant())


def test_a_block_after_a_result_is_no_turn_once_its_label_has_come_twice():
    chat = Chat(Worker(), tools=TOOLS)
    for _ in range(3):
        answer_after_a_result(chat, f"Aus der Kartei:\n{words(20)}")
    assert chat.turns == [1, 2, 3, 2, 3, 3]


def test_people_may_paste_under_one_label_where_turns_end_with_a_result():
    chat = Chat(Worker(), tools=TOOLS)
    answer_after_a_result(chat, words(10))
    for _ in range(3):
        answer_after_a_result(chat, f"Hier der Fehler:\n{words(20)}")
    assert chat.turns == list(range(1, 9))


def edit_files(worker, turns):
    """After every other reply the app notes a save, and moves its open file behind the history."""
    outline = [user(f"Gliederung:\n{words(20)}"), assistant("Ich habe die Gliederung gelesen.")]
    done, recent, seen = [], [], []
    for turn in range(turns):
        if not recent:
            file = [user(f"Offene Datei:\n{words(30)}"), assistant("Ich ändere nur diese Datei.")]
        question, answer = user(), assistant()
        seen.append(worker.send([SYSTEM, *outline, *done, *file, *recent, question], answer).turn)
        recent += [question, answer]
        if turn % 2:
            done += [*recent, user(f"Gespeichert: {words(5)}"), assistant("Gut.")]
            recent = []
    return seen


def test_a_note_that_the_app_answers_itself_is_no_turn():
    worker = Worker()
    edit_files(worker, turns=1)
    assert edit_files(worker, turns=8) == list(range(1, 9))


def test_a_template_that_goes_on_after_the_users_words_makes_a_side_call():
    worker = Worker()
    chat, kinds, rules = Chat(worker), [], words(60)
    for _ in range(4):
        question = words(10)
        request = user(f"{rules}\n\nFrage: {question}\nNenne die wichtigsten Wörter.\nWörter:")
        kinds.append(worker.send([request], assistant(3)).kind)
        chat.say(question)
    assert kinds[2:] == ["side", "side"]
    assert chat.turns == [1, 2, 3, 4]


def test_two_chats_may_put_the_same_words_before_every_question():
    worker = Worker()
    for head in (SYSTEM, system("Refunds are your job.")):
        chat = Chat(worker, head=lambda _, head=head: [head])
        kinds = [chat.say(f"Ein Kunde schreibt uns das Folgende: {words(10)}").kind for _ in range(3)]
        assert kinds == ["main"] * 3


def test_a_summary_that_takes_the_question_with_it_still_opens_the_turn():
    chat = Chat(Worker(), id="a").talk(3)
    summary = f"{words(30)}."
    assert chat.worker.send([*chat.history, user(), user()], assistant(summary), id="a").kind == "side"
    record = chat.worker.send([SYSTEM, system(summary)], assistant(), id="a")
    assert (record.turn, record.compaction is not None) == (4, True)


def test_a_chat_that_stores_empty_replies_is_one_conversation():
    chat = Chat(
        Worker(), policy=lambda history: [m if m["role"] == "user" else assistant("") for m in history]
    )
    assert (chat.talk(4).turns, len(chat.ids)) == ([1, 2, 3, 4], 1)


@pytest.mark.parametrize(("is_same_person", "conversations"), [(True, 1), (False, 2)])
def test_a_stock_reply_joins_a_window_only_beside_the_same_memory(is_same_person, conversations):
    worker = Worker()
    memory = system(f"<memory>\n{words(40)}\n</memory>")
    stock = assistant("Very well. Is there anything else that I can do for you?")
    first = worker.send([SYSTEM, user(), assistant(), user("yes"), memory], stock)
    if not is_same_person:
        memory = system(f"<memory>\n{words(40)}\n</memory>")
    second = worker.send([SYSTEM, user("yes"), memory, stock, user(), memory], assistant())
    assert len({first.conversation_id, second.conversation_id}) == conversations


def test_a_call_that_quotes_most_of_a_greeting_is_a_side_call():
    chat = Chat(Worker())
    reply = ". ".join(words(8) for _ in range(4))
    chat.say("Hi", assistant(reply))
    assert (
        chat.worker.send([system("Label this folder."), user(f"Hi\n{reply[:-9]}…")], assistant(3)).kind
        == "side"
    )


def test_what_is_known_of_a_router_stops_changing():
    worker = Worker()
    profiles = worker.analyzer.store.profiles

    def known_after(chats):
        for _ in range(chats):
            chat = Chat(worker)
            for _ in range(5):
                question = words(12)
                routed = worker.send([system("Pick a desk."), user(question)], assistant("shop"))
                chat.say(question)
        assert routed.kind == "side"
        counts = {name: (each.inputs, each.times_ignored) for name, each in profiles.by_name.items()}
        return counts, dict(profiles.recent_inputs)

    assert known_after(20) == known_after(3)


PICTURE = {"type": "image_url", "image_url": {"url": "https://example.com/screen.png"}}
SPEECH = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}


@pytest.mark.parametrize(("part", "turns"), [(PICTURE, [1, 1, 1, 1]), (SPEECH, [1, 2, 3, 4])])
def test_a_picture_with_no_words_after_a_result_is_the_tools(part, turns):
    chat = Chat(Worker(), usage=None)
    call = tool_call()
    chat.say(answer=call)
    for _ in range(3):
        chat.history.append(tool_result(call))
        call = tool_call()
        chat.call({"role": "user", "content": [part]}, call)
    assert chat.turns == turns


DEFINITION = {
    "name": "look_up",
    "description": "Find a plant.",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
}


@pytest.mark.parametrize("written", [json.dumps, repr])
@pytest.mark.parametrize("opening", ["", "Task: ", "Hello\n", "[Ana] "])
def test_a_list_of_tools_before_the_first_question_is_no_tool_call(written, opening):
    worker = Worker()
    for _ in range(3):
        chat = Chat(worker, head=lambda turn: [SYSTEM, assistant(written([DEFINITION]))], tools=TOOLS)
        for _ in range(3):
            chat.say(opening + words(10))
        assert chat.turns == [1, 2, 3]


def test_a_person_can_answer_a_definition_that_the_model_wrote():
    chat = Chat(Worker())
    chat.say(answer=assistant(json.dumps(DEFINITION)))
    assert chat.say().turn == 2


def test_a_call_with_an_argument_named_properties_is_still_a_call():
    chat = Chat(Worker())
    chat.say(answer=assistant(json.dumps({"name": "add_pot", "parameters": {"properties": {"size": 3}}})))
    assert chat.call(user(), assistant()).turn == 1


def summarise(chat, *pending, after="", sentences=4):
    """The app puts one user message in the place of the history and of the pending messages."""
    transcript = "\n".join(f"{m['role']}: {m['content']}" for m in [*chat.history, *pending])
    summary = "\n".join(f"- {words(10)}." for _ in range(sentences))
    request = [system("Summarise this conversation."), user(transcript)]
    assert chat.worker.send(request, assistant(summary), id=chat.options.get("id")).kind == "side"
    chat.history = []
    return chat.call(user(f"Notes\n{summary}{after}"), assistant())


@pytest.mark.parametrize("id", [None, "a"])
@pytest.mark.parametrize("after", ["", "\n\nWhich of these roses will grow in the shade?"])
def test_a_summary_in_the_only_message_starts_no_new_chat(id, after):
    chat = Chat(Worker(), id=id).talk(3)
    record = summarise(chat, user(), after=after)
    chat.talk(2)
    assert chat.turns == [1, 2, 3, 4, 5, 6]
    assert len(chat.ids) == 1
    assert record.compaction is not None
    assert record.parts.history >= 40
    assert record.parts.current <= 20


def test_a_rewritten_question_can_start_a_new_chat():
    chat = Chat(Worker(), id="a").talk(3)
    question = words(12)
    chat.worker.send([system("Make it clear."), user()], assistant(question), id="a", side=True)
    assert chat.worker.send([SYSTEM, user(question)], assistant(), id="a").turn == 1


def test_a_summary_after_a_tool_call_opens_a_turn_where_turns_end_with_tools():
    chat = Chat(Worker(), id="a", tools=TOOLS)
    for _ in range(3):
        call = tool_call()
        chat.say(answer=call)
        chat.history.append(tool_result(call))
    assert summarise(chat, user()).turn == 4


def test_a_summary_inside_a_tool_loop_opens_no_turn():
    chat = Chat(Worker(), id="a", tools=TOOLS)
    chat.use_tool()
    call = tool_call()
    chat.say(answer=call)
    assert summarise(chat, tool_result(call)).turn == 2


@pytest.mark.parametrize("has_question", [False, True])
def test_the_turn_is_left_out_after_a_summary_where_the_model_answers_twice(has_question, caplog):
    chat = Chat(Worker(), id="a")
    for _ in range(3):
        chat.say()
        chat.call(chat.history.pop(), assistant())
    assert chat.turns == [1, 1, 2, 2, 3, 3]
    assert summarise(chat, *[user()] * has_question).turn is None
    assert "did not see" not in caplog.text  # a store would not help


@pytest.mark.parametrize("id", [None, "a"])
def test_a_chat_goes_on_after_another_call_has_put_a_result_into_words(id):
    chat = Chat(Worker(), id=id, tools=TOOLS).talk(2)
    call = tool_call()
    chat.say(answer=call)
    result, answer = tool_result(call), assistant(60)
    record = chat.worker.send([SYSTEM, user(f"Say this plainly.\n{result['content']}")], answer, id=id)
    chat.history += [result, answer]
    chat.talk(2)
    assert chat.turns == [1, 2, 3, 4, 5]
    assert len(chat.ids) == 1
    if id:
        assert (record.kind, record.turn) == ("side", 3)
