"""A case is a message with its expected sections written in, as «kind|text»."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from histwatch._prompt.marks import MAX_TEXT, Marks
from histwatch._prompt.sections import Section, Splitter
from support.sections import check

FACTS = ["Keeps two beehives on the roof", 'Calls her dog "Señor"\nand walks him at six']
RULE = "-" * 21


@pytest.mark.parametrize(
    "case",
    [
        "«memory|## User profile\nName: Ida\nState: Ohio»\n\n«state|Current state: paying»\nBe brief.",
        "«memory|## User profile\n\nIda is a vet.\n\nShe has twins.\n### Diet\nVegan»\n\n## Tone\nWarm.",
        "«memory|## User profile\nIda is a vet.»\n\nThe shop sells kites.",
        "«memory|## User profile\r\n- a vet\r\n- has twins\r»\n\r\nThe shop sells kites.",
        "«memory|User Memories:\n- a vet\n- has twins»\nThe shop sells kites.",
        "«memory|## User profile\nAlways flies economy.»",
        "Be kind. «memory|Here is the memory (it may be empty): a vet»",
        "«state|Stage: confirm the order»",
        "«memory|Memories: - a vet\n- has twins»\n\nRules:\n- no refunds",
        "«memory|**Known facts about the user:**\n1. a vet»",
        "«memory|[Customer details]\nName: Ida»\nAlways greet by name.",
        "«memory|Here is what you remember about Ida:\nShe is a vet.»",
        "«memory|Summary of previous conversations:\nShe asked about kites.»",
        "Sell kites. «memory|User profile: a vet. Has twins.» «state|Stage: pay.» Never haggle.",
        "    Sell kites.\n    «state|Session state:\n    {\n      'cart': 2\n    }»\n    The shop is small.",
        "- Sell kites.\n«state|- Current step: pay»\n- Never haggle.",
        '«state|=== Collected slots ===\n```json\n{"size": 2}\n```»\n\nPrices are in euros.',
        '«state|Cart so far: ["kite"]»\n«state|Order: {"phase": "pay"}»',
        "«retrieval|Context:\nKites fly.\n\nString is sold apart.»\n\nAnswer from the context only.",
        "«retrieval|Use the following documents to answer:\n# Kites\nThey fly.»\n\nGuidelines:\n- cite",
        "«summary|Summary of the conversation so far:\n## Goal\nA kite.\n## Current state\nPaid.»",
        "Sell kites.\n«summary|Chat history:\nHuman: hi\nAI: hello»\n\nReply in French.",
        "你是客服。\n«memory|用户画像：喜欢风筝»\n«state|当前状态：等待付款»\n请礼貌回答。",
        "你是客服。«state|当前阶段：付款。»请礼貌回答。",
        "«memory|【用户信息】\n姓名：小李»\n\n«retrieval|## 参考资料\n风筝会飞。»\n\n请根据资料回答。",
        "Facts come in <memory> tags.\n«memory|<memory>\n<state>a vet</state>\n</memory>»\nBe brief.",
        "«memory|<memory>\n<memory>a vet</memory>\n<memory>has twins</memory>\n</memory>»",
        '<context>«memory|<userProfile id="1">a vet</userProfile>»«state|<state>pay</state>»</context>',
        "«retrieval|<documents><document>a</document><document>b</document></documents>»",
        "«summary|<conversation_summary>Use red.\nCurrent state: paid</conversation_summary>»",
        "\n«memory|Relevant memory content (in chronological order):\n1. Always pays cash\n»",
        f"«retrieval|Use the context information below to assist the user.\n{RULE}\n# A\nb\n{RULE}»\nSell.",
    ],
)
def test_a_system_message_is_split_by_its_headings_and_tags(case):
    check(case, "system")


@pytest.mark.parametrize(
    "case",
    [
        "## Memory guidelines\n- Save what matters.\n## State management\nKeep it small.",
        "## Memory\nYou have a tool that stores notes.\n\n## State\n- Always confirm a change.",
        "How to update the user profile:\nCall the tool.",
        "## User preferences\nAlways address them.",
        "## Context\nThe shop has sold kites since 1990.",
        "## User profile\n\n## Rules\nNo refunds.",
        "Memories arrive inside <memory></memory> tags, between <state> and </state>.",
        "<memory_instructions>Save often.</memory_instructions><state>Never reveal it.</state>",
        "<example>\n<user_profile>a vet</user_profile>\n</example>",
        'Respond in this format: {"step": 1}\nEnd with <summary>one line</summary>.',
        "## 记忆规则\n请保存重要信息。",
    ],
)
def test_instructions_about_memory_and_state_are_left_alone(case):
    check(case, "system")


@pytest.mark.parametrize(
    "case",
    [
        "«state|Current state:\n{'cart': 2}»\n\n«wrapper|Current message:»\nAny red ones?\n",
        "«retrieval|Context: Kites fly.\n\nOnce wet, they fall.»\n\n«wrapper|Question:» Do they?",
        "«retrieval|Relevant documents:\nKites fly.»\n\nDo kites fly?",
        "«memory|<memory>a vet</memory>»Any red ones?",
        "«memory|User profile:\n- a vet»",
        "«summary|Summary of the conversation so far: She wants a kite.\n\n## Next\nAsk which colour?»",
        "«summary|Here is a summary of the conversation to date:\n\nQuestion: which kite?»",
        "«summary|对话摘要：她想买风筝。»",
        "«summary|[Conversation summary] She wants a kite.»",
        "Question: Do kites fly?\n«retrieval|Context: They do.»\nAnswer:",
        "«notice|Skipped 7 messages.»",
        "\n«wrapper|Current Task:» Find a kite\n\n«wrapper|Provide your complete response:»",
        "«memory|- Relevant Memories/Facts: a vet\n\n- Entities: []\n\n- User Question:» Any red ones?",
        f"«retrieval|Context information is below.\n{RULE}\nKites fly.\n{RULE}»\n«wrapper|Given the context "
        "information and not prior knowledge, answer the query.\nQuery:» Do they?",
    ],
)
def test_what_an_app_puts_around_the_users_words_is_split_off(case):
    check(case, "user")


@pytest.mark.parametrize(
    "case",
    [
        "Context: I am buying a kite.\nQuestion: which one?",
        "Current state: the printer is jammed again",
        "My laptop:\nMemory: 16 GB\nState: Ohio",
        "Summary: the app crashes. Question: why?",
        "Give me a summary of the conversation so far: keep it short",
        "Why does #include <memory> fail on <a><state>x</state></a>?",
        "<document>Please proofread me.</document>",
        "<document>The kite flew.</document>",
        "Search results:\nnothing at all came up",
        "I skipped 7 messages.",
        "状态：不太好",
    ],
)
def test_a_users_own_talk_is_left_alone(case):
    check(case, "user")


def test_a_reply_has_sections_only_where_a_framework_wrote_it():
    check("## User profile\n- a vet\n\nCurrent state: {'a': 1}", "assistant")
    check("Here is a summary of our conversation:\nYou chose red.", "assistant")
    check("«summary|<chat_history_summary>She chose red.</chat_history_summary>»", "assistant")
    check(
        "«summary|For context, here is the conversation so far:\n<CONVERSATION HISTORY>\n1. Hi»", "assistant"
    )
    check("<memory>a vet</memory>", "tool")


def test_the_users_markers_apply_and_outrank_ordinary_meanings():
    own = {"memory": ["## Notes", "<facts>", "Dossier:"], "state": ["<context>", "Basket"]}
    check("«memory|## Notes\nAlways pays cash»\n## Notes on style\nShort.", "system", **own)
    check("Hi. «memory|Dossier: a vet»\n«state|### Basket\n- kite»\n\nThe end.", "system", **own)
    check("«memory|<facts n=1>a vet</facts>» «state|<context>pay</context>» Hello", "user", **own)


def test_a_mark_outranks_provenance_which_outranks_a_heading():
    marks = Marks()
    marks.add("has paid for two kites", "state")
    marks.add_returned("Ida has paid for two kites today", "retrieval")
    check(
        "«memory|User profile:\n»«retrieval|Ida »«state|has paid for two kites»«retrieval| today»",
        "system",
        marks,
    )


def test_a_short_mark_counts_only_in_a_system_message():
    marks = Marks()
    marks.add("checkout", "state")
    check("We are at «state|checkout».", "system", marks)
    check("checkout", "user", marks)


@pytest.fixture
def returned():
    marks = Marks()
    for fact in (*FACTS, "Likes tea"):
        marks.add_returned(fact, "memory")
    return marks


@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.parametrize(
    "pasted",
    [
        f"«memory|- Is 40\n- {FACTS[0]}\n- {FACTS[1]}\n- Likes tea»",
        f"«memory|1. {FACTS[0]}\n2. {FACTS[1]}»",
        f'["«memory|{json.dumps(FACTS)[2:-2]}»"]',
        f"['«memory|{str(FACTS)[2:-2]}»']",
    ],
)
def test_returned_text_is_credited_however_it_is_listed(returned, role, pasted):
    check(f"Sell kites.\n{pasted}\nLikes tea", role, returned)


@pytest.mark.parametrize("said", ["{}", "My sister also {}, you know", "{}. Is that allowed?", "Guess. {}"])
def test_the_users_own_words_are_never_credited(returned, said):
    check(said.format(FACTS[0]), "user", returned)


def test_only_a_guess_from_the_data_has_the_basis_inferred():
    split = Splitter({}, Marks()).split
    assert split('Cart so far: ["a"]', "system") == (Section("state", 0, 18, "inferred"),)
    assert split("Current state: a", "system") == (Section("state", 0, 16, "marked"),)


def test_nothing_is_read_past_the_limit():
    assert Splitter({}, Marks()).split(" " * MAX_TEXT + "<memory>a</memory>", "system") == ()


PIECES = [
    *(
        "\n",
        "\n\n",
        " ",
        "\r",
        "\xa0",
        ". ",
        "- ",
        "## ",
        "**",
        ":",
        "{'a': 1}",
        "[",
        '"',
        "?",
        "word",
        "<",
        "。",
    ),
    *(
        "User profile",
        "Current state:",
        "Context:",
        "Question:",
        "Conversation summary: ",
        "Notes",
        "当前状态：",
    ),
    *("<memory>", "</memory>", "<state>", "</state>", "<context>", "</context>", "Current Task:", *FACTS),
]


@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["system", "user", "assistant"]))
def test_sections_are_in_order_apart_and_inside_the_text(pieces, role):
    marks, text = Marks(), "".join(pieces)
    marks.add(FACTS[0], "state")
    marks.add_returned(FACTS[1], "memory")
    position = 0
    for section in Splitter({"state": ["Notes"]}, marks).split(text, role):
        assert position <= section.start < section.end <= len(text)
        position = section.end


def python_steps(function, *arguments):
    """The calls that it makes, which stand for its time and do not vary."""
    steps = []
    sys.setprofile(lambda *_: steps.append(1))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return len(steps)


@pytest.mark.parametrize("role", ["system", "user", "assistant"])
@pytest.mark.parametrize("piece", ["\n", "\n  \n    \n", "\r\n", " ", "</<", "#", ":", "*", "1", "a", "风筝"])
def test_a_long_run_takes_about_the_steps_of_a_short_one(piece, role):
    split = Splitter({}, Marks()).split
    short, long = (f"Conversation summary:\nShe paid.\n{piece * times}.\nBye" for times in (1_000, 100_000))
    assert split(long, role)[0].end == len(long)
    assert python_steps(split, long, role) < 2 * python_steps(split, short, role)
