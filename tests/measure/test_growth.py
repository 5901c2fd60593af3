import pytest

from histwatch._model import Reply
from histwatch._record import Compaction
from histwatch._tokens import vocabulary
from support.dialogue import (
    MODEL,
    SYSTEM,
    Chat,
    Worker,
    assistant,
    billed,
    rng,
    summarising,
    system,
    user,
    window,
    words,
)


def test_an_even_chat_has_an_exact_slope_and_forecast():
    chat = Chat(Worker(limit=2_000)).talk(5, size=46)
    growth, forecast = chat.last.growth, chat.last.forecast
    assert (growth.shape, growth.part, growth.unbounded, chat.last.status) == (
        "linear",
        "history",
        True,
        "growing",
    )
    assert growth.per_turn == pytest.approx(100, abs=1)
    assert forecast.turns_left == (2_000 - chat.last.input_tokens) // 100
    assert forecast.calls_left_low < forecast.calls_left < forecast.calls_left_high


def test_nothing_is_said_of_growth_too_early():
    first, second = Chat(Worker(limit=2_000)).talk(2).records
    assert (first.growth.per_call, first.forecast, first.status) == (None, None, "ok")
    assert first.growth.shape == second.growth.shape == "unknown"


@pytest.mark.parametrize("rounds", [1, 3])
def test_an_even_agent_has_the_same_growth_a_turn_at_every_call(rounds):
    chat = Chat(Worker(limit=100_000))
    ends = [chat.use_tool(2_000 // rounds, rounds).input_tokens for _ in range(20)]
    per_turn = ends[-1] - ends[-2]
    for record in chat.records[2 * rounds + 1 :]:
        assert record.growth.shape == "linear"
        assert record.growth.per_turn == pytest.approx(per_turn, rel=0.01)
        assert record.forecast.turns_left == pytest.approx((100_000 - record.input_tokens) // per_turn, abs=1)


@pytest.mark.parametrize("bursts", [(0, 1, 25, 0), (0, 4, 0, 0, 6, 0, 1, 0, 3)])
def test_turns_left_follow_from_the_growth_a_turn_when_tools_come_in_bursts(bursts):
    chat = Chat(Worker(limit=100_000))
    for rounds in bursts:
        chat.use_tool(300, rounds) if rounds else chat.talk(1)
    assert chat.last.forecast.turns_left == (100_000 - chat.last.input_tokens) // chat.last.growth.per_turn


def test_turns_left_follow_from_the_growth_a_turn_when_messages_differ_in_size():
    chat = Chat(Worker(limit=100_000))
    for size in (10, 900, 10, 10, 700, 10, 800, 10):
        chat.talk(1, size=size)
    assert chat.last.forecast.turns_left == (100_000 - chat.last.input_tokens) // chat.last.growth.per_turn


def test_tool_results_that_leave_with_their_turn_are_not_growth():
    chat = Chat(Worker())
    for _ in range(8):
        chat.use_tool(600)
        del chat.history[-3:-1]
    assert chat.last.growth.per_turn == pytest.approx(48, abs=2)


@pytest.mark.parametrize("memory", [[], [system("<memory>\nGrows roses, and has a small pond.\n</memory>")]])
def test_a_new_chat_under_the_same_id_is_no_compaction(memory):
    worker = Worker()
    Chat(worker, head=lambda _: [SYSTEM, *memory], id="user-7").talk(6)
    again = Chat(worker, head=lambda _: [SYSTEM, *memory], id="user-7").talk(4)
    assert (again.turns, again.last.growth.shape) == ([1, 2, 3, 4], "linear")
    assert not any(record.compaction for record in again.records)


def test_a_question_that_the_app_asks_after_every_turn_is_a_side_call():
    chat, kinds = Chat(Worker()), []
    ask = user("Suggest three things that the customer might say next. JSON only.")
    for _ in range(6):
        chat.say()
        kinds.append(chat.worker.send([SYSTEM, *chat.history, ask], assistant()).kind)
    assert (chat.turns, kinds[1:]) == ([1, 2, 3, 4, 5, 6], ["side"] * 5)
    assert chat.last.growth.per_turn == pytest.approx(48, abs=2)


def test_one_big_block_is_a_step_and_leaves_the_slope_alone():
    chat = Chat(Worker()).talk(5)
    chat.say(5_000)
    chat.talk(2)
    assert chat.last.growth.shape == "step"
    assert chat.last.growth.per_turn == pytest.approx(48, abs=3)
    assert (chat.last.largest[0].position, chat.last.largest[0].role) == (12, "user")


def test_a_window_is_flat_and_gets_no_countdown():
    chat = Chat(Worker(limit=2_000), window(7)).talk(12)
    assert (chat.last.growth.shape, chat.last.growth.per_turn, chat.last.forecast) == ("flat", 0, None)
    assert (chat.last.compaction.messages_dropped, chat.last.status) == (2, "ok")


def test_a_summarising_app_is_a_sawtooth_with_its_slope_between_compactions():
    chat = Chat(Worker(limit=2_000), summarising(14)).talk(17)
    compacted = next(i for i, record in enumerate(chat.records) if record.compaction)
    assert chat.records[compacted].compaction == Compaction(chat.records[compacted - 1].input_tokens, 12)
    assert {(r.growth.shape, r.forecast) for r in chat.records[compacted:]} == {("sawtooth", None)}
    assert chat.last.growth.per_turn == pytest.approx(48, abs=2)
    assert 20 <= chat.last.summary_tokens <= 35


def test_a_compaction_that_stops_running_is_linear_again():
    chat = Chat(Worker(limit=9_000), summarising(10)).talk(7)
    chat.policy = lambda history: history
    chat.talk(12)
    assert chat.last.growth.shape == "linear"
    assert chat.last.forecast


def test_one_deleted_exchange_does_not_end_the_countdown():
    chat = Chat(Worker(limit=3_500)).talk(20)
    del chat.history[4:6]
    chat.talk(6)
    assert (chat.last.growth.shape, bool(chat.last.forecast)) == ("linear", True)
    assert chat.last.growth.per_turn == pytest.approx(48, abs=3)


def test_dropping_less_than_is_added_is_not_flat():
    chat = Chat(Worker(watermark=500))
    for turn in range(45):
        if turn > 10 and turn % 3 == 0:
            del chat.history[:2]
        chat.say()
    assert chat.last.growth.per_turn == pytest.approx(32, abs=4)
    assert "compaction_missing" in chat.findings


def test_documents_that_last_one_turn_are_not_growth():
    chat = Chat(Worker())
    for size in (900, 300, 1_500, 300, 900, 1_500, 300):
        question = words(20)
        chat.say(f"{words(size)}\n\n{question}")
        chat.history[-2] = user(question)
    assert chat.last.growth.per_turn == pytest.approx(48, abs=10)


def test_masking_much_at_once_is_a_compaction():
    chat = Chat(Worker())
    for _ in range(4):
        chat.use_tool(size=500)
    chat.history = [{**m, "content": "[cleared]"} if m["role"] == "tool" else m for m in chat.history]
    record = chat.say()
    assert (record.growth.shape, record.compaction.messages_dropped, record.turn) == ("sawtooth", 0, 5)


def test_a_dip_in_reported_usage_is_no_compaction():
    chat = Chat(Worker(), usage=lambda messages: billed(messages) + 500 - 200 * (len(messages) == 8)).talk(9)
    assert chat.last.growth.shape == "linear"
    assert not any(record.compaction for record in chat.records)


def test_a_window_beside_an_ever_growing_memory_is_not_bounded():
    notes = [f"- {words(30)}" for _ in range(20)]
    head = lambda turn: [system("\n".join([SYSTEM["content"], "## User profile", *notes[:turn]]))]  # noqa: E731
    chat = Chat(Worker(limit=9_000), window(3), head).talk(15)
    assert (chat.last.growth.shape, chat.last.growth.part) == ("linear", "memory")
    assert chat.last.growth.per_turn == pytest.approx(
        32, abs=3
    )  # the window was still filling at the first step


def test_the_requested_output_is_reserved():
    free, reserved = (Chat(Worker(limit=2_000), **o).talk(4, size=46).last for o in ({}, {"max_tokens": 500}))
    assert free.forecast.calls_left - reserved.forecast.calls_left == 5
    assert reserved.window_used - free.window_used == pytest.approx(0.25, abs=0.01)


def test_an_unknown_model_gets_no_forecast_and_one_message(caplog):
    chat = Chat(Worker()).talk(6)
    assert (chat.last.forecast, chat.last.window_limit) == (None, None)
    assert ["context_limits" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(("declared", "expected"), [(None, 900), (700, 700)])
def test_a_refusal_teaches_the_limit_unless_one_is_declared(declared, expected):
    worker = Worker(limit=declared)
    refused = worker.send(
        [SYSTEM, user(1_000)], reply=Reply(error="BadRequestError", overflow=True, limit=900)
    )
    assert (refused.status, refused.token_source) == ("overflow", "estimated")
    assert refused.parts.current >= 1_000
    assert worker.send([user()], assistant()).window_limit == expected


def test_a_served_call_above_the_listed_limit_is_not_called_full():
    record = Worker().send([user()], assistant(), usage=lambda _: 300_000, model="gpt-4o")
    assert (record.window_limit, record.status, record.findings) == (None, "ok", ())


def test_a_deployment_takes_its_limit_from_the_model_that_replies():
    worker = Worker()
    worker.send([user()], reply=Reply(model="gpt-4o-2024-08-06"))
    assert worker.analyzer.limit_for(MODEL).window == 128_000


def test_the_vocabularys_arrival_is_no_step(monkeypatch):
    chat = Chat(Worker(), head=lambda _: [system("zqxj vwkp " * 2_000)], usage=None)
    with monkeypatch.context() as patch:
        patch.setattr(vocabulary, "get", lambda name: None)
        patch.setattr(vocabulary, "loaded", lambda name: None)
        chat.talk(4)
    chat.talk(2)
    assert abs(chat.records[4].input_tokens - chat.records[3].input_tokens) > 500
    assert (chat.last.growth.shape, chat.last.turn, chat.findings) == ("linear", 6, set())
    assert chat.last.growth.per_turn == pytest.approx(48, rel=0.4)


def test_a_limit_learnt_from_a_refusal_is_forgotten_when_a_larger_call_is_served():
    worker = Worker()
    assert worker.send([user()], reply=Reply(error="400", overflow=True, limit=500)).window_limit == 500
    worker.send([user()], assistant(), usage=lambda _: 900)
    assert worker.analyzer.limit_for(MODEL) is None


@pytest.mark.parametrize("place", ["system", "user"])
@pytest.mark.parametrize(("kept", "shape", "per_turn"), [(100, "linear", 45), (8, "flat", 0)])
def test_a_transcript_inside_one_message_has_the_shape_of_what_it_keeps(place, kept, shape, per_turn):
    worker, lines, records = Worker(limit=100_000), [], []
    for _ in range(25):
        asked, answer = words(rng.randint(15, 25)), assistant(rng.randint(15, 25))
        transcript = "\n".join(["Chat history:", *lines[-kept:]])
        messages = [system(f"{SYSTEM['content']}\n\n{transcript}"), user(asked)]
        if place == "user":
            messages = [SYSTEM, user(f"{transcript}\nuser: {asked}")]
        records.append(worker.send(messages, answer))
        lines += [f"user: {asked}", f"assistant: {answer['content']}"]
    last = records[-1]
    assert (last.turn, last.growth.shape) == (25, shape)
    assert last.growth.per_turn == pytest.approx(per_turn, rel=0.1)
    assert not any(record.findings for record in records)


@pytest.mark.parametrize("above", [24, 26, 28, 30])
def test_a_tool_agent_keeps_its_slope_through_a_compaction(above):
    chat = Chat(Worker(), summarising(above), id="chat")
    for _ in range(20):
        chat.use_tool(size=500)
    slopes = [record.growth.per_turn for record in chat.records[4:]]
    assert any(record.compaction for record in chat.records)
    assert slopes == pytest.approx([slopes[0]] * len(slopes), rel=0.35)


def test_growth_from_before_a_compaction_is_forgotten_once_turns_are_much_smaller():
    chat = Chat(Worker(), summarising(16), id="chat").talk(8, size=400).talk(5, size=21)
    assert any(record.compaction for record in chat.records)
    assert chat.last.growth.per_turn == pytest.approx(50, rel=0.2)
