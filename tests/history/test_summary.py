"""What a summariser is shown, and what is added to its summary."""

import re

import openai
import pytest

from histwatch._model import Media, Message, ToolCall, ToolResult
from histwatch.history import openai_summarizer
from histwatch.history._notes import SUMMARY
from histwatch.history._stand_ins import Appendix, Facts, facts_to_keep, move_to_store, references_in
from histwatch.history._summarizer import as_text
from support.histories import MODEL
from support.transport import Provider, chat_reply

REFERENCES = [f"ref-{number:016x}" for number in range(12)]
NO_FACTS = Appendix(Facts(), room=100, count=len)


def test_a_transcript_has_all_that_was_said_and_done_but_no_reasoning():
    messages = [
        Message("user", "Where is this?", media=(Media("image"),)),
        Message("reasoning", "Let me see."),
        Message("assistant", tool_calls=(ToolCall("a", "find", "{}"),)),
        Message("tool", "Hurry.", tool_results=(ToolResult("a", "Lisbon"),)),
    ]
    assert as_text(messages).splitlines() == [
        "user: Where is this?",
        "user: [image]",
        "tool call: find({})",
        "tool result: Lisbon",
        "user: Hurry.",
    ]


def test_only_the_newest_ten_documents_are_listed():
    documents = [Message("user", reference) for reference in REFERENCES]
    assert references_in(NO_FACTS.added_to("Short.", documents)) == REFERENCES[2:]


def test_a_reference_that_the_model_wrote_is_not_a_document():
    assert NO_FACTS.added_to("Short.", [Message("assistant", REFERENCES[0])]) == "Short."


def test_a_summary_that_the_model_quotes_is_not_our_note():
    assert not SUMMARY.is_in(Message("assistant", SUMMARY.wrap("Short.")))


def test_facts_are_found_once_each_and_are_never_empty():
    facts = facts_to_keep([re.compile(r"\d*"), "vegan", "absent", ""])
    assert facts.matches_in("12 and 12, vegan") == ["12"]
    assert facts.texts_in("12 and 12, vegan") == ["vegan"]


def test_a_fact_of_another_type_is_refused():
    with pytest.raises(TypeError, match="not int"):
        facts_to_keep([4471])


def test_a_placeholder_is_not_moved_again():
    store = {}
    placeholder = move_to_store(
        "XK-4471 " + "word " * 500, store.__setitem__, facts_to_keep(re.compile(r"XK.{400}")), 20
    )
    assert move_to_store(placeholder, store.__setitem__, Facts(), 20) == placeholder
    assert len(store) == 1


def test_a_text_is_not_moved_if_its_placeholder_would_be_longer():
    store = {}
    text = "word " * 500
    assert move_to_store(text, store.__setitem__, facts_to_keep(text), 20) == text
    assert not store


@pytest.mark.parametrize(("characters", "words"), [(10, 30), (3_000, 100), (100_000, 400)])
def test_the_length_of_a_summary_follows_the_transcript_within_limits(characters, words):
    provider = Provider(openai)
    openai_summarizer(provider.client(), MODEL)("x" * characters)
    assert f"at most {words} words" in str(provider.bodies[-1])


def test_a_filtered_reply_is_no_summary():
    provider = Provider(openai)
    message = {"role": "assistant", "content": "The user wan"}
    provider.reply = chat_reply(choices=[{"index": 0, "finish_reason": "content_filter", "message": message}])
    assert openai_summarizer(provider.client(), MODEL)("user: Hi") == ""
