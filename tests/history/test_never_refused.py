"""Every remedy gives a request that the provider takes, in every format."""

import os
import re
import zlib
from collections import Counter

import pytest

from histwatch import history
from support.histories import FORMATS, MODEL, conversation, text_of, words
from support.native_histories import NATIVE_FORMATS
from support.remedies import compactor_for, requests_after_damage, requests_after_remedies

SEEDS = range(1, 1 + int(os.environ.get("HISTWATCH_TEST_SEEDS", "1")))
ALL_FORMATS = FORMATS | NATIVE_FORMATS
every_format = pytest.mark.parametrize("form", ALL_FORMATS.values(), ids=ALL_FORMATS)


@every_format
@pytest.mark.parametrize("seed", SEEDS)
def test_every_request_of_a_long_conversation_is_valid(form, seed):
    requests = list(requests_after_remedies(form, form.model, seed))
    for remedy, messages in requests:
        assert form.accepts(messages), remedy
    last = text_of(requests[-1][1])
    assert "<conversation_summary>" in last and "<memory>" in last


@every_format
def test_a_parted_call_and_result_are_mended(form):
    for case, messages in requests_after_damage(form, form.model, seed=0):
        assert form.accepts(messages), case
        may_forget = case == "trim of a result with no call" or "call with no result" in case
        assert may_forget or "the-parted-result" in text_of(messages), case


CLAUDE = "claude-fable-5-1"
ANTHROPIC = FORMATS["anthropic"]
RESPONSES = FORMATS["responses"]


class SigningProvider:
    """Signs its thinking with all that stands before it, and refuses thinking whose signature is wrong."""

    def __init__(self, form):
        self._form = form
        self.thoughts_taken = 0

    def reply_to(self, messages, turn):
        for position, message in enumerate(messages):
            for signature in re.findall(r"signed-\d+", text_of(message)):
                assert signature == self._sign(messages[:position]), f"turn {turn}, message {position}"
                self.thoughts_taken += 1
        calls_a_tool = turn % 3 == 0 and self._form.read(messages[-1])[0] == "user"
        reply = (
            self._form.tools({f"call-{turn}": words(250)}) if calls_a_tool else self._form.reply("Yes.", "")
        )
        reply[0]["content"].insert(0, self._thinking(self._sign(messages)))
        return reply

    def _sign(self, messages):
        return f"signed-{zlib.crc32(text_of(messages).encode())}"

    def _thinking(self, signature):
        if self._form is ANTHROPIC:
            return {"type": "thinking", "thinking": "Hm.", "signature": signature}
        return {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": signature}}}


@pytest.mark.parametrize("form", [ANTHROPIC, NATIVE_FORMATS["converse"]], ids=["anthropic", "converse"])
@pytest.mark.parametrize("keep_result", [True, False])
@pytest.mark.parametrize("remedy", ["trim", "compact", "trim, and one instruction"])
def test_no_thinking_is_sent_after_messages_that_it_did_not_answer(form, keep_result, remedy):
    provider = SigningProvider(form)
    compactor = compactor_for(CLAUDE)
    messages = []
    for turn in range(1, 16):
        messages = messages + form.user(words(70, f"{remedy}-{keep_result}-{turn}"))
        while form.read(messages[-1])[0] != "assistant":
            if remedy == "compact":
                sent = compactor.compact(messages).messages
            else:
                sent = history.trim(messages, model=CLAUDE, budget=1_000)
            messages = sent if keep_result else messages
            if "instruction" in remedy and turn == 2:
                sent = history.with_instruction(sent, "Be brief.", model=CLAUDE)
            messages = messages + provider.reply_to(sent, turn)
    assert "-1 more" not in text_of(sent)
    assert provider.thoughts_taken >= 10  # valid thinking is still sent


def test_anthropics_system_message_stays_between_its_question_and_answer_until_it_expires():
    lasting = {"role": "system", "content": "Use euros."}
    expired = {"role": "system", "content": "Be brief.", "clear_at": "next_user_message"}
    messages = conversation(ANTHROPIC, 20)
    messages.insert(3, expired)
    messages.insert(1, lasting)
    kept = history.trim(messages, model=CLAUDE, budget=400)
    assert kept[:3] == messages[:3]
    assert expired not in kept


def test_items_that_an_approval_ties_together_leave_together():
    messages = []
    for number in range(12):
        link = {"approval_request_id": f"a{number}"}
        tool = {"name": "find", "arguments": "{}", "server_label": "maps"}
        messages += [
            *RESPONSES.user(words(20)),
            {"type": "mcp_approval_request", "id": f"a{number}", **tool},
            *RESPONSES.user("I approve"),
            {"type": "mcp_approval_response", "approve": True, **link},
            {"type": "mcp_call", "id": f"m{number}", "output": words(80), **tool, **link},
        ]
    for budget in range(250, 700, 45):
        kept = history.trim(messages + RESPONSES.user("And now?"), model=MODEL, budget=budget)
        assert set(Counter(re.findall(r'"a\d+"', text_of(kept))).values()) == {3}


def test_a_setting_stays_when_its_turn_leaves():
    update = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    messages = [update, *conversation(RESPONSES, 30)[1:]]
    assert update in history.trim(messages, model=MODEL, budget=300)
    assert update in compactor_for(MODEL).compact(messages).messages


def test_an_async_call_needs_no_result_yet():
    call = {"type": "function_call", "call_id": "slow", "name": "find", "arguments": "{}", "async": True}
    messages = [*RESPONSES.user("Go"), call, *RESPONSES.user("And?"), *conversation(RESPONSES, 1)[2:]]
    assert history.trim(messages, model=MODEL) == messages


@pytest.mark.parametrize(
    ("call", "words", "result"),
    [
        (
            {"type": "tool_use", "id": "a", "name": "look", "input": {}},
            {"type": "text", "text": "Hurry."},
            {"type": "tool_result", "tool_use_id": "a", "content": "Found."},
        ),
        (
            {"toolUse": {"toolUseId": "a", "name": "look", "input": {}}},
            {"text": "Hurry."},
            {"toolResult": {"toolUseId": "a", "content": [{"text": "Found."}]}},
        ),
    ],
)
def test_words_before_a_result_in_one_message_move_behind_it(call, words, result):
    opening = [{"role": "user", "content": [words]}, {"role": "assistant", "content": [call]}]
    sent = history.trim([*opening, {"role": "user", "content": [words, result]}], model="claude-sonnet-4-5")
    assert sent == [*opening, {"role": "user", "content": [result, words]}]
