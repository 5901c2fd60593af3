import gc
from dataclasses import dataclass

import openai
import pytest

from histwatch._engine import runtime as _runtime
from histwatch._model import Reply, Request
from histwatch._record import CallRecord
from support.scripted import Scripted
from support.transport import Provider


@dataclass
class Finished:
    record: CallRecord
    request: Request
    reply: Reply

    @property
    def said(self):
        return "".join(message.text for message in self.reply.messages)


class Calls(list):
    """A sink that keeps what each call was read as."""

    def emit(self, record, request, reply, parent):
        self.append(Finished(record, request, reply))

    @property
    def only(self):
        (call,) = self
        return call


@pytest.fixture(autouse=True)
def quick_collections():
    """A test's `gc.collect()` need not walk every library that has been imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def calls(watch):
    watch(tokenizer="estimate")
    calls = Calls()
    runtime = _runtime.current()
    runtime.sinks = (*runtime.sinks, calls)
    return calls


@pytest.fixture
def provider():
    return Provider(openai)


@pytest.fixture
def server():
    with Scripted() as server:
        yield server
