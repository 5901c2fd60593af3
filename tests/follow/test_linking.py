import random

import pytest

from histwatch._model import Reply
from support.dialogue import (
    SYSTEM,
    TOOLS,
    Chat,
    Worker,
    assistant,
    summarising,
    system,
    tool_call,
    tool_result,
    user,
    window,
    words,
)

GREETING = "Hello there! How can I help you with your garden today?"


def masking(history):
    return [{**m, "content": "[cleared]"} if m["role"] == "tool" else m for m in history[:-3]] + history[-3:]


def without_finished_tool_calls(history):
    if history[-1]["role"] != "user":
        return history
    return [m for m in history if m["role"] != "tool" and not m.get("tool_calls")]


POLICIES = {
    "append": lambda history: history,
    "window": window(5),
    "last reply only": window(2),
    "head and tail": lambda history: history[:2] + window(3)(history) if len(history) > 8 else history,
    "summary": summarising(9),
    "unmarked summary": summarising(9, label=""),
    "summary by the assistant": lambda h: [assistant(), *window(4)(h)] if len(h) > 9 else h,
    "masking": masking,
    "tool calls removed": without_finished_tool_calls,
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("policy", POLICIES)
def test_interleaved_users_who_all_say_hi_keep_their_ids_and_turns(policy, named):
    worker, rng = Worker(), random.Random(1)
    chats = [Chat(worker, POLICIES[policy], id=f"user-{n}" if named else None) for n in range(5)]
    for chat in chats:
        chat.say("Hi")
    for _ in range(70):
        chat = rng.choice(chats)
        record = chat.use_tool() if rng.random() < 0.3 else chat.say(rng.choice(["yes", 12]))
        assert (record.turn, record.call, record.kind) == (chat.turn, len(chat.records), "main")
    assert [len(chat.ids) for chat in chats] == [1] * 5
    assert len(set.union(*[chat.ids for chat in chats])) == 5


def test_a_crowd_with_one_canned_greeting_is_never_merged():
    worker = Worker()
    chats = [Chat(worker) for _ in range(40)]
    for chat in chats:
        chat.say("Hi", GREETING)
    for chat in chats * 2:
        chat.say()
    assert all(len(chat.ids) == 1 and chat.turns == [1, 2, 3] for chat in chats)
    assert len(set.union(*[chat.ids for chat in chats])) == 40


@pytest.mark.parametrize("opener", ["Hi", "Do you sell bulbs?"])
def test_a_stranger_from_another_worker_is_not_joined_by_a_canned_reply(opener):
    worker = Worker()
    known = Chat(worker)
    known.say("Hi", GREETING)
    if opener == "Hi":
        known.say()
    stranger = worker.send([SYSTEM, user(opener), assistant(GREETING), user()], assistant())
    assert stranger.conversation_id not in known.ids
    assert stranger.turn == 2


def test_a_regenerated_turn_keeps_its_number_and_drops_nothing():
    chat = Chat(Worker()).talk(4)
    again = chat.worker.send([SYSTEM, *chat.history[:-1]], assistant())
    assert (again.conversation_id, again.turn, again.call) == (*chat.ids, 4, 5)
    assert again.compaction is None
    assert again.parts == chat.last.parts


@pytest.mark.parametrize("policy", ["append", "window"])
def test_an_edited_turn_goes_back_to_that_turn(policy):
    chat = Chat(Worker(), POLICIES[policy]).talk(6)
    chat.history, chat.turn = chat.history[:-4], 4
    chat.talk(2)
    assert chat.turns[-3:] == [6, 5, 6]
    assert len(chat.ids) == 1


@pytest.mark.parametrize("turns_before", [0, 1, 3])
def test_a_retry_joins_the_call_that_failed(turns_before):
    chat = Chat(Worker()).talk(turns_before)
    messages = [SYSTEM, *chat.history, user("Hi")]
    failed = chat.worker.send(messages, reply=Reply(error="RateLimitError"))
    retried = chat.worker.send(messages, assistant())
    assert retried.conversation_id == failed.conversation_id
    assert retried.turn == failed.turn == turns_before + 1


@pytest.mark.parametrize("policy", ["append", "window"])
def test_replies_that_are_stored_cut_short_still_link(policy):
    chat = Chat(Worker(), POLICIES[policy])
    for _ in range(8):
        chat.say("wait")
        chat.history[-1] = assistant(chat.history[-1]["content"][:45])
    assert len(chat.ids) == 1
    assert chat.turns == list(range(1, 9))


def test_a_question_wrapped_in_documents_for_one_turn_links_and_drops_nothing():
    chat = Chat(Worker())
    for _ in range(6):
        question = words(6)
        chat.say(f"{words(200)}\n{question}")
        chat.history[-2] = user(question)
    assert len(chat.ids) == 1
    assert (chat.turns, chat.last.growth.shape) == ([1, 2, 3, 4, 5, 6], "linear")


@pytest.mark.parametrize("policy", ["append", "window"])
def test_a_tool_loop_of_hundreds_of_calls_is_one_turn(policy):
    chat = Chat(Worker(), POLICIES[policy], usage=None)
    chat.use_tool(size=5, rounds=300)
    assert len(chat.ids) == 1
    assert (chat.last.turn, chat.last.call) == (1, 301)


def test_tool_loops_that_reuse_call_ids_stay_apart():
    worker = Worker()
    chats = [Chat(worker), Chat(worker)]
    for chat in chats:
        chat.say(answer=tool_call(id="call_0"))
    for chat in chats[::-1] * 4:
        chat.call(tool_result(chat.history[-1]), tool_call(id="call_0"))
    assert len(chats[0].ids) == len(chats[1].ids) == 1
    assert chats[0].ids != chats[1].ids


def test_a_handoff_to_other_instructions_is_still_the_conversation():
    chat = Chat(Worker(), head=lambda turn: [SYSTEM if turn < 3 else system("You handle refunds.")]).talk(5)
    assert len(chat.ids) == 1
    assert [(r.turn, r.kind, r.parts.state) for r in chat.records] == [(n, "main", 0) for n in range(1, 6)]


def test_a_summary_that_replaces_everything_is_joined_through_its_summariser():
    chat = Chat(Worker()).talk(5)
    transcript = "\n".join(f"{m['role']}: {m['content']}" for m in chat.history)
    summary = words(25)
    side = chat.worker.send([system("Summarise this conversation."), user(transcript)], assistant(summary))
    chat.history = [user(f"Summary of the conversation so far: {summary}")]
    after = chat.say()
    assert (side.kind, side.turn, side.conversation_id) == ("side", 5, after.conversation_id)
    assert (after.turn, after.call, after.growth.shape, len(chat.ids)) == (6, 6, "sawtooth", 1)


def test_a_stock_reply_to_each_summary_is_no_edit():
    def fold(history):
        return [*summarising(8, keep=1)(history)[:1], assistant("Understood."), history[-1]]

    chat = Chat(Worker(), lambda history: fold(history) if len(history) > 8 else history, id="a").talk(14)
    assert chat.turns == list(range(1, 15))


def test_a_history_flattened_into_one_message_is_history():
    worker, lines, records = Worker(), [], []
    for _ in range(5):
        lines.append(f"user: {words(20)}")
        answer = assistant(40)
        records.append(worker.send([SYSTEM, user("\n".join(lines))], answer))
        lines.append(f"assistant: {answer['content']}")
    assert [record.turn for record in records] == [1, 2, 3, 4, 5]
    assert records[-1].growth.shape == "linear"
    assert records[-1].parts.current < 30 < 240 < records[-1].parts.history


def test_four_workers_taking_turns_agree_with_one():
    rng, workers, alone = random.Random(2), [Worker() for _ in range(4)], Worker()
    chat = Chat(alone)
    for _ in range(30):
        chat.say(rng.randint(5, 80), rng.randint(20, 200))
        shared = rng.choice(workers).send([SYSTEM, *chat.history[:-1]], chat.history[-1])
        assert (shared.turn, shared.call) == (chat.last.turn, chat.last.call)
        assert (shared.growth.per_turn or 0) == pytest.approx(chat.last.growth.per_turn or 0, rel=0.01)


def test_an_app_that_sends_no_history_counts_turns_by_its_id():
    worker = Worker()
    records = [worker.send([SYSTEM, user(text)], assistant(), id="a") for text in ("Hi", 9, "yes", "yes", 9)]
    assert [record.turn for record in records] == [1, 2, 3, 4, 5]
    assert records[-1].growth.shape == "flat"


def test_a_greeting_before_the_user_speaks_is_turn_zero():
    worker, greeting = Worker(), assistant()
    first = worker.send([SYSTEM], greeting)
    second = worker.send([SYSTEM, greeting, user("Hi")], assistant())
    assert (first.turn, second.turn, second.conversation_id) == (0, 1, first.conversation_id)


def test_a_call_that_ends_late_does_not_take_the_place_of_later_ones():
    worker, history = (
        Worker(),
        [SYSTEM, user(), assistant(), user(), assistant(), user(), assistant(), user()],
    )
    worker.send(history[:2], history[2], id="a", at=1)
    worker.send(history[:6], history[6], id="a", at=3)
    late = worker.send(history[:4], id="a", at=2)
    last = worker.send(history, assistant(), id="a", at=4)
    assert (late.turn, last.turn, last.call, last.compaction) == (2, 4, 4, None)


def test_an_evicted_conversation_recovers_from_its_request():
    worker = Worker(max_conversations=3)
    chat = Chat(worker).talk(5)
    for _ in range(3):
        Chat(worker).talk(2)
    slope = chat.last.growth.per_turn
    assert (chat.say().turn, len(chat.ids)) == (6, 2)
    assert chat.last.growth.per_turn == pytest.approx(slope, rel=0.05)


def test_eviction_leaves_nothing_in_the_index():
    worker = Worker(max_conversations=2)
    for _ in range(50):
        chat = Chat(worker)
        chat.say("Hi", GREETING)
        chat.talk(2)
    assert len(list(worker.analyzer.store)) == 2
    assert sum(map(len, worker.analyzer.store._index)) <= 16


@pytest.mark.parametrize(
    "written_by_the_app", [[assistant(GREETING)], [user(), assistant(), user(), assistant()]]
)
def test_users_who_share_a_greeting_or_examples_and_a_starter_button_stay_apart(written_by_the_app):
    worker = Worker()
    chats = [Chat(worker, head=lambda _: [SYSTEM, *written_by_the_app]) for _ in range(3)]
    for chat in chats:
        chat.say(
            "Which plants will flower in the shade of a north wall, and are also safe for cats and dogs?"
        )
    for chat in chats * 3:
        chat.say()
    assert [len(chat.ids) for chat in chats] == [1, 1, 1]
    assert len(set.union(*[chat.ids for chat in chats])) == 3


@pytest.mark.parametrize("id", [None, "a"])
@pytest.mark.parametrize(
    "last", [user("Answer in under fifty words, and in English."), assistant("Adviser:")]
)
def test_a_reminder_or_prefill_that_is_never_stored_is_no_turn_and_no_drop(last, id):
    worker, history, records = Worker(), [], []
    for _ in range(6):
        question, answer = user(), assistant()
        records.append(worker.send([SYSTEM, *history, question, last], answer, id=id))
        history += [
            question,
            assistant(f"Adviser: {answer['content']}") if last["role"] == "assistant" else answer,
        ]
    assert [(r.turn, r.call, r.compaction) for r in records] == [(n, n, None) for n in range(1, 7)]
    assert len({record.conversation_id for record in records}) == 1


def test_a_note_on_each_step_of_a_tool_loop_is_no_turn():
    worker, history, turns = Worker(), [user()], []
    for step in range(6):
        call = tool_call()
        turns.append(
            worker.send([SYSTEM, *history, user(f"This is step {step} of 50.")], call, tools=TOOLS).turn
        )
        history += [call, tool_result(call)]
    assert turns == [1] * 6


def test_a_turn_is_unknown_once_other_workers_have_replaced_the_whole_window():
    here = Worker()
    chat = Chat(here, window(3), id="a").talk(3)
    chat.worker = Worker()
    chat.talk(4)
    chat.policy, chat.worker = window(4), here
    assert chat.say().turn is None


class TestSideCalls:
    def test_a_router_that_reads_the_history_is_found_out(self):
        head, routed = [system(words(700))], []
        chat = Chat(Worker(), head=lambda _: head, id="a", tools=TOOLS)
        for _ in range(6):
            question = user()
            asked = [system("Pick billing or sales."), *chat.history, question]
            routed.append(chat.worker.send(asked, assistant("billing"), id="a"))
            chat.say(question["content"])
        assert [record.kind for record in routed[2:]] == ["side"] * 4
        assert (chat.last.turn, chat.last.growth.part, chat.findings) == (6, "history", set())

    def test_a_guard_in_an_app_with_no_system_prompt_is_found_out(self):
        chat = Chat(Worker(), head=lambda _: [], id="a")
        for _ in range(5):
            chat.say()
            chat.worker.send([user(f"Is this safe? {words(9)}")], assistant("yes"), id="a")
        assert chat.turns == [1, 2, 3, 4, 5]

    @pytest.mark.parametrize(
        "persona",
        [
            "You are a chat assistant who helps people compare lawn mowers.",
            "Keep the conversation light and summarise key points.",
            "你是一个聊天助手，帮助用户改写文章。",
        ],
    )
    def test_a_persona_with_the_same_words_is_not_one(self, persona):
        assert Chat(Worker(), head=lambda _: [system(persona)]).talk(3).turns == [1, 2, 3]

    @pytest.mark.parametrize(
        "ask",
        [
            lambda history: [system("Write a short title for this chat."), *history],
            lambda history: [*history, user("Extract the facts from the conversation above.")],
            lambda history: [system("请总结以下对话。"), user("\n".join(m["content"] for m in history))],
            lambda history: [SYSTEM, *history, system("Summarise the conversation so far.")],
        ],
    )
    @pytest.mark.parametrize("id", [None, "a"])
    def test_they_keep_their_tokens_and_stay_out_of_turns_and_slope(self, ask, id):
        chat = Chat(Worker(), id=id)
        for turn in range(1, 7):
            chat.say()
            side = chat.worker.send(ask(chat.history), assistant(), id=id)
            assert (side.kind, side.turn, side.conversation_id) == ("side", turn, *chat.ids)
            assert side.input_tokens > 40 * turn
        assert (chat.last.turn, chat.last.call, chat.last.growth.shape) == (6, 6, "linear")
        assert chat.last.growth.per_turn == pytest.approx(48, abs=2)

    def test_a_sub_agents_loop_under_the_same_id_is_aside(self):
        chat = Chat(Worker(), id="a", tools=TOOLS).talk(2)
        inner = Chat(
            chat.worker, head=lambda _: [system("You research plant diseases.")], id="a", tools=TOOLS
        )
        inner.use_tool(rounds=3)
        assert {record.kind for record in inner.records} == {"side"}
        assert (chat.say().turn, chat.last.call, chat.last.compaction) == (3, 3, None)

    @pytest.mark.parametrize("head", [[], [SYSTEM]])
    def test_a_user_who_asks_for_a_summary_takes_a_turn(self, head):
        chat = Chat(Worker(), head=lambda _: head).talk(3)
        record = chat.say("Please summarise our conversation.")
        assert (record.kind, record.turn) == ("main", 4)

    def test_the_callers_word_wins(self):
        chat = Chat(Worker(), id="a").talk(2)
        assert (
            chat.worker.send([SYSTEM, *chat.history, user()], assistant(), id="a", side=True).kind == "side"
        )
        assert chat.say().turn == 3
