"""Turns, curves and modes in apps that do more than append to a list."""

import logging
from dataclasses import replace

import pytest

from histwatch import _guard
from histwatch._formats import chat as chat_format
from histwatch._model import Reply, Scope
from histwatch._report.conversations import group
from support.dialogue import (
    MODEL,
    SYSTEM,
    TOOLS,
    Chat,
    Worker,
    assistant,
    system,
    user,
    window,
    words,
)

RESEARCHER = system("You research plant diseases.")


def request_of(messages):
    return chat_format.FORMAT.parse_request({"model": MODEL, "messages": messages})


def test_two_agents_with_their_own_histories_have_a_curve_each():
    worker = Worker()
    planner = Chat(worker, id="a")
    researcher = Chat(worker, id="a", head=lambda _: [RESEARCHER], tools=TOOLS)
    records = []
    for _ in range(6):
        records += [planner.say(), researcher.say(100)]
    assert planner.turns == researcher.turns == [1, 2, 3, 4, 5, 6]
    assert (planner.last.curve, researcher.last.kind) == (None, "main")
    assert researcher.last.growth.per_turn == pytest.approx(128, abs=4)
    (conversation,) = group(records)
    assert [(len(curve.calls), curve.compactions) for curve in conversation.curves] == [(6, 0), (6, 0)]


def test_a_report_corrects_the_first_calls_of_a_router():
    chat = Chat(Worker(), id="a")
    records = []
    for _ in range(5):
        question = words(12)
        records.append(chat.worker.send([system("Pick a desk."), user(question)], assistant("shop"), id="a"))
        records.append(chat.say(question))
    assert records[0].kind == "main"
    (conversation,) = group(records)
    assert ([call.turn for call in conversation.calls], len(conversation.side_calls)) == ([1, 2, 3, 4, 5], 5)


def test_a_summariser_with_the_chats_own_prompt_is_no_turn():
    chat = Chat(Worker(), id="a").talk(4)
    summary = assistant(40)
    chat.worker.send([SYSTEM, *chat.history, user(20)], summary, id="a")
    chat.history = [user(summary["content"])]
    after = chat.say()
    assert (after.turn, after.growth.shape, after.summary_tokens > 0) == (5, "sawtooth", True)


def test_an_unseen_summary_that_the_app_answers_itself_is_no_turn():
    chat = Chat(Worker(), id="a").talk(5)
    chat.history = [user(40), assistant("Understood.")]
    assert chat.talk(2).turns[-2:] == [6, 7]


def test_a_request_for_a_summary_is_known_the_second_time():
    chat = Chat(Worker(), id="a")
    request = user(20)
    kinds = []
    for _ in range(2):
        chat.talk(4)
        summary = assistant(40)
        kinds.append(chat.worker.send([SYSTEM, *chat.history, request], summary, id="a").kind)
        chat.history = [summary]
    assert (kinds, chat.say().turn) == (["main", "side"], 9)


def test_a_summarisers_transcript_is_not_counted_as_a_summary():
    text = f"Conversation summary:\n{words(20)}\n\nUpdate the summary with this:\n\nHuman: {words(40)}"
    record = Worker().send([user(text)], assistant(), side=True)
    assert (record.parts.history > 0, record.summary_tokens) == (True, 0)


def test_canned_pairs_are_no_turns_once_a_second_chat_has_them():
    worker = Worker()
    examples = [SYSTEM, user(), assistant()]
    first = Chat(worker, head=lambda _: examples).talk(1)
    second = Chat(worker, head=lambda _: examples).talk(2)
    assert (first.talk(2).turns, second.turns) == ([2, 2, 3], [1, 2])


def test_a_tool_result_written_as_text_is_no_turn():
    chat = Chat(Worker())
    chat.say(answer=assistant('{"name": "look_up", "arguments": {"plant": "rose"}}'))
    result = chat.call(user(30), assistant())
    assert (result.turn, result.opens_turn, result.tool_result_tokens > 30) == (1, False, True)


def test_a_block_that_moves_is_no_compaction():
    worker = Worker()
    block = user(40)
    history = []
    for turn in range(1, 6):
        question, answer = user(), assistant()
        record = worker.send([SYSTEM, *history, block, question], answer)
        assert (record.turn, record.compaction) == (turn, None)
        history += [question, answer]
    assert record.growth.shape == "linear"


@pytest.mark.parametrize(
    "ending",
    [
        lambda question: [user(40), assistant("Ok."), question],
        lambda question: [question, assistant("Ok."), user(40)],
        lambda question: [assistant(40), question],
    ],
)
def test_a_block_in_the_assistants_role_is_no_turn_and_no_compaction(ending):
    worker = Worker()
    history = []
    records = []
    for _ in range(5):
        question, answer = user(), assistant()
        records.append(worker.send([SYSTEM, *history, *ending(question)], answer))
        history += [question, answer]
    assert [(record.turn, record.compaction) for record in records[1:]] == [(n, None) for n in (2, 3, 4, 5)]
    assert records[-1].growth.shape == "linear"


@pytest.mark.parametrize(
    ("reply", "text", "turn"),
    [
        ("<look_up>\n<plant>rose</plant>\n</look_up>", "<stock>4</stock>", 1),
        ("I will check.\n```python\nprint(stock)\n```", "```stdout\n4\n```", 1),
        ("```tool_code\nlook_up('rose')\n```", "4", 1),
        ("[look_up(plant='rose')]", '{"stock": 4}', 1),
        ("Action: look_up[rose]", "Observation 1: in stock", 1),
        ("行动：查询库存", "观察：有货", 1),
        ("我查一下库存", "工具返回结果：有货", 1),
        ("Test the soil, and tell me.", "Result: it is acid", 2),
        ("Try this:\n```python\nprint(stock)\n```", "That output looks wrong", 2),
    ],
)
def test_a_tool_result_is_known_by_its_call_or_its_label(reply, text, turn):
    chat = Chat(Worker())
    chat.say(answer=assistant(reply))
    assert chat.call(user(text), assistant()).turn == turn


@pytest.mark.parametrize("role", [user, system])
def test_a_summary_by_the_chats_own_prompt_joins_a_chat_that_has_no_id(role):
    chat = Chat(Worker()).talk(4)
    summary = assistant(40)
    chat.worker.send([SYSTEM, *chat.history, user(20)], summary)
    chat.history = [role(summary["content"])]
    assert (chat.say().turn, len(chat.ids)) == (5, 1)


def test_a_document_that_the_model_repeated_does_not_join_another_user():
    document = words(40)
    chat = Chat(Worker()).talk(3)
    chat.worker.send([SYSTEM, *chat.history, user(document), user()], assistant(document))
    assert chat.worker.send([SYSTEM, user(document), user()]).conversation_id not in chat.ids


def test_a_reply_that_is_stored_without_its_markdown_is_known():
    chat = Chat(Worker())
    chat.say("Roses?", assistant("The **red climbing** ones are in *stock* this week."))
    chat.history[-1] = assistant("The red climbing ones are in stock this week.")
    chat.say()
    assert len(chat.ids) == 1


@pytest.mark.parametrize(("role", "size"), [(user, 30), (system, 8)])
def test_the_turn_goes_on_when_memory_is_rewritten_and_the_history_leaves(role, size):
    old, new = [role(f"<memory>\n{words(n)}\n</memory>") for n in (12, size)]
    chat = Chat(Worker(), id="a", head=lambda turn: [SYSTEM, new if turn > 4 else old]).talk(4)
    chat.history = []
    assert (chat.say().turn, chat.last.compaction is not None) == (5, True)


def test_a_window_of_turns_stays_flat_while_long_turns_pass_through_it():
    def last_three_turns(history):
        starts = [position for position, message in enumerate(history) if message["role"] == "user"]
        return history[starts[-3:][0] :]

    chat = Chat(Worker(), last_three_turns, id="a").talk(5)
    for _ in range(2):
        chat.use_tool(size=300, rounds=4)
        chat.use_tool(size=300, rounds=2)
        chat.talk(3)
    assert {record.growth.shape for record in chat.records[3:]} == {"flat"}


def test_a_summary_after_one_long_tool_loop_is_still_a_sawtooth():
    chat = Chat(Worker(), id="a").talk(6)
    for _ in range(2):
        chat.history = [user(f"Summary of the conversation so far: {words(20)}"), chat.history[-1]]
        chat.use_tool(rounds=5)
    assert chat.last.growth.shape == "sawtooth"


def test_history_that_moves_into_memory_is_a_compaction_and_the_turn_goes_on():
    memory = system(f"<memory>\n{words(30)}\n</memory>")
    chat = Chat(Worker(), id="a", head=lambda turn: [SYSTEM, memory] if turn > 4 else [SYSTEM]).talk(4)
    chat.history = []
    assert (chat.say().turn, chat.last.compaction is not None) == (5, True)


@pytest.mark.parametrize(("new_words", "turn"), [(0, 1), (25, 5)])
def test_history_that_moves_into_a_block_that_the_app_answers_keeps_its_turn(new_words, turn):
    worker = Worker()
    answer = assistant("I will remember that.")
    Chat(worker, id="other", head=lambda _: [SYSTEM, user(20), answer]).talk(2)
    notes = [words(20)]
    chat = Chat(worker, id="a", head=lambda _: [SYSTEM, user(" ".join(notes)), answer]).talk(4)
    chat.history = []
    if new_words:
        notes.append(words(new_words))
    assert chat.say().turn == turn


@pytest.mark.parametrize("ids", [(None, None), ("ana", "bo")])
def test_a_greeting_does_not_join_two_users_after_a_handoff(ids):
    worker = Worker()
    greeting = [user("Hi"), assistant("Hello, and welcome to the garden centre! What are you looking for?")]
    worker.send([SYSTEM, greeting[0]], greeting[1], id=ids[0])
    ana = worker.send([RESEARCHER, *greeting, user(12)], assistant(20), id=ids[0])
    bo = worker.send([SYSTEM, *greeting, user(12), assistant(20), user(12)], assistant(20), id=ids[1])
    assert bo.conversation_id != ana.conversation_id
    assert "shared_history" not in {finding.code for finding in bo.findings}


def test_another_users_greeting_is_no_retry_of_a_failed_second_turn():
    worker = Worker()
    greeting = [user("Hi"), assistant(20)]
    worker.send([SYSTEM, greeting[0]], greeting[1])
    ana = worker.send([SYSTEM, *greeting, user(12)], reply=Reply(error="APIError"))
    bo = worker.send([SYSTEM, user("Hi")], assistant(20))
    assert bo.conversation_id != ana.conversation_id


def test_the_answer_to_thanks_in_another_users_transcript_does_not_join_them():
    worker = Worker()
    stock_reply = "You are welcome. Is there anything else that I can help you with?"
    ana = worker.send([SYSTEM, user(12), assistant(20), user("thanks")], assistant(stock_reply))
    transcript = f"Human: {words(12)}\nAI: {words(20)}\nHuman: thanks\nAI: {stock_reply}"
    bo = worker.send([system("Summarise this chat."), user(transcript)], assistant(20))
    assert bo.conversation_id != ana.conversation_id


@pytest.mark.parametrize("request_text", ["Summarize our chat", "Summarize the chat in detail.\n\nSummary:"])
def test_a_summary_after_a_short_request_joins_its_chat(request_text):
    chat = Chat(Worker()).talk(5)
    summary = " ".join(f"{words(8)}." for _ in range(3))
    chat.worker.send([SYSTEM, *chat.history, user(request_text)], assistant(summary))
    chat.history = [user(f"Summary of the conversation so far:\n{summary}")]
    assert chat.say().conversation_id == chat.records[0].conversation_id


@pytest.mark.parametrize("suffix", ["", "\n[sent]"])
def test_a_long_reply_joins_its_chat_after_other_workers_served_some_turns(suffix):
    worker = Worker()
    question = user(12)
    reply = " ".join(f"{words(10)}." for _ in range(100))
    first = worker.send([SYSTEM, question], assistant(reply))
    missed = [message for _ in range(4) for message in (user(12), assistant(20))]
    later = worker.send([SYSTEM, question, assistant(reply + suffix), *missed, user(12)], assistant(20))
    assert later.conversation_id == first.conversation_id


WELCOME = "Thank you for calling the garden centre. I am glad to help you today. Let me look at our stock. "
WELCOME_IN_CHINESE = "感谢您联系花园中心的客服。我很乐意为您提供帮助。请稍等，我来查一下库存。"


@pytest.mark.parametrize("suffix", ["", "\n[sent]"])
@pytest.mark.parametrize(
    "reply",
    [
        WELCOME + "The roses for {} arrive on Monday.",
        WELCOME + "Hello, {}!",
        "Hello, {}! " + WELCOME,
        "The roses for {} arrive on Monday. " + WELCOME,
        WELCOME_IN_CHINESE + "{}订的玫瑰星期一到货。",
    ],
)
def test_a_reply_that_is_nearly_the_same_does_not_join_two_users(reply, suffix):
    worker = Worker()
    ana = worker.send([SYSTEM, user("Hi")], assistant(reply.format("Ana")))

    def next_call(name):
        messages = [SYSTEM, user("Hi"), assistant(reply.format(name) + suffix), user()]
        return worker.send(messages, assistant())

    assert next_call("Ben").conversation_id != ana.conversation_id
    assert next_call("Ana").conversation_id == ana.conversation_id


def test_a_tie_between_two_users_starts_a_new_conversation():
    worker = Worker()
    question = user()
    first = [worker.send([SYSTEM, question], assistant(f'{{"shelf": {shelf}}}')) for shelf in (1, 2)]
    after = worker.send([SYSTEM, question, assistant("Shelf 2"), user()], assistant())
    assert after.conversation_id not in {record.conversation_id for record in first}


def test_the_same_answer_to_thanks_does_not_join_two_users():
    chat = Chat(Worker()).talk(2)
    answer = assistant("You are welcome. Is there anything else that I can do for you?")
    chat.say("thanks", answer)
    stranger = chat.worker.send([SYSTEM, user("thanks"), answer, user()], assistant())
    assert stranger.conversation_id not in chat.ids


def test_the_turn_of_a_prompt_that_may_be_trimmed_is_left_out_and_said_once(caplog, monkeypatch):
    monkeypatch.setattr(_guard, "_said", set())
    worker = Worker()
    Chat(worker, window(5)).talk(5)
    with caplog.at_level(logging.WARNING, "histwatch"):
        for _ in range(2):
            assert worker.send([SYSTEM, user(), assistant(), user(), assistant(), user()]).turn is None
    assert caplog.text.count("did not see some earlier calls") == 1


@pytest.mark.parametrize(("unknown", "mode", "owner"), [(False, "B", "app"), (True, "unknown", "unknown")])
def test_the_mode_is_unknown_under_an_unknown_package(unknown, mode, owner):
    scope = Scope(through_unknown_package=unknown)
    record = Worker().analyzer.analyse(request_of([SYSTEM, user()]), Reply(), scope)
    assert (record.mode, record.owner) == (mode, owner)


def test_items_that_the_model_is_not_shown_are_not_counted():
    request = replace(request_of([user(500), assistant(), user()]), hidden=frozenset((0, 1)))
    record = Worker().analyzer.analyse(request, Reply())
    assert (record.message_count, record.parts.history) == (1, 0)


@pytest.mark.parametrize("workers", [1, 3])
def test_small_masks_are_compactions_that_do_not_bound_the_curve(workers):
    def mask_at_a_new_turn(history):
        if history[-1]["role"] != "user":
            return history
        return [{**m, "content": "[cleared]"} if m["role"] == "tool" else m for m in history]

    pool = [Worker() for _ in range(workers)]
    chat = Chat(pool[0], mask_at_a_new_turn, id="a").talk(8, size=60)
    for turn in range(6):
        chat.worker = pool[turn // 2 % workers]
        chat.use_tool(size=30)
    (conversation,) = group(chat.records)
    assert (conversation.shape, conversation.compactions > 0) == ("linear", True)


@pytest.mark.parametrize("messages", [7, 8, 11])
def test_a_window_of_plain_dialogue_reads_as_it_does_with_any_other_message_in_it(messages):
    """A window's usual call has a short path. A marked text in each question takes the general one."""

    def followed(question):
        chat = Chat(Worker(), window(messages))
        for _ in range(12):
            chat.say(question())
        return [
            (r.turn, r.call, r.growth.shape, r.compaction and r.compaction.messages_dropped)
            for r in chat.records
        ]

    assert followed(lambda: words(20)) == followed(lambda: f"<memory>{words(9)}</memory>\n{words(20)}")
