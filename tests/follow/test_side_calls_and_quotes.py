"""Side calls, and requests that hold a chat only as quotes or in the form in which the app stored it."""

import json

import pytest

from support.dialogue import SYSTEM, TOOLS, Chat, Worker, assistant, system, tool_call, user, words

OTHER = system("Refunds are your job.")


def sentences(count=3):
    return " ".join(f"{words(8)}." for _ in range(count))


def named_chat(turns=3, **options):
    return Chat(Worker(), id="a", **options).talk(turns)


def kind_of(chat, messages, **body):
    return chat.worker.send(messages, assistant(), id="a", **body).kind


def delegate(task):
    call = tool_call()
    call["tool_calls"][0]["function"]["arguments"] = json.dumps({"task": task})
    return call


# Side calls. Each case returns the kind of its last call.


def guard_with_no_instructions():
    return kind_of(named_chat(head=lambda _: []), [user()])


def summary_request_without_the_tools():
    chat = named_chat(tools=TOOLS)
    return kind_of(chat, [SYSTEM, *chat.history, user("Summarise this conversation.")])


def review_of_the_whole_chat():
    chat = named_chat()
    return kind_of(chat, [OTHER, *chat.history])


def known_agent_after_a_router_with_tools():
    worker = Worker()
    Chat(worker).talk(2)
    worker.send([OTHER, user()], delegate(sentences()), id="a", tools=TOOLS)
    return worker.send([SYSTEM, user()], assistant(), id="a").kind


def sub_agent_with_more_tools_on_the_first_turn():
    chat = Chat(Worker(), id="a")
    task = sentences(1)
    chat.say(answer=delegate(f"{task} {sentences()}"))
    return kind_of(chat, [OTHER, user(task)], tools=TOOLS)


def known_agent_starts_with_no_history():
    chat = named_chat()
    Chat(chat.worker, head=lambda _: [OTHER]).talk(2)
    return kind_of(chat, [OTHER, user()])


def summariser_of_the_older_turns():
    chat = named_chat(5)
    return kind_of(chat, [OTHER, *chat.history[:4], user()])


def summary_in_place_of_the_system_prompt():
    return kind_of(named_chat(), [user(f"Summary of the conversation so far: {words(20)}"), user()])


def title_for_the_whole_chat():
    chat = named_chat()
    return kind_of(chat, [system("Write a title for this chat."), *chat.history, user()])


def handoff():
    chat = named_chat()
    return kind_of(chat, [OTHER, *chat.history, user()])


def chat_after_a_router():
    chat = Chat(Worker(), id="a", head=lambda _: [OTHER])
    chat.say(answer=assistant("sales"))
    return kind_of(chat, [SYSTEM, chat.history[0]])


def guard_of_the_last_reply():
    chat = Chat(Worker()).talk(2)
    chat.say(answer=assistant(sentences()))
    return chat.worker.send(transcript(chat.history[-1:]), assistant()).kind


def keeper_with_tools():
    return kind_of(named_chat(), [OTHER, user()], tools=TOOLS)


def transcript_under_the_chats_own_prompt():
    chat = named_chat()
    return kind_of(chat, [SYSTEM, *transcript(chat.history)[1:]])


@pytest.mark.parametrize(
    "case",
    [
        transcript_under_the_chats_own_prompt,
        guard_with_no_instructions,
        summary_request_without_the_tools,
        review_of_the_whole_chat,
        sub_agent_with_more_tools_on_the_first_turn,
        summariser_of_the_older_turns,
        title_for_the_whole_chat,
        keeper_with_tools,
        guard_of_the_last_reply,
    ],
)
def test_a_call_that_works_on_the_chat_is_a_side_call(case):
    assert case() == "side"


@pytest.mark.parametrize(
    "case",
    [
        known_agent_after_a_router_with_tools,
        known_agent_starts_with_no_history,
        summary_in_place_of_the_system_prompt,
        handoff,
        chat_after_a_router,
    ],
)
def test_a_call_that_answers_the_user_under_other_instructions_is_a_main_call(case):
    assert case() == "main"


# Quotes. Each case returns a chat, and a prompt that should join it.


def transcript(messages):
    return [OTHER, user("\n".join(message["content"] for message in messages))]


def summary_with_no_heading():
    chat = Chat(Worker()).talk(3)
    summary = sentences()
    chat.worker.send(transcript(chat.history), assistant(summary))
    return chat, [SYSTEM, assistant(summary), user()]


def summary_by_a_call_that_looked_like_a_handoff():
    chat = Chat(Worker()).talk(3)
    summary = sentences()
    chat.worker.send([OTHER, *chat.history, user()], assistant(summary))
    return chat, [SYSTEM, user(summary), user()]


def last_exchange():
    chat = Chat(Worker()).talk(3)
    return chat, transcript(chat.history[-2:])


def two_replies():
    chat = Chat(Worker()).talk(3)
    return chat, transcript(chat.history[3::2])


def only_reply():
    chat = Chat(Worker()).talk(1)
    return chat, transcript([user(sentences()), chat.history[1]])


def task_from_a_tool_call():
    chat = Chat(Worker()).talk(2)
    task = sentences(1)
    chat.say(answer=delegate(task))
    return chat, [OTHER, user(task)]


def joins(case):
    chat, prompt = case()
    return chat.worker.send(prompt, assistant()).conversation_id in chat.ids


@pytest.mark.parametrize(
    "case",
    [
        summary_with_no_heading,
        summary_by_a_call_that_looked_like_a_handoff,
        last_exchange,
        two_replies,
        only_reply,
        task_from_a_tool_call,
    ],
)
def test_a_request_that_quotes_a_chat_joins_it(case):
    assert joins(case)


@pytest.mark.parametrize(
    "stored",
    [
        lambda reply: f"{sentences(2)} {reply}",
        lambda reply: reply.partition(". ")[0] + ".",
        lambda reply: reply[:30],
    ],
    ids=["with text around it", "only a part", "cut short"],
)
def test_a_reply_is_known_in_the_form_in_which_it_was_stored(stored):
    chat = Chat(Worker())
    reply = sentences()
    chat.say(answer=assistant(reply))
    record = chat.worker.send([SYSTEM, chat.history[0], assistant(stored(reply)), user()], assistant())
    assert record.conversation_id in chat.ids
    assert (record.kind, record.turn, record.compaction) == ("main", 2, None)


def test_a_greeting_in_a_transcript_joins_nothing():
    def only_greeting():
        chat = Chat(Worker())
        chat.say("Hi")
        return chat, transcript(chat.history)

    assert not joins(only_greeting)


def test_a_transcript_of_several_short_questions_joins_its_chat():
    def short_questions():
        chat = Chat(Worker())
        for day in range(3):
            chat.say(f"And day {day}?")
        return chat, transcript(chat.history)

    assert joins(short_questions)


def test_a_window_that_cuts_off_the_first_of_many_system_prompts_makes_no_side_call():
    worker = Worker()
    history, summary, records = [], "", []
    for turn in range(5):
        history += [SYSTEM, user(f"{words(10)}?\n{summary}")]
        answer = assistant()
        records.append(worker.send(history[2:] if turn == 3 else history, answer, id="a"))
        history.append(answer)
        summary = sentences()
        worker.send(transcript(history[-2:]), assistant(summary), id="a", side=True)
    assert [(record.kind, record.turn) for record in records] == [("main", turn) for turn in range(1, 6)]


def test_a_reply_that_moves_into_the_system_prompt_was_a_summary():
    chat = Chat(Worker(), tools=TOOLS).talk(3)
    chat.use_tool()
    summary = sentences()
    chat.say(answer=assistant(summary))
    head = system(f"{SYSTEM['content']}\n\n[Ablage]\n\n{summary}")
    record = chat.worker.send([head, user()], assistant(), tools=TOOLS)
    assert record.conversation_id in chat.ids
    assert (record.kind, record.turn) == ("main", 5)


def test_a_document_that_a_reply_repeats_does_not_join_the_next_user_who_gets_it():
    document = sentences()
    chat = Chat(Worker(), head=lambda _: [system(f"{SYSTEM['content']}\n{document}\n{sentences()}")]).talk(3)
    chat.say(answer=assistant(document))
    assert chat.worker.send([*chat.head(1), user()], assistant()).conversation_id not in chat.ids


def test_a_call_that_quotes_several_replies_is_a_side_call_though_a_template_ends_each_question():
    chat = Chat(Worker())
    for _ in range(5):
        chat.say(f"{words(10)}\n[OUTPUT]:")
    record = chat.worker.send(transcript(chat.history[:6])[1:], assistant())
    assert record.conversation_id in chat.ids
    assert record.kind == "side"


@pytest.mark.parametrize(("choice", "kind"), [("required", "side"), ("auto", "main")])
def test_the_only_tool_is_forced_if_a_tool_is_required(choice, kind):
    chat = named_chat()
    assert kind_of(chat, [SYSTEM, *chat.history, user()], tools=TOOLS, tool_choice=choice) == kind
