"""Each rule for side calls, quotes and stored replies has a case that goes wrong without it."""

import json

import pytest

from histwatch._follow import quote_rules, side_calls, stored_reply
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


def handoff_with_only_the_question():
    worker = Worker()
    Chat(worker, tools=TOOLS).talk(2)
    chat = Chat(worker, id="a", tools=TOOLS)
    chat.say(answer=tool_call())
    return kind_of(chat, [OTHER, chat.history[0]])


def chat_after_a_router():
    chat = Chat(Worker(), id="a", head=lambda _: [OTHER])
    chat.say(answer=assistant("sales"))
    return kind_of(chat, [SYSTEM, chat.history[0]])


def keeper_with_tools():
    return kind_of(named_chat(), [OTHER, user()], tools=TOOLS)


def transcript_under_the_chats_own_prompt():
    chat = named_chat()
    return kind_of(chat, [SYSTEM, *transcript(chat.history)[1:]])


SIDE_CASES = {
    side_calls.is_given_a_transcript: transcript_under_the_chats_own_prompt,
    side_calls.stands_alone: guard_with_no_instructions,
    side_calls.differs_and_asks_for_side_work: summary_request_without_the_tools,
    side_calls.has_nothing_to_answer: review_of_the_whole_chat,
    side_calls.follows_a_stranger: known_agent_after_a_router_with_tools,
    side_calls.works_on_a_delegated_task: sub_agent_with_more_tools_on_the_first_turn,
    side_calls.is_by_an_agent_that_answers: known_agent_starts_with_no_history,
    side_calls.replays_only_older_turns: summariser_of_the_older_turns,
    side_calls.lost_its_instructions_to_a_summary: summary_in_place_of_the_system_prompt,
    side_calls.asks_for_side_work: title_for_the_whole_chat,
    side_calls.carries_the_history: handoff,
    side_calls.was_handed_the_question: handoff_with_only_the_question,
    side_calls.follows_a_possible_router: chat_after_a_router,
    side_calls.has_no_history: keeper_with_tools,
}
SIDE_RULES = [
    pytest.param(table, rule, is_side, id=rule.__name__)
    for table in ("SAME_INSTRUCTIONS", "OTHER_INSTRUCTIONS")
    for rule, is_side in getattr(side_calls, table)
]


@pytest.mark.parametrize(("table", "rule", "is_side"), SIDE_RULES)
def test_a_side_call_rule_decides_a_case(table, rule, is_side, monkeypatch):
    assert (SIDE_CASES[rule]() == "side") == is_side
    monkeypatch.setattr(side_calls, table, [row for row in getattr(side_calls, table) if row[0] is not rule])
    assert (SIDE_CASES[rule]() == "side") != is_side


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


def guard_of_the_last_reply():
    chat = Chat(Worker()).talk(3)
    return chat, transcript(chat.history[-1:])


QUOTE_CASES = {
    quote_rules.is_given_the_last_reply: guard_of_the_last_reply,
    quote_rules.holds_a_summary: summary_with_no_heading,
    quote_rules.holds_the_last_reply_as_a_summary: summary_by_a_call_that_looked_like_a_handoff,
    quote_rules.holds_an_exchange: last_exchange,
    quote_rules.holds_two_answers: two_replies,
    quote_rules.quotes_the_whole_chat: only_reply,
    quote_rules.is_a_delegated_task: task_from_a_tool_call,
}


def joins(case):
    chat, prompt = case()
    return chat.worker.send(prompt, assistant()).conversation_id in chat.ids


@pytest.mark.parametrize("rule", quote_rules.QUOTE_RULES)
def test_a_quote_rule_joins_a_case(rule, monkeypatch):
    assert joins(QUOTE_CASES[rule])
    monkeypatch.setattr(
        quote_rules, "QUOTE_RULES", [each for each in quote_rules.QUOTE_RULES if each is not rule]
    )
    assert not joins(QUOTE_CASES[rule])


# How an app may store a reply.

STORES = {
    stored_reply.has_text_around_it: lambda reply: f"{sentences(2)} {reply}",
    stored_reply.is_a_part_of_it: lambda reply: reply.partition(". ")[0] + ".",
    stored_reply.was_cut_short: lambda reply: reply[:30],
}


@pytest.mark.parametrize("form", stored_reply.STORED_FORMS)
def test_a_reply_is_known_in_the_form_in_which_it_was_stored(form, monkeypatch):
    def case():
        chat = Chat(Worker())
        reply = sentences()
        chat.say(answer=assistant(reply))
        return chat, [SYSTEM, chat.history[0], assistant(STORES[form](reply)), user()]

    monkeypatch.setattr(quote_rules, "QUOTE_RULES", ())
    monkeypatch.setattr(stored_reply, "STORED_FORMS", (form,))
    assert joins(case)
    monkeypatch.setattr(stored_reply, "STORED_FORMS", ())
    assert not joins(case)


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
