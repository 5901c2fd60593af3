from dataclasses import replace

import pytest

from histwatch._formats import responses
from histwatch._model import Message, Reply
from histwatch._record import Compaction, Parts
from support.dialogue import MODEL, SYSTEM, Worker, billed, user, words


class Server:
    """Holds a conversation as the Responses API does, and bills for all of it."""

    def __init__(self, worker, keep=None, conversation=None):
        self.worker, self.keep, self.conversation = worker, keep, conversation
        self.held, self.previous, self.made = [], None, 0

    def say(self, unseen=False, **options):
        self.held = [*self.held, user()][-(self.keep or 999) :]
        self.made += 1
        body = {"model": MODEL, "instructions": SYSTEM["content"], "input": self.held[-1:]}
        body |= (
            {"conversation": self.conversation}
            if self.conversation
            else {"previous_response_id": self.previous}
        )
        answer, self.previous = words(20), f"resp_{id(self)}_{self.made}"
        reply = Reply((Message("assistant", answer),), MODEL, self.previous, billed([SYSTEM, *self.held]), 20)
        self.held.append({"role": "assistant", "content": answer})
        if not unseen:
            return self.worker.analyzer.analyse(responses.FORMAT.parse_request(body | options), reply)


@pytest.mark.parametrize(("conversation", "source"), [(None, "inferred"), ("conv_1", "provider")])
def test_what_was_never_sent_is_history(conversation, source):
    server = Server(Worker(limit=2_000), conversation=conversation)
    records = [server.say() for _ in range(6)]
    last = records[-1]
    assert [record.turn for record in records] == [1, 2, 3, 4, 5, 6]
    assert {(r.conversation_id, r.conversation_source) for r in records} == {(last.conversation_id, source)}
    assert last.server_tokens == last.parts.history == pytest.approx(240, abs=8)
    assert (last.mode, last.growth.shape, last.growth.part) == ("A", "linear", "history")
    assert last.growth.per_turn == pytest.approx(48, abs=2)


@pytest.mark.parametrize("conversation", [None, "conv_1"])
def test_the_turn_of_a_conversation_met_halfway_is_unknown_and_not_one(conversation):
    server = Server(Worker(), conversation=conversation)
    for _ in range(3):
        server.say(unseen=True)
    first, second = server.say(), server.say()
    assert (first.turn, second.turn) == (None, None)
    assert first.server_tokens == pytest.approx(144, abs=8)
    assert second.growth.per_turn == pytest.approx(48, abs=2)


def test_a_server_that_truncates_is_flat():
    server = Server(Worker(limit=2_000), keep=7)
    last = [server.say() for _ in range(8)][-1]
    assert (last.growth.shape, last.forecast, last.turn) == ("flat", None, 8)


def test_a_server_that_compacts_is_a_sawtooth():
    server = Server(Worker())
    before = [server.say() for _ in range(8)][-1]
    server.held = server.held[-2:]
    after = server.say()
    assert (after.growth.shape, after.compaction) == ("sawtooth", Compaction(before.input_tokens, None))


def test_going_back_to_an_earlier_response_goes_back_to_its_turn():
    server = Server(Worker())
    server.say(), server.say()
    fork = server.previous, list(server.held)
    server.say(), server.say()
    server.previous, server.held = fork
    record = server.say()
    assert (record.turn, record.compaction) == (3, None)


def test_what_a_hosted_search_found_is_not_growth():
    worker, items = Worker(), []
    for turn in range(8):
        items.append(user())
        searched, answer = turn % 3 == 1, Message("assistant", words(20))
        request = responses.FORMAT.parse_request(
            {"model": MODEL, "input": items, "tools": [{"type": "web_search"}]}
        )
        output = (*[responses.FORMAT.parse_item({"type": "web_search_call"})] * searched, answer)
        record = worker.analyzer.analyse(
            request, Reply(output, input_tokens=billed(items) + 8_000 * searched)
        )
        items.append({"role": "assistant", "content": answer.text})
    assert record.growth.per_call == pytest.approx(48, abs=3)


def test_a_realtime_session_is_not_split():
    worker, request = Worker(), responses.FORMAT.parse_request({"model": MODEL, "input": [user()]})
    request = replace(request, api="realtime", history="opaque", server_conversation="sess_1")
    records = [worker.analyzer.analyse(request, Reply(input_tokens=n)) for n in (300, 400, 500, 250)]
    assert [(r.turn, r.mode) for r in records] == [(1, "C"), (2, "C"), (3, "C"), (4, "C")]
    assert (records[2].parts, records[2].growth.per_turn) == (Parts(other=500), pytest.approx(100))
    assert records[3].compaction == Compaction(500, None)


def test_a_chain_that_resends_a_shared_greeting_does_not_join_another_user():
    worker = Worker()
    greeting = "Hello, and welcome to the garden centre! What would you like to grow?"

    def send(items, reply_id, **body):
        request = responses.FORMAT.parse_request({"model": MODEL, "input": items, **body})
        return worker.analyzer.analyse(request, Reply((Message("assistant", greeting),), id=reply_id))

    first = send([user("Hi")], "resp_1")
    history = [user("Hi"), {"role": "assistant", "content": greeting}, user()]
    stranger = send(history, "resp_3", previous_response_id="resp_2")
    assert stranger.conversation_id != first.conversation_id
