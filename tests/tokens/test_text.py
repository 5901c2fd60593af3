import random
import tracemalloc

import pytest
import tiktoken

from histwatch._tokens.counter import counter_for
from histwatch._tokens.text import TextCounter

FRAGMENTS = [
    "word",
    "It's",
    " ",
    "  ",
    "\n",
    "\n\n",
    "\r\n",
    "/",
    ".",
    ",",
    '"',
    ":",
    "1234",
    "中文",
    "。",
    "é",
    "_",
]


def watched():
    pieces = []
    return TextCounter(lambda piece: pieces.append(piece) or len(piece)), pieces


@pytest.mark.parametrize(("model", "vocabulary"), [("gpt-4o", "o200k_base"), ("gpt-4", "cl100k_base")])
@pytest.mark.parametrize("lines", [True, False])
def test_cutting_a_long_text_changes_no_count(model, vocabulary, lines):
    fragments = [fragment for fragment in FRAGMENTS if lines or "\n" not in fragment]
    text = "".join(random.Random(0).choices(fragments, k=100_000))
    assert counter_for(model, "chat").text(text) == len(
        tiktoken.get_encoding(vocabulary).encode_ordinary(text)
    )


def test_one_changed_line_does_not_have_the_whole_prompt_counted_again():
    counter, pieces = watched()
    rules = "".join(
        f"Rule {n}: be kind to passenger number {n * n} and to their luggage.\n" for n in range(900)
    )
    counter.count(f"Today is Friday.\n{rules}")
    pieces.clear()
    changed = f"Today is Wednesday.\n{rules}"
    assert counter.count(changed) == len(changed)
    assert len(pieces) == 1


def test_a_huge_text_is_sampled():
    counter, pieces = watched()
    assert counter.count("x" * 50_000_000) == 50_000_000
    assert sum(map(len, pieces)) < 200_000


@pytest.mark.parametrize(("char", "per_token"), [(" ", 128), ("a", 8)])
@pytest.mark.parametrize("size", [1_000_000, 2_000_000])
def test_a_long_run_of_one_character_is_counted(char, per_token, size):
    assert counter_for("gpt-4o", "chat").text(char * size) == pytest.approx(size / per_token, rel=0.01)


@pytest.mark.parametrize("tokenizer", ["auto", "estimate"])
@pytest.mark.parametrize("text", ["\ud83d alone", "<|endoftext|>", "\x00"])
def test_odd_text_is_counted(text, tokenizer):
    assert 0 < counter_for("gpt-4o", "chat", tokenizer).text(text) < 10


def test_what_is_remembered_is_bounded_and_holds_no_text():
    counter = TextCounter(len)
    tracemalloc.start()
    try:
        for page in range(30):
            counter.count("".join(f"{page} {line} {'x' * 1100}\n" for line in range(800)))
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 3_000_000  # of 26 MB that were counted
