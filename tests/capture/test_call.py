import dataclasses
import gc
import threading
import weakref

import pytest

from histwatch._capture.call import Call, Fallback
from histwatch._engine import runtime as _runtime
from histwatch._formats import chat
from histwatch._model import Reply


class Stream:
    pass


def request(model="gpt-4o"):
    return chat.FORMAT.parse_request(
        {"model": model, "messages": [{"role": "user", "content": "Which gate?"}]}
    )


@pytest.fixture
def records(watch):
    watch(tokenizer="estimate")
    records = []
    with _runtime.current().listening(records.append):
        yield records


def test_of_many_threads_that_finish_a_call_one_records_it(records):
    call = Call(request())
    threads = [threading.Thread(target=call.finish, args=(Reply(input_tokens=20),)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [record.input_tokens for record in records] == [20]


def test_a_call_whose_stream_is_dropped_has_the_reply_so_far(records):
    stream = Stream()
    Call(request()).follow(lambda: Reply(input_tokens=20), owner=stream)
    assert not records
    del stream
    gc.collect()
    assert [record.input_tokens for record in records] == [20]


def test_a_finished_call_holds_nothing_of_the_reply(records):
    stream = Stream()
    call = Call(request())

    def read_reply():
        return Reply()

    held = weakref.ref(read_reply)
    call.follow(read_reply, owner=stream)
    del read_reply
    call.finish()
    assert held() is None


def test_a_reply_that_cannot_be_read_does_not_lose_the_call(records, swallowed):
    Call(request()).finish(lambda: 1 / 0)
    assert len(records) == len(swallowed) == 1
    swallowed.clear()


@pytest.mark.parametrize(("inner_call", "model"), [(True, "client"), (False, "completed")])
def test_a_fallback_is_read_and_recorded_only_if_no_call_begins_inside_it(inner_call, model, records):
    completed = []

    def complete(request):
        completed.append(request)
        return dataclasses.replace(request, model="completed")

    outer = Call(request("framework"), complete_request=complete)
    with Fallback(outer):
        if inner_call:
            Call(request("client")).finish()
    outer.finish()
    assert [record.model for record in records] == [model]
    assert bool(completed) != inner_call


def test_a_listener_that_raises_does_not_stop_the_next_one(records, swallowed):
    later = []
    runtime = _runtime.current()
    with runtime.listening(lambda _: 1 / 0), runtime.listening(later.append):
        Call(request()).finish()
    assert len(later) == len(swallowed) == 1
    swallowed.clear()
