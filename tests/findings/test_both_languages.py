"""Addresses, numbers, headings and repeated sentences get the same findings in English and in Chinese."""

import pytest

from histwatch._findings import evidence_of
from support.dialogue import SYSTEM, Chat, Worker, assistant, summarising, system, user, window, words

DETAILS = [
    "Send it to 14 Mill Lane, please.",
    "请送到朝阳区建国路88号。",
    "请送到中山大道一百二十号。",
    "My number is 13800138000.",
    "My number is 415-555-0132.",
    "My number is 415 555 0132.",
    "我的手机号是13800138000，请回电。",
    "我的手机号是138 0013 8000。",
    "我的手机号是１３８００１３８０００。",
    "我的手机号是幺三八零零幺三八零零零。",
    "The booking is ZK48PQ.",
    "订单号是ZK48PQ请查一下",
    "Write to lee@example.org.",
    "邮箱是lee@example.org，谢谢。",
]
NO_DETAILS = [
    "I walk 10000 steps a day.",
    "我每天走10000步。",
    "It costs $12000.",
    "预算是12000元。",
    "Come on 2027-03-14.",
    "2027年3月14日来。",
    "We met in 2019 2020 2021.",
    "Take line 3 from Mill Lane.",
    "在南京路3号线换乘。",
]
REWORDED = [
    ("My number is 415-555-0132.", "Phone: (415) 555 0132."),
    ("My number is +1-415-555-0132.", "Phone: 4155550132."),
    ("我的手机号是138 0013 8000。", "手机13800138000。"),
    ("我的手机号是幺三八零零幺三八零零零。", "手机138-0013-8000。"),
    ("请送到朝阳区建国路88号。", "地址：建国路八十八号。"),
    ("Send it to 14 Mill Road.", "Address: 14 Mill Rd."),
]
NUDGES = ["Ask the user if they are still there.", "请问一下用户是否还在线。"]
HEADINGS = [
    "Search results:",
    "## Notes for this turn",
    "[Context]",
    "检索结果：",
    "## 本轮备注",
    "【参考资料】",
]


def telling(text, policy):
    chat = Chat(Worker(), policy)
    chat.say(text)
    return chat.talk(8).findings


@pytest.mark.parametrize("text", DETAILS)
def test_a_detail_that_leaves_is_found(text):
    assert telling(text, window(5)) == {"dropped_facts"}


@pytest.mark.parametrize("text", NO_DETAILS)
def test_an_amount_a_date_or_a_metro_line_is_no_detail(text):
    assert telling(text, window(5)) == set()


@pytest.mark.parametrize(("text", "summary"), REWORDED)
def test_a_summary_may_spell_a_detail_in_another_way(text, summary):
    assert telling(text, summarising(8, label=f"Summary of the conversation so far: {summary} ")) == set()


@pytest.mark.parametrize("nudge", NUDGES)
def test_a_sentence_that_is_added_to_the_system_prompt_again_and_again_is_found(nudge):
    space = " " * nudge.isascii()
    chat = Chat(Worker(), head=lambda turn: [system(f"{SYSTEM['content']}\n{(nudge + space) * turn}")])
    assert chat.talk(5).findings == {"repeated_content"}


@pytest.mark.parametrize("role", [system, user])
@pytest.mark.parametrize("heading", HEADINGS)
def test_blocks_with_one_heading_and_different_text_pile_up(heading, role):
    chat = Chat(Worker(), lambda history: [*history[:-1], role(f"{heading}\n{words(40)}"), history[-1]])
    assert chat.talk(6).findings == {"repeated_content"}


@pytest.mark.parametrize("in_one_message", [True, False])
@pytest.mark.parametrize("heading", HEADINGS)
def test_such_blocks_pile_up_in_the_system_prompt_too(heading, in_one_message):
    texts = [SYSTEM["content"], *(f"{heading}\n{words(40)}" for _ in range(7))]

    def head(turn):
        return [system("\n\n".join(texts[:turn]))] if in_one_message else list(map(system, texts[:turn]))

    (finding,) = Chat(Worker(), head=head).talk(8).last.findings
    assert "A block under the same heading is in the system prompt 7 times" in evidence_of(finding)
    assert finding.wasted_tokens == pytest.approx(5 * 47, rel=0.1)


@pytest.mark.parametrize("nudge", NUDGES)
def test_two_piles_are_two_findings(nudge):
    def add_both(history):
        return [*history[:-1], system(nudge), system(f"【参考资料】\n{words(40)}"), history[-1]]

    findings = Chat(Worker(), add_both).talk(6).last.findings
    assert [finding.code for finding in findings] == ["repeated_content"] * 2
    assert abs(findings[0].position - findings[1].position) == 1


@pytest.mark.parametrize(("question", "answer"), [("Go on.", "Here is more."), ("继续", "好的，继续。")])
def test_a_user_who_says_the_same_again_is_no_fault(question, answer):
    chat = Chat(Worker())
    for _ in range(10):
        chat.say(question, assistant(answer))
    assert chat.findings == set()
