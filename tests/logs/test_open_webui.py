import pytest

from support.exports import open_webui
from support.logs import START_S, answer, conversations, question, sizes, transcript, turns, write


def read(tmp_path, export, warnings=None):
    (chat,) = conversations(write(tmp_path / "chats.json", [export]), warnings).values()
    return chat


@pytest.mark.parametrize("form", [lambda one: [one], lambda one: one, lambda one: one["chat"]])
def test_the_branch_that_is_shown_is_one_conversation(tmp_path, form):
    chat = read(tmp_path, form(open_webui(params={"system": "You know all boats."})))
    assert (turns(chat), chat.last.model, chat.last.started_ns) == (
        [1, 2, 3],
        "gpt-4o",
        (START_S + 6) * 10**9,
    )
    assert chat.last.parts.history > chat.last.parts.system > 5


def test_a_tree_with_a_loop_and_no_newest_message_is_read_to_an_end(tmp_path):
    export = open_webui()
    del export["chat"]["history"]["currentId"]
    export["chat"]["history"]["messages"]["m0"]["parentId"] = "m3"
    assert turns(read(tmp_path, export)) == [1, 2, 3]


@pytest.mark.parametrize("key", ["prompt_tokens", "prompt_eval_count", "input_tokens"])
def test_the_usage_of_a_reply_gives_the_total(tmp_path, key):
    assert sizes(read(tmp_path, open_webui([question(1), answer(1) | {"usage": {key: 90}}]))) == [90]


def test_a_tool_loop_is_several_calls_and_its_summed_usage_is_not_one_prompt(tmp_path):
    output = [
        {"type": "function_call", "call_id": "c1", "name": "timetable", "arguments": "{}"},
        {"type": "function_call", "call_id": "c2", "name": "stopped", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": [{"text": "At noon. " * 9}]},
        {"type": "message", "content": [{"type": "output_text", "text": "At noon."}]},
    ]
    counts = {"prompt_tokens": 120, "input_tokens": 180, "completion_tokens": 4, "total_tokens": 200}
    chat = read(tmp_path, open_webui([question(1), answer(1) | {"output": output, "usage": counts}]))
    assert (turns(chat), chat.last.input_tokens, chat.last.output_tokens, chat.findings) == (
        [1, 1],
        120,
        4,
        [],
    )


def test_reasoning_that_is_only_shown_is_not_counted(tmp_path):
    messages = transcript(3)
    thought = '<details type="reasoning" done="true">' + "Let me think. " * 50 + "</details>\n"
    messages[1]["content"] = thought + messages[1]["content"]
    assert sizes(read(tmp_path, open_webui(messages))) == sizes(read(tmp_path, open_webui()))


def test_a_refusal_is_seen(tmp_path):
    error = {"content": "This model's maximum context length is 50 tokens."}
    chat = read(tmp_path, open_webui([*transcript(1), question(2), {"role": "assistant", "error": error}]))
    assert (turns(chat), chat.refused) == ([1, 2], True)


def test_a_summarised_chat_with_no_totals_is_said_to_be_too_large(tmp_path):
    messages = transcript(3)
    messages[2]["contextSummary"] = "They spoke of boats."
    warnings = []
    read(tmp_path, open_webui(messages), warnings)
    assert "summarised 1 chat" in warnings[0]
