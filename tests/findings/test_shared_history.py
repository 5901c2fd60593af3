"""Turns of one conversation that another one goes on from."""

import pytest

from histwatch._formats import responses
from histwatch._model import Message, Reply, Scope
from support.dialogue import MODEL, SYSTEM, TOOLS, Chat, Worker, assistant, system, user


@pytest.mark.parametrize(("previous", "is_shared"), [("resp_ana", True), ("resp_of_another_worker", False)])
def test_a_chain_is_shared_only_if_it_names_the_other_conversations_reply(previous, is_shared):
    worker = Worker()
    question = user(40)
    answer = assistant(40)

    def send(name, **body):
        request = responses.FORMAT.parse_request({"model": MODEL, **body})
        reply = Reply((Message("assistant", answer["content"]),), id=f"resp_{name}", input_tokens=200)
        return worker.analyzer.analyse(request, reply, Scope(name, "explicit"))

    send("ana", input=[question])
    record = send("bo", input=[question, answer, user()], previous_response_id=previous)
    assert ("shared_history" in {finding.code for finding in record.findings}) == is_shared


def test_the_turns_of_another_agent_in_the_same_conversation_are_not_shared():
    worker = Worker()
    planner = Chat(worker, id="a")
    researcher = Chat(worker, id="a", head=lambda _: [system("You research plant diseases.")], tools=TOOLS)
    for _ in range(4):
        planner.say()
        researcher.say()
    assert researcher.last.curve
    record = worker.send([SYSTEM, *researcher.history, user()], assistant(), id="a")
    assert "shared_history" not in {finding.code for finding in record.findings}
