"""A reply that comes back is not counted again where the provider's counts give its size."""

import pytest

from histwatch._formats import chat
from histwatch._model import Reply
from histwatch._tokens.counter import Counter
from support.dialogue import SYSTEM, Worker, assistant, billed, tokens, user


@pytest.fixture
def counted(monkeypatch):
    texts = []
    count = Counter.message

    def noting(self, message):
        texts.append(message.text)
        return count(self, message)

    monkeypatch.setattr(Counter, "message", noting)
    return texts


def talk(stored=lambda answer: answer, kept=100, model="gpt-4o"):
    """The last call's record and messages."""
    worker, history = Worker(), []
    for _ in range(8):
        history = [*history, user()][-kept:]
        answer = assistant(60)
        sent = [SYSTEM, *history]
        said = (chat.FORMAT.parse_item(answer),)
        reply = Reply(said, input_tokens=billed(sent), output_tokens=tokens(answer["content"]))
        record = worker.send(sent, reply=reply, model=model)
        history.append(stored(answer))
    assert record.turn == 8
    return record, sent


@pytest.mark.parametrize("kept", [100, 7], ids=["whole history", "window"])
def test_the_parts_are_exact_although_the_reply_is_not_counted(counted, kept):
    record, sent = talk(kept=kept)
    assert sent[-2]["content"] not in counted
    assert record.parts.history == billed(sent[1:-1]) - 3
    assert record.parts.other == 0


def test_a_reply_with_a_speakers_name_is_counted(counted):
    _, sent = talk(lambda answer: {**answer, "name": "the_gardener"})
    assert sent[-2]["content"] in counted


def test_a_reply_that_the_app_changed_is_counted(counted):
    record, sent = talk(lambda answer: assistant(answer["content"] + " Ask me anything else about plants."))
    assert sent[-2]["content"] in counted
    assert record.parts.history == billed(sent[1:-1]) - 3


def test_a_model_with_another_vocabulary_is_counted_so_that_calibration_can_learn(counted):
    _, sent = talk(model="qwen-plus")
    assert sent[-2]["content"] in counted
