from support.exports import chatgpt
from support.exports import chatgpt_message as said
from support.logs import conversations, sizes, transcript, turns, write


def read(tmp_path, *chats, warnings=None):
    return conversations(write(tmp_path / "conversations.json", [list(chats)]), warnings)["trip"]


def test_the_branch_that_is_shown_is_one_conversation_and_its_sizes_are_estimates(tmp_path):
    chat = read(tmp_path, chatgpt(), {"mapping": {}, "current_node": None})
    assert (turns(chat), chat.last.model, chat.last.token_source) == ([1, 2, 3], "gpt-4o", "estimated")


def test_a_chat_that_is_in_two_exports_counts_once(tmp_path):
    assert turns(read(tmp_path, chatgpt(), chatgpt(), warnings=[])) == [1, 2, 3]


def test_custom_instructions_and_memory_are_neither_a_turn_nor_a_call(tmp_path):
    messages = [
        said("system", ""),
        said("user", kind="user_editable_context", user_instructions="Answer in few words. " * 9),
        said("user", "When does the boat leave?"),
        said("assistant", kind="model_editable_context", model_set_context="Lives by the sea."),
        said("assistant", kind="thoughts", thoughts=[{"content": "Let me think. " * 99}]),
        said("assistant", "At noon.") | {"metadata": {"model_slug": "gpt-5"}},
    ]
    (call,) = read(tmp_path, chatgpt(messages)).calls
    assert (call.turn, call.model, call.output_tokens) == (1, "gpt-5", 3)
    assert call.parts.system > 40


def test_a_tool_is_a_further_call_and_no_pair_is_broken(tmp_path):
    messages = [
        said("user", "What is in this file?"),
        said("tool", "The text of the file.", author="file_search"),
        said("assistant", kind="code", text="print(table)"),
        said("tool", kind="execution_output", text="noon " * 99, author="python"),
        said("tool", "A picture was shown.", author="python"),
        said("assistant", "A timetable."),
    ]
    chat = read(tmp_path, chatgpt(messages))
    assert (turns(chat), chat.findings, chat.last.largest[0].tool) == ([1, 1], [], "python")


def test_a_voice_chat_is_counted_by_its_words(tmp_path):
    sound = {"content_type": "audio_asset_pointer", "asset_pointer": "sediment://file"}
    spoken = [
        said(one["role"], {"content_type": "audio_transcription", "text": one["content"]}, sound)
        for one in transcript(3)
    ]
    assert sizes(read(tmp_path, chatgpt(spoken))) == sizes(read(tmp_path, chatgpt()))
