import pytest
from hypothesis import given
from hypothesis import strategies as st

from histwatch._measure.parts import reconciled
from histwatch._record import Parts
from support.dialogue import (
    SYSTEM,
    TOOLS,
    Chat,
    Worker,
    assistant,
    billed,
    system,
    tokens,
    tool_call,
    user,
    words,
)

sizes = st.integers(0, 10**7)


@given(st.builds(Parts, *[sizes] * 8), sizes, st.booleans())
def test_parts_are_never_negative_and_add_up_to_any_total(parts, total, uncountable):
    result = reconciled(parts, total, uncountable)
    assert min(result.by_name().values()) >= 0
    assert result.total == total


def test_schemas_give_way_first_and_then_the_rest_in_proportion():
    parts = Parts(system=100, history=300, tool_schemas=50)
    assert reconciled(parts, 420, False) == Parts(100, 300, tool_schemas=20)
    assert reconciled(parts, 200, False) == Parts(50, 150)


def test_roles_give_system_history_and_current():
    messages = [SYSTEM, user(10), assistant(30), user(5)]
    record = Worker().send(messages, assistant())
    history, current = billed(messages[1:3]) - 3, billed(messages[3:]) - 3
    assert record.parts == Parts(system=billed([SYSTEM]), history=history, current=current)
    assert (record.basis, record.message_count, record.mode, record.owner) == ("roles", 4, "B", "app")


def test_a_tool_result_is_history():
    record = Chat(Worker(), tools=TOOLS).use_tool(size=200)
    assert record.parts.current == 0
    assert record.tool_result_tokens == pytest.approx(204, abs=3)
    assert record.largest[0].tool == "look_up"


def test_ordinary_headings_give_state_and_memory():
    profile, state = words(40), words(15)
    text = f"{SYSTEM['content']}\n\n## User profile\n{profile}\n\nCurrent state:\n{state}"
    record = Worker().send([system(text), user()], assistant())
    assert 40 <= record.parts.memory <= 47
    assert 15 <= record.parts.state <= 22


def test_a_mark_made_later_applies_to_a_prompt_already_seen():
    notes = words(30)
    chat = Chat(Worker(), head=lambda _: [system(f"{SYSTEM['content']}\n{notes}")]).talk(1)
    chat.worker.marks.add(notes, "memory")
    assert (chat.last.parts.memory, chat.say().parts.memory, chat.last.basis) == (0, tokens(notes), "marked")


def test_instructions_on_the_same_line_as_marked_state_are_not_state():
    plans = {turn: words(20) for turn in (1, 2, 3)}
    chat = Chat(Worker(), head=lambda turn: [system(f"{SYSTEM['content']} {plans[turn]}")])
    for plan in plans.values():
        chat.worker.marks.add(plan, "state")
        assert chat.say().parts.state == pytest.approx(tokens(plan), abs=1)


def test_a_line_that_changes_is_state_even_while_it_holds_still():
    steps = {1: "choosing", 2: "paying", 3: "paying"}
    chat = Chat(
        Worker(), head=lambda turn: [system(f"{SYSTEM['content']}\nThey are {steps[turn]} now.")]
    ).talk(3)
    assert [record.parts.state for record in chat.records] == [0, 5, 5]
    assert (chat.last.basis, chat.last.parts.memory) == ("inferred", 0)


@pytest.mark.parametrize(("tools", "part"), [(TOOLS, "tool_schemas"), ([], "other")])
def test_a_foreign_vocabulary_is_learnt_and_its_constant_does_not_inflate_history(tools, part):
    chat = Chat(Worker(), usage=lambda messages: round(1.3 * billed(messages)) + 400, tools=tools).talk(
        10, 80
    )
    assert chat.last.parts.history == pytest.approx(1.3 * billed(chat.history[:-2]), rel=0.02)
    assert getattr(chat.last.parts, part) == pytest.approx(400, abs=40)
    chat.options["usage"] = None
    record = chat.say(80)
    assert record.token_source == "estimated"
    assert record.input_tokens == pytest.approx(1.3 * billed([SYSTEM, *chat.history[:-1]]) + 400, rel=0.02)


@pytest.mark.parametrize(
    ("model", "tokenizer", "source"),
    [("gpt-4o", "auto", "counted"), ("gpt-4o", "estimate", "estimated"), ("qwen3", "auto", "estimated")],
)
def test_only_the_models_own_vocabulary_is_called_counted(model, tokenizer, source):
    assert Worker(tokenizer=tokenizer).send([user()], usage=None, model=model).token_source == source


def test_only_new_messages_are_counted(monkeypatch):
    from histwatch._tokens.counter import Counter

    chat, counted, count = Chat(Worker()), [], Counter.message
    chat.talk(20).use_tool()
    monkeypatch.setattr(Counter, "message", lambda self, message: counted.append(1) or count(self, message))
    chat.say()
    chat.history = chat.history[2:]
    chat.say()
    assert len(counted) == 4


POOL = [
    SYSTEM,
    system("Current state:\nstep 2"),
    user("yes"),
    user("<memory>likes roses</memory>\nmy code is AB12CD"),
    user("Summary of the conversation so far: little."),
    user(600),
    assistant("OK"),
    assistant(),
    tool_call(id="call_1"),
    {"role": "tool", "tool_call_id": "call_1", "content": "done"},
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]},
    {"role": "user", "content": {1, 2}},
    None,
]
calls = st.tuples(
    st.integers(0, 6),
    st.lists(st.sampled_from(POOL), max_size=5),
    st.sampled_from([None, *POOL[6:9]]),
    st.none() | st.integers(0, 3_000),
    st.sampled_from([None, "a"]),
)


@given(st.lists(calls, max_size=14))
def test_any_sequence_of_edits_gives_parts_that_add_up(script):
    worker, messages = Worker(limit=1_000, watermark=0.5), []
    for cut, added, answer, reported, id in script:
        messages = messages[cut if cut < 3 else 0 : len(messages) - (cut == 3)] + added
        record = worker.send(messages, answer, id=id, usage=lambda _, n=reported: n)
        assert min(record.parts.by_name().values()) >= 0
        assert record.parts.total == record.input_tokens
        assert record.token_source != "reported" or record.input_tokens == reported
        assert record.tool_result_tokens + record.summary_tokens <= record.parts.history
        assert record.turn is None or record.turn >= 0
        messages = messages + [answer] * bool(answer)


@pytest.mark.parametrize("error", [-3, 3])
def test_an_error_in_the_count_of_messages_leaves_unchanged_tools_and_instructions_alone(error):
    def usage(messages):
        return billed(messages) + 60 + error * len(messages)

    records = Chat(Worker(), usage=usage, tools=TOOLS, model="gpt-4o").talk(12).records
    assert len({(record.parts.tool_schemas, record.parts.system) for record in records}) == 1
    assert records[-1].parts.tool_schemas > 0


def test_reasoning_that_the_server_does_not_bill_is_taken_from_the_history_alone():
    chat = Chat(Worker(), usage=lambda sent: billed([{**m, "reasoning_content": ""} for m in sent]))
    for _ in range(6):
        chat.say(20, {**assistant(), "reasoning_content": words(900)})
    assert chat.last.parts.system == pytest.approx(chat.records[0].parts.system, rel=0.05)
