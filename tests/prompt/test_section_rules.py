"""One case for each rule of splitting. Expected sections are written in, as «kind|text»."""

import pytest

from histwatch._prompt.marks import Marks
from support.sections import check

BEES = "Keeps two beehives on the roof"
DOG = "Walks her dog at six"
MANUAL = "Kites fly best in a steady wind"


def rules(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


@rules(
    {
        "a summary starts with any word": "«summary|## Conversation summary\nPlease was her first word.»",
        "a one-word label over instructions is none": "Memory: always save what matters",
        "a specific label may head an instruction": "«memory|User preferences: always fly economy»",
        "Context as a label heads documents": "«retrieval|Context: Kites fly.»",
        "a heading inside a section starts no other": "«memory|## User profile\nState: Ohio\nAge: 40»",
        "a question label is no wrapper": "«memory|User profile:\n- a vet»\nQuestion: which kite?",
        "a label over words is not state": "Current offer: two kites",
        "data under a timeless label is not state": 'Prices: {"kite": 2}',
        "a capital inside a word of a phrase splits nothing": "«memory|User proFile: a vet»",
        "an article does not make a title specific": "The memory: always save it",
        "a long Chinese title is specific": "«memory|用户偏好：不要辣»",
        "a Chinese sentence may introduce a title": "«memory|以下是用户画像：喜欢风筝»",
        "a short Chinese title is vague": "记忆：不要保存密码",
        "a summary tag opens a message": "«summary|<summary>She chose red.</summary>»",
        "a one-word tag may stand in a sentence": "Now: «state|<state>pay</state>»",
        "a tag with no opening is ignored": "a vet</memory>",
        "a context tag with no sections in it is documents": "«retrieval|<context>Kites fly.</context>»",
        "a tag covers the sections in it": "«memory|<user_profile><state>Ohio</state></user_profile>»",
        "an unknown tag leaves the sections in it": "<data>«state|<state>pay</state>»</data>",
        "crossed tags do not overlap": "«state|<state>a»«memory|<memory>b</state>c</memory>»",
        "a framework's marker keeps to its role": "\nCurrent Task: sell kites",
    }
)
def test_which_headings_and_tags_count_in_a_system_message(case):
    check(case, "system")


@rules(
    {
        "a blank line, unless a heading closes it": "«memory|## User profile\nA vet.\n\nHas twins.»\n# Shop",
        "not a label's, though a heading follows": "«memory|User profile:\nA vet.»\n\nWe sell kites.\n# Shop",
        "a literal that closes on its line": '«state|Current state: {"a": 1}»\n- no refunds',
        "not a literal that goes on": '«state|Current state: {"a": 1,\n"b": 2}»',
        "not a list item that ends in a bracket": "«memory|Memories: - a vet [new]\n- has twins»",
        "not a field after a list": "«memory|User profile:\n- a vet\nAge: 40»",
        "not a second plain line": "«memory|User profile:\nA vet.\nHas twins.»",
        "not a label that names nothing": "«memory|User profile: a vet. Age: 40.»",
        "a label of another kind": "«memory|User profile:\n- a vet»\n«state|Current state: paying»",
        "not a label of the same kind": "«memory|User profile:\n- a vet\nKnown facts: twins\n- is 40»",
        "not a field that holds data": '«memory|User profile:\nCurrent plan: {"tier": 2}\nAge: 40»',
        "a one-word label over a block": "«memory|User profile:\n- a vet»\n«state|State:\n- paying»",
        "a Markdown heading after a label": "«memory|User profile:\n- a vet»\n### Shop\nKites.",
        "a Markdown heading after documents": "«retrieval|Documents:\nKites fly.»\n# Shop\nKites.",
        "a Markdown heading at once": "User profile:\n# Shop\nKites.",
        "not a label under Markdown": "«memory|## User profile\nA vet.\nRules:\n- no meat»",
        "not at an instruction that is its first line": "«memory|User profile:\nUse large print»",
        "an instruction written as a label": "«memory|## User profile\nA vet.»\nImportant: be brief",
        "not a subheading": "«memory|## User profile\n- a vet\n\n### Diet\nVegan»",
        "not the first line": "«memory|User profile:\nRules:\n- no meat»",
        "a block of rules": "«memory|User profile:\nA vet.»\nRules:\n- no refunds",
        "not a field named like a rule": "«memory|User profile:\nA vet.\nTask: buy a kite»",
        "a rule in a new paragraph": "«retrieval|Documents:\nKites fly.»\n\nTask: sell one",
        "a listed label in a new paragraph": "«memory|User profile:\n- a vet»\n\n- Shop: kites",
        "not a label in a document": "«retrieval|Documents:\nKites fly.\n\nPrice: 2»",
        "not an instruction in a document": "«retrieval|Documents:\nKites fly.\nNever fly in a storm.»",
        "not a question": "«memory|User profile:\nA vet.\nHas she twins?»",
        "not an indented line": "«memory|User profile:\n- a vet\n  who has twins»",
        "a summary, at a block of rules": "«summary|Conversation summary:\nShe paid.»\n\nRules:\n- be brief",
        "a summary, not at its own labels": "«summary|Conversation summary:\nShe paid.\n\nGoal:\n- a kite»",
        "a summary, not at a task in it": "«summary|Conversation summary:\nShe paid.\n\nTask: a kite»",
        "a summary, not inside a paragraph": "«summary|Conversation summary:\nShe paid.\nTask:\n- a kite»",
        "a summary, not at its first line": "«summary|Conversation summary:\n\nTask:\n- a kite»",
        "a Markdown summary, at its rank": "«summary|## Conversation summary\nShe paid.»\n## Shop\nKites.",
        "a later summary, at a heading": "Hi.\n«summary|Conversation summary:\nShe paid.»\n## Shop\nKites.",
        "a summary, at a question": "«summary|Conversation summary:\nShe paid.»\nQuestion: which kite?",
    }
)
def test_where_a_section_ends(case):
    check(case, "system")


@rules(
    {
        "instructions are the user's": "User profile:\nPlease fill it in.",
        "a one-word label is the user's": "Memory:\n16 GB",
        "a state in words is the user's": "Current status:\nthe printer is jammed",
        "a profile on one line is the user's": "User profile: not loading",
        "data on one line is the app's": '«state|Current state: {"a": 1}»\nAny red ones?',
        "data under an unknown label is the user's": 'Cart so far: ["kite"]',
        "a pasted transcript is the user's": "Chat history:\nBo: hi",
        "a summary further down is the user's": "Look.\nConversation summary:\nShe paid.",
        "a transcript before a question": "«summary|Chat history:\nBo: hi»\n«wrapper|Question:» Why?",
        "a label between sentences is the user's": 'It broke. Current state: {"a": 1}',
        "the last question label is the wrapper": (
            "«retrieval|Context: Kites fly.»\nQuestion: a\n«wrapper|Question:» b"
        ),
        "a question label before the section is none": "Question: why?\n«memory|User profile:\n- a vet»",
        "a question label after a tag": "«memory|<memory>a vet</memory>»\n«wrapper|Question:» Why?",
        "a question label after a marker": "\n«wrapper|Current Task:» Fly\n«wrapper|Question:» Why?",
        "a question label closes the section": (
            "«memory|User profile:\nA vet.\n\nHas she twins?»\n«wrapper|Question:» Why?"
        ),
        "an earlier question label closes nothing": "Question: a\n«memory|User profile:\nA vet.»\n\nThanks",
        "a summary message runs to its end": (
            "«summary|## Conversation summary\nShe paid.\n\nAlways asks why?\n## Next\nA kite.»"
        ),
        "a specific tag may stand in a sentence": "Hi «memory|<user_profile>a vet</user_profile>»",
        "a one-word tag may open the message": "«state|<state>pay</state>» Hi",
        "a one-word tag may start a line": "Hi\n«state|<state>pay</state>»",
        "documents with words before them are the app's": "Why?\n«retrieval|<document>It flew.</document>»",
        "a Chinese box opens a summary": "«summary|【对话摘要】她想买风筝»",
    }
)
def test_which_headings_and_tags_count_in_a_user_message(case):
    check(case, "user")


@rules(
    {
        "a summary": "«summary|Conversation summary:\nShe paid.»",
        "not a later heading": "Sure.\nConversation summary:\nShe paid.",
        "all of a summary": "«summary|Conversation summary:\nShe paid.\nQuestion: which kite?»",
        "not a transcript": "Chat history:\nBo: hi",
        "not a memory": "Summary of previous conversations:\nShe paid.",
        "not an ordinary tag": "<user_profile>a vet</user_profile>",
        "not the user's markers": "Notes:\n- a vet",
    }
)
def test_what_counts_in_a_reply(case):
    check(case, "assistant", memory=["Notes"])


@rules(
    {
        "it ends another section": "«state|## Current state\nPaying.»\n«memory|Notes:\n- a vet»",
        "it ends a section of its own kind": "«memory|## User profile\nA vet.»\n«memory|Notes:\n- has twins»",
        "it needs no punctuation": "«memory|>> a vet who has twins and who keeps bees on the roof»",
        "a tag of theirs is not looked into": "«state|<context><memory>a vet</memory></context>»",
    }
)
def test_the_users_markers(case):
    check(case, "system", memory=["Notes", ">>"], state=["<context>"])


def test_the_users_markers_need_no_other_evidence():
    check("«memory|Dossier: I am a vet»", "user", memory=["Dossier:"])
    check("«retrieval|<hits>Kites fly.</hits>»", "user", retrieval=["<hits>"])


def test_a_template_that_never_closes_is_left_alone():
    check("Begin! This is VERY important to you, so hurry.\nThanks", "user")


@pytest.mark.parametrize(
    "case",
    [
        "«wrapper|This is the expected criteria for your final answer: a kite\nnot a summary.»\nGo",
        "«wrapper|Begin! This is VERY important to you, hurry.\n\nThought:» Go",
        "«memory|# Memories from past conversations:\n- a vet\nLook before giving a final count.»\nGo",
        "«summary|Continue the task from where the conversation left off. The above is all.\nGo on.»",
        "«retrieval|Here are the relevant documents for the context:\nNever fly.»\n  Instruction: answer",
        "«memory|Based on previous conversations, I recall:\n\n1. A vet»",
        "«summary|Conversation summary: She paid.\nQuestion: which kite?»",
        "Hi «memory|<memory>a vet</memory>»",
        "Hi «summary|<conversation_summary>Use red.</conversation_summary>»",
        "Hi «summary|<CONVERSATION HISTORY>Use red.</CONVERSATION HISTORY>»",
    ],
)
def test_a_frameworks_own_words_enclose_a_section(case):
    check(case, "user")


@pytest.mark.parametrize(
    ("role", "case"),
    [
        ("assistant", f"Noted:\n{BEES}"),
        ("system", f"«memory|{BEES}»"),
        ("user", f"«memory|{BEES}\n{DOG}»"),
        ("user", f"Known:\n«memory|{BEES}»"),
        ("user", f"{BEES} and more"),
        ("user", f"«memory|{BEES}»\nHi"),
        ("system", f"«memory|{BEES}» and «memory|{DOG}»"),
        ("system", f"«memory|{BEES}»\n«retrieval|{MANUAL}»"),
        ("system", f"«memory|{BEES}»\n- Likes tea"),
    ],
)
def test_returned_text_is_a_section_only_where_the_app_pasted_it(role, case):
    marks = Marks()
    marks.add_returned(BEES, "memory")
    marks.add_returned(DOG, "memory")
    marks.add_returned(MANUAL, "retrieval")
    check(case, role, marks)
