import asyncio
import contextlib
import sqlite3

import pytest

from histwatch.history import Compactor

SHARED = "Refunds take five days. " * 150


@pytest.fixture(params=["file", "mapping"])
def compactor(request, tmp_path):
    store = tmp_path / "store.db" if request.param == "file" else {}
    return Compactor(model="gpt-4o", watermark=1_500, summarize=lambda _: "They talked.", store=store)


def turn_of(name, number):
    call = {"id": f"c{number}", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    document = f"Letter {number} of {name}. " * (250 if number % 2 else 1)
    return [
        {"role": "user", "content": document},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": f"Order {number} of {name}. " * 80},
        {"role": "assistant", "content": "I have looked it up for you. " * 8},
    ]


def chat(compactor, name, keeps_result=True, turns=24, **options):
    """With 24 turns it has several summaries, and more documents than a summary lists."""
    history = [{"role": "system", "content": "You run a shop."}]
    for number in range(turns):
        history += turn_of(name, number)
        result = compactor.compact([*history], **options)
        if keeps_result:
            history = result.messages
    assert "<conversation_summary>" in result.messages[1]["content"]
    return history


@pytest.mark.parametrize("keeps_result", [True, False], ids=["keeps the result", "passes all"])
@pytest.mark.parametrize("way", ["saved", "compacted with the key", "history given"])
def test_all_of_one_user_goes_and_all_of_another_stays(compactor, way, keeps_result):
    compactor.save("bob", chat(compactor, "bob", turns=12))
    before = dict(compactor.store)
    history = chat(compactor, "ada", keeps_result, key="ada" if way == "compacted with the key" else None)
    if way == "saved":
        compactor.save("ada", history)
    texts = sum(key.startswith(("block:", "summary:")) for key in compactor.store if key not in before)

    assert compactor.forget("ada", history if way == "history given" else ()) == texts > 24
    assert dict(compactor.store) == before


def test_a_text_of_two_users_goes_with_the_second(compactor):
    history = [*turn_of("both", 0), *turn_of("both", 1), *turn_of("both", 2)]
    history[2]["content"] = SHARED
    for key in ("ada", "bob"):
        compactor.compact(history, key=key)
    assert compactor.forget("ada") == 0
    assert SHARED in compactor.store.values()
    assert asyncio.run(compactor.aforget("bob")) > 0
    assert not compactor.store


def test_an_older_store_gives_up_what_its_summary_lists_and_what_it_had_deleted(tmp_path):
    path = tmp_path / "store.db"
    compactor = Compactor(model="gpt-4o", summarize=None, store=path)
    reference = "ref-0123456789abcdef"
    compactor.store["summary:ada"] = f"Secret.\nThe user's documents are in the store as {reference}."
    compactor.store[f"block:{reference}"] = "Secret letter. " * 2_000
    compactor.store["summary:bob"] = "Bob likes trains."
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("INSERT INTO texts (key, text) VALUES ('old', ?)", (b"Secret of old. " * 9_000,))
        database.execute("DELETE FROM texts WHERE key = 'old'")
    assert b"Secret of old" in path.read_bytes()

    assert compactor.forget("ada") == 2
    assert b"Secret" not in path.read_bytes()
    assert dict(compactor.store) == {"summary:bob": "Bob likes trains."}


def test_forgetting_makes_no_file_and_needs_a_key(tmp_path):
    compactor = Compactor(model="gpt-4o", summarize=None, store=tmp_path / "store.db")
    assert compactor.forget("ada") == 0
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="key must be a string"):
        compactor.forget("")
